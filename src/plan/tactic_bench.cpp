#include "plan/tactic_bench.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/error.h"
#include "measure/statistics.h"

namespace dynotune {
namespace {

using Role = ir::Buffer::Role;

// A prime, so that no stride of a tensor meets the same values again.
constexpr std::int64_t kPatternLength = 65521;
constexpr size_t kSmallestBlock = size_t{64} << 20;

}  // namespace

TacticBench::TacticBench(Backend& backend, Route conditions)
    : backend_(backend), conditions_(std::move(conditions)), stream_(backend.make_stream()) {}

/// Weights are small, as real ones are, so that activations after them do not saturate.
Tensor TacticBench::make_pattern(DType type, Pattern pattern) {
  Tensor tensor(type, {kPatternLength});
  std::minstd_rand random(static_cast<unsigned>(pattern) + 1);
  const double scale = pattern == Pattern::weight ? 0.125 : 1;
  for (std::int64_t at = 0; at < kPatternLength; ++at) {
    if (pattern == Pattern::poison && is_float(type)) {
      tensor.set_real(at, NAN);
    } else if (is_float(type)) {
      tensor.set_real(at, scale * (static_cast<double>(random() % 4096) / 2048 - 1));
    } else if (type == DType::i8 && pattern == Pattern::weight) {
      tensor.set_integer(at, static_cast<int>(random() % 5) - 2);
    } else {
      tensor.set_integer(at, random() % 8 == 0 ? 0 : 1 + static_cast<int>(random() % 100));
    }
  }
  return tensor;
}

void* TacticBench::take(size_t bytes) {
  bytes = round_up(static_cast<std::int64_t>(bytes) + 1, 1024);
  auto& [block, used] = next_free_;
  for (; block < blocks_.size() && used + bytes > blocks_[block].second; ++block) used = 0;
  if (block == blocks_.size()) {
    const size_t size = std::max(bytes, kSmallestBlock);
    blocks_.emplace_back(backend_.allocate(size), size);
  }
  used += bytes;
  return static_cast<char*>(blocks_[block].first.get()) + used - bytes;
}

void TacticBench::fill(void* to, const ir::Buffer& buffer, Pattern pattern) {
  if (buffer.role == Role::extents)
    return backend_.copy(to, buffer.literal.data(), buffer.bytes(), stream_.get());
  DeviceMemory& source = patterns_[{buffer.type, pattern}];
  if (!source) source = backend_.upload(make_pattern(buffer.type, pattern).shared_bytes());
  size_t filled = std::min<size_t>(buffer.bytes(), kPatternLength * size_of(buffer.type));
  backend_.copy(to, source.get(), filled, stream_.get());
  for (; filled < buffer.bytes(); filled *= 2) {
    backend_.copy(static_cast<char*>(to) + filled, to, std::min(filled, buffer.bytes() - filled),
                  stream_.get());
  }
}

void TacticBench::set_region(const Region& region) {
  region_ = &region;
  copies_ = 0;
  next_free_ = {};
  addresses_.clear();
  for (const ir::Buffer& buffer : region.buffers) {
    addresses_.push_back(take(buffer.bytes()));
    fill(addresses_.back(), buffer, buffer.is_constant() ? Pattern::weight : Pattern::activation);
  }
  after_region_ = next_free_;
}

std::vector<double> TacticBench::run(const Fragment& fragment,
                                     const std::map<std::string, SharedBytes>& code) {
  single_ = {.buffers = region_->buffers};
  std::vector<int> own(region_->buffers.size());
  std::iota(own.begin(), own.end(), 0);
  append_fragment(single_, fragment, own, code);
  Choices choices(conditions_);
  backend_.configure(single_, choices);

  next_free_ = after_region_;
  addresses_.resize(own.size());
  for (size_t number = own.size(); number < single_.buffers.size(); ++number) {
    addresses_.push_back(take(single_.buffers[number].bytes()));
  }
  const ir::Buffer& result = region_->buffers[region_->kernel.buffer];
  char* const written = static_cast<char*>(addresses_[region_->kernel.buffer]);
  fill(written, result, Pattern::poison);
  backend_.synchronize(stream_.get());
  for (const Step& step : single_.setup) {
    std::vector<void*> arguments;
    for (const Argument& argument : step.arguments)
      arguments.push_back(addresses_[argument.buffer]);
    backend_.run_setup(single_, step, arguments);
  }
  executor_ = prepare(1);
  executor_->run({}, stream_.get());

  // Both ends hold the tails, and a few stretches between them the ordinary tiles.
  constexpr std::int64_t kStretches = 4;
  const std::int64_t stretch = std::min<std::int64_t>(result.count, 8192);
  const Tensor sample(result.type, {kStretches * stretch});
  const size_t size = size_of(result.type);
  for (std::int64_t k = 0; k < kStretches; ++k) {
    const std::int64_t start = (result.count - stretch) * k / (kStretches - 1);
    backend_.copy(static_cast<char*>(sample.mutable_data()) + k * stretch * size,
                  written + start * size, stretch * size, stream_.get());
  }
  backend_.synchronize(stream_.get());
  return sample.reals();
}

/// Each copy reads weights of its own, as the layers of a model do.
std::unique_ptr<Executor> TacticBench::prepare(int copies) {
  executor_.reset();
  repeated_ = single_;
  repeated_.steps.clear();
  std::vector<void*> addresses = addresses_;
  for (int copy = 0; copy < copies; ++copy) {
    for (Step step : single_.steps) {
      for (Argument& argument : step.arguments) {
        const ir::Buffer& buffer = single_.buffers[argument.buffer];
        if (copy == 0 || buffer.role != Role::derived) continue;
        addresses.push_back(take(buffer.bytes()));
        backend_.copy(addresses.back(), addresses_[argument.buffer], buffer.bytes(), stream_.get());
        repeated_.buffers.push_back(buffer);
        argument.buffer = static_cast<int>(addresses.size()) - 1;
      }
      if (!repeated_.steps.empty()) step.after = {static_cast<int>(repeated_.steps.size()) - 1};
      repeated_.steps.push_back(std::move(step));
    }
  }
  // Here the ports are buffers like any other.
  for (ir::Buffer& buffer : repeated_.buffers) {
    if (buffer.is_port()) buffer.role = Role::scratch;
  }
  repeated_.offsets.resize(repeated_.buffers.size());
  backend_.synchronize(stream_.get());
  return backend_.prepare(repeated_, std::move(addresses));
}

double TacticBench::time(double best) {
  const double alone = executor_->time({}, 1, false)[0];
  // A launch and its timer take this long, whatever is launched.
  constexpr double kOverhead = 0.02;
  if (alone > 2 * best + kOverhead) return alone;
  if (backend_.device().kind == "cpu") {
    // Other processes only ever add to a time.
    return std::ranges::min(executor_->time({}, alone > 1 ? 5 : 9, false));
  }

  size_t weight_bytes = 1;
  for (size_t number = region_->buffers.size(); number < single_.buffers.size(); ++number) {
    if (single_.buffers[number].is_constant()) weight_bytes += single_.buffers[number].bytes();
  }
  // Every candidate of a region runs as many copies, so that the overhead weighs alike on all.
  if (copies_ == 0) {
    const double affordable = std::min(0.6 / alone, 256e6 / static_cast<double>(weight_bytes));
    copies_ = static_cast<int>(std::clamp(affordable, 1.0, 12.0));
  }
  executor_ = prepare(copies_);
  return median(executor_->time({}, 5, true)) / copies_;
}

std::string TacticBench::disagreement(const std::vector<double>& result,
                                      const std::vector<double>& expected) const {
  double error = 0;
  double norm = 0;
  size_t strays = 0;
  for (size_t at = 0; at < result.size(); ++at) {
    if (std::isfinite(result[at]) && std::isfinite(expected[at])) {
      error += std::pow(result[at] - expected[at], 2);
      norm += std::pow(expected[at], 2);
    } else if (std::isfinite(expected[at])) {
      ++strays;
    }
  }
  if (strays > 0)
    return fmt::format("{} of {} results are not finite or not written", strays, result.size());
  // Wide enough for any rounding or approximation; a wrong index is far outside it.
  const DType type = region_->buffers[region_->kernel.buffer].type;
  const bool is_coarse = size_of(type) == 1 || traits_of(region_->precision).significant_bits <= 8;
  const double tolerance = is_coarse ? 0.08 : 0.02;
  if (std::sqrt(error) <= tolerance * std::sqrt(norm) + 1e-5) return {};
  return fmt::format("its result is off by {:.2g} of the norm", std::sqrt(error / norm));
}

}  // namespace dynotune
