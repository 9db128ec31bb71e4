#include <algorithm>

#include "base/error.h"
#include "ir/transform.h"
#include "passes/concatenations.h"
#include "passes/custom_kernels.h"
#include "passes/pipeline.h"

namespace dynotune::passes {
namespace {

/// The program's buffers that `placed` writes.
std::set<int> results_of(const PlacedRegion& placed) {
  const Region& region = placed.region;
  std::set<int> written;
  for (size_t own = 0; region.custom && own < placed.buffers.size(); ++own) {
    if (region.custom->writes(own)) written.insert(placed.buffers[own]);
  }
  for (const ir::Store& store : region.kernel.stores())
    written.insert(placed.buffers[store.buffer]);
  for (const ir::Kernel& prelude : region.preludes) written.insert(placed.buffers[prelude.buffer]);
  return written;
}

/// The buffers that `placed` copies from and to, if that is all it does.
std::optional<std::pair<int, int>> as_plain_copy(const PlacedRegion& placed) {
  const Region& region = placed.region;
  const ir::Kernel& kernel = region.kernel;
  if (!region.is_loop() || region.custom || kernel.steps != 1 || !kernel.further_stores.empty() ||
      !ir::is_always(kernel.condition) || kernel.value->op != ir::Op::load ||
      !kernel.value.operand(0).same_as(kernel.address)) {
    return std::nullopt;
  }
  const ir::Buffer& from = region.buffers[kernel.value->integer];
  const ir::Buffer& to = region.buffers[kernel.buffer];
  if (from.type != to.type || from.count != to.count || to.count != element_count(kernel.domain))
    return std::nullopt;
  return std::pair(placed.buffers[kernel.value->integer], placed.buffers[kernel.buffer]);
}

class CustomJoiner {
 public:
  CustomJoiner(Program& program, const Target& target) : program_(program), target_(target) {
    // A kernel inside a reference would be checked against nothing.
    target_.custom_kernels = CustomKernels::none;
  }

  void run(const CustomCalls& calls) {
    size_t inputs = 0;
    size_t outputs = 0;
    for (const auto& call : calls) {
      inputs += call->inputs.size();
      outputs += call->outputs.size();
    }
    const std::vector<int> read = take_ports(program_.outputs, inputs);
    const std::vector<int> written = take_ports(program_.inputs, outputs);
    for (const Port& port : program_.inputs) given_.insert(port.buffer);
    auto next_read = read.begin();
    auto next_written = written.begin();
    for (const auto& call : calls) {
      std::vector<int> buffers;
      for (size_t k = 0; k < call->inputs.size(); ++k) buffers.push_back(*next_read++);
      for (size_t k = 0; k < call->outputs.size(); ++k) buffers.push_back(*next_written++);
      add_region(call, std::move(buffers));
    }
    for (const int buffer : read) read_in_place(buffer);
    for (const int buffer : written) write_in_place(buffer);
    for (PlacedRegion& placed : program_.regions) {
      for (size_t own = 0; own < placed.buffers.size(); ++own)
        placed.region.buffers[own] = program_.buffers[placed.buffers[own]];
    }
    restore_order();
  }

 private:
  /// Removes the last `count` ports but for the lengths, and gives their buffers.
  std::vector<int> take_ports(std::vector<Port>& ports, size_t count) {
    const auto end = std::ranges::find_if(ports, &Port::is_length);
    const auto first = end - static_cast<std::ptrdiff_t>(count);
    std::vector<int> buffers;
    for (const Port& port : std::span(first, end)) {
      program_.buffers[port.buffer].role = ir::BufferRole::scratch;
      buffers.push_back(port.buffer);
    }
    ports.erase(first, end);
    for (Port& port : ports) {
      if (port.length_port) *port.length_port -= static_cast<int>(count);
    }
    return buffers;
  }

  void add_region(const std::shared_ptr<const CustomCall>& call, std::vector<int> buffers) {
    const auto custom = std::make_shared<CustomRegion>();
    custom->call = call;
    // A reference's buffers become temporaries of one tactic, and those cannot share memory.
    Route copying;
    copying.set({kInPlaceKnob}, "off");
    Choices defaults{copying};
    const Program& reference = custom->reference =
        lower_to_regions(call->reference, target_, defaults);
    custom->places.resize(reference.buffers.size());
    int own = 0;
    for (const auto* ports : {&reference.inputs, &reference.outputs}) {
      for (const Port& port : *ports) custom->places[port.buffer] = own++;
    }
    for (size_t number = 0; number < reference.buffers.size(); ++number) {
      if (reference.buffers[number].role != ir::BufferRole::literal) continue;
      custom->places[number] = own++;
      buffers.push_back(static_cast<int>(program_.buffers.size()));
      program_.buffers.push_back(reference.buffers[number]);
    }

    PlacedRegion placed;
    placed.region.custom = custom;
    placed.region.kernel = {
        .domain = {0}, .buffer = static_cast<int>(call->inputs.size()), .address = 0, .value = 0};
    placed.region.buffers.resize(buffers.size());
    placed.buffers = std::move(buffers);
    placed.origins = {call->node};
    // The copies beside it may have taken the plain name, and a loop repeats its nodes.
    placed.site = site_name(call->node);
    const auto namesake = std::ranges::find(program_.regions, placed.site, &PlacedRegion::site);
    if (namesake != program_.regions.end()) {
      (namesake->region.custom ? placed : *namesake).site +=
          fmt::format("#c{}", program_.regions.size());
    }
    program_.regions.push_back(std::move(placed));
  }

