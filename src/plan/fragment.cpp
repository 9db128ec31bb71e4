#include "plan/fragment.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"

namespace dynotune {
namespace {

void emit_copy(Emitter& emitter, int to, int from) {
  const ir::Buffer buffer = emitter.buffers()[from];
  const ir::Expr position = ir::variable(0, buffer.count);
  emitter.loop({.domain = {buffer.count},
                .buffer = to,
                .address = position,
                .value = ir::load(from, buffer.type, {position})});
}

}  // namespace

Fragment emit_fragment(const Region& region, const Tactic& tactic, Backend& backend,
                       Choices& choices) {
  Emitter direct(backend, choices, region.buffers);
  tactic.emit(direct);
  Fragment fragment = direct.finish();

  Emitter wrapped(backend, choices, fragment.buffers);
  bool sums_bands = false;
  for (Step& step : fragment.steps) {
    sums_bands |= region.band_sums && std::ranges::count(step.arguments, region.band_sums->buffer,
                                                         &Argument::buffer) > 0;
    std::vector<std::pair<int, int>> results;
    for (Argument& argument : step.arguments) {
      const ir::Buffer port = fragment.buffers[argument.buffer];
      if (step.kind == kKernelStep || !step.code.empty() || !port.is_port()) continue;
      const int own = wrapped.scratch(port.type, port.count);
      if (argument.written) {
        results.emplace_back(argument.buffer, own);
      } else {
        emit_copy(wrapped, own, argument.buffer);
      }
      argument.buffer = own;
    }
    wrapped.add(std::move(step));
    for (const auto& [port, own] : results) emit_copy(wrapped, port, own);
  }
  if (region.band_sums && !sums_bands) wrapped.loop(region.band_summing());
  Fragment result = wrapped.finish();
  result.setup = std::move(fragment.setup);
  result.sources.merge(fragment.sources);
  return result;
}

std::map<std::string, SharedBytes> compile_fragments(const std::vector<const Fragment*>& fragments,
                                                     CodeCache& cache,
                                                     std::map<std::string, std::string>& errors) {
  std::map<std::string_view, const std::string*> distinct;
  for (const Fragment* fragment : fragments) {
    for (const auto& [key, source] : fragment->sources) distinct[key] = &source;
  }
  std::vector<std::pair<std::string, const std::string*>> sources(distinct.begin(), distinct.end());
  // Long sources first, so that no core starts one when the others are done.
  std::ranges::stable_sort(sources, std::greater(),
                           [](const auto& each) { return each.second->size(); });
  std::map<std::string, SharedBytes> code;
  std::mutex mutex;
  parallel_for(sources.size(), [&](size_t number) {
    const auto& [key, source] = sources[number];
    try {
      SharedBytes compiled = cache.compiled(key, *source);
      const std::scoped_lock lock(mutex);
      code[key] = std::move(compiled);
    } catch (const Error& error) {
      const std::scoped_lock lock(mutex);
      errors[key] = error.what();
    }
  });
  return code;
}

void append_fragment(Plan& plan, const Fragment& fragment, std::vector<int> buffers,
                     const std::map<std::string, SharedBytes>& code) {
  while (buffers.size() < fragment.buffers.size()) {
    plan.buffers.push_back(fragment.buffers[buffers.size()]);
    buffers.push_back(static_cast<int>(plan.buffers.size()) - 1);
  }
  const auto append = [&](std::vector<Step>& to, const std::vector<Step>& from) {
    for (Step step : from) {
      for (Argument& argument : step.arguments) argument.buffer = buffers[argument.buffer];
      if (!step.code.empty()) plan.code[step.code] = code.at(step.code);
      to.push_back(std::move(step));
    }
  };
  append(plan.setup, fragment.setup);
  append(plan.steps, fragment.steps);
}

}  // namespace dynotune