  std::vector<size_t> users_of(int buffer) const {
    std::vector<size_t> users;
    for (size_t number = 0; number < program_.regions.size(); ++number) {
      if (std::ranges::count(program_.regions[number].buffers, buffer) > 0) users.push_back(number);
    }
    return users;
  }

  void replace(int buffer, int other, size_t copy) {
    program_.regions.erase(program_.regions.begin() + static_cast<std::ptrdiff_t>(copy));
    for (PlacedRegion& placed : program_.regions)
      std::ranges::replace(placed.buffers, buffer, other);
  }

  /// A kernel's input needs no copy of what is dense already, nor one in every run of constants.
  void read_in_place(int buffer) {
    const size_t maker = users_of(buffer).at(0);
    const PlacedRegion& placed = program_.regions[maker];
    if (const auto copy = as_plain_copy(placed)) {
      const ir::BufferRole role = program_.buffers[copy->first].role;
      // What is updated in place may change before the kernel runs.
      if (role != ir::BufferRole::state && role != ir::BufferRole::output)
        return replace(buffer, copy->first, maker);
    }
    const bool reads_constants = std::ranges::all_of(placed.buffers, [&](int each) {
      return each == buffer || program_.buffers[each].is_constant();
    });
    if (reads_constants && placed.region.is_loop())
      program_.buffers[buffer].role = ir::BufferRole::derived;
  }

  /// A result that is only copied to an output is written there.
  void write_in_place(int buffer) {
    const std::vector<size_t> users = users_of(buffer);
    const auto copy = as_plain_copy(program_.regions[users[0]]);
    if (users.size() == 2 && copy && copy->first == buffer && !given_.contains(copy->second) &&
        program_.buffers[copy->second].role == ir::BufferRole::output &&
        users_of(copy->second).size() == 1) {
      replace(buffer, copy->second, users[0]);
    }
  }

  /// For each region, those that must wait for it. The order that they have holds for every buffer
  /// but a kernel's result, which is written last and read before.
  std::vector<std::set<size_t>> followers() const {
    const std::vector<PlacedRegion>& regions = program_.regions;
    std::vector<std::set<size_t>> after(regions.size());
    std::vector<std::optional<size_t>> writers(program_.buffers.size());
    std::vector<std::vector<size_t>> readers(program_.buffers.size());
    for (size_t number = 0; number < regions.size(); ++number) {
      if (!regions[number].region.custom) continue;
      for (const int buffer : results_of(regions[number])) writers[buffer] = number;
    }
    for (size_t number = 0; number < regions.size(); ++number) {
      const std::set<int> written = results_of(regions[number]);
      for (const int buffer : regions[number].buffers) {
        if (writers[buffer] == number) continue;
        for (const int part : written_parts(program_.aliases, buffer)) {
          if (writers[part]) after[*writers[part]].insert(number);
        }
        if (!written.contains(buffer)) {
          readers[buffer].push_back(number);
          continue;
        }
        for (const size_t reader : std::exchange(readers[buffer], {})) after[reader].insert(number);
        writers[buffer] = number;
      }
      after[number].erase(number);
    }
    return after;
  }

  void restore_order() {
    const std::vector<std::set<size_t>> after = followers();
    std::vector<int> awaited(after.size());
    for (const std::set<size_t>& each : after) {
      for (const size_t follower : each) ++awaited[follower];
    }
    std::set<size_t> ready;
    for (size_t number = 0; number < after.size(); ++number) {
      if (awaited[number] == 0) ready.insert(number);
    }
    std::vector<PlacedRegion> ordered;
    while (!ready.empty()) {
      const size_t number = ready.extract(ready.begin()).value();
      ordered.push_back(std::move(program_.regions[number]));
      for (const size_t follower : after[number]) {
        if (--awaited[follower] == 0) ready.insert(follower);
      }
    }
    ensure(ordered.size() == after.size(), "no kernel to need its own result");
    program_.regions = std::move(ordered);
  }

  Program& program_;
  Target target_;
  /// The buffers of the model's inputs, which an output may share.
  std::set<int> given_;
};

}  // namespace

void join_custom_calls(Program& program, const CustomCalls& calls, const Target& target) {
  if (!calls.empty()) CustomJoiner(program, target).run(calls);
}

}  // namespace dynotune::passes
