#include "tensor_core/fragments.h"

#include <numeric>

#include "base/parallel.h"

namespace dynotune::testing {

Code compile_all(const std::vector<Fragment>& fragments, Backend& backend) {
  std::map<std::string, std::string> distinct;
  for (const Fragment& each : fragments) distinct.insert(each.sources.begin(), each.sources.end());
  const std::vector<std::pair<std::string, std::string>> sources(distinct.begin(), distinct.end());
  Code code;
  for (const auto& [key, source] : sources) code[key];
  parallel_for(sources.size(),
               [&](size_t k) { code.at(sources[k].first) = backend.compile(sources[k].second); });
  return code;
}

Tensor run_fragment(const Region& region, const Fragment& fragment, const Code& code,
                    const std::vector<Tensor>& contents, Backend& backend, int shown) {
  Plan plan{.buffers = region.buffers};
  std::vector<int> own(region.buffers.size());
  std::iota(own.begin(), own.end(), 0);
  append_fragment(plan, fragment, own, code);
  for (int step = 1; step < std::ssize(plan.steps); ++step) plan.steps[step].after = {step - 1};
  Choices defaults({});
  backend.configure(plan, defaults);

  const auto stream = backend.make_stream();
  std::vector<DeviceMemory> memory;
  std::vector<void*> addresses;
  for (size_t k = 0; k < plan.buffers.size(); ++k) {
    const size_t size = plan.buffers[k].bytes();
    const SharedBytes bytes = k < contents.size() ? contents[k].shared_bytes()
                                                  : SharedBytes::from(std::string(size, '\xff'));
    if (plan.buffers[k].is_constant()) {
      memory.push_back(backend.upload(bytes));
    } else {
      memory.push_back(backend.allocate(size));
      backend.copy(memory.back().get(), bytes.view.data(), size, stream.get());
      backend.synchronize(stream.get());
    }
    addresses.push_back(memory.back().get());
  }
  for (const Step& step : plan.setup) {
    std::vector<void*> arguments;
    arguments.reserve(step.arguments.size());
    for (const Argument& each : step.arguments) arguments.push_back(addresses[each.buffer]);
    backend.run_setup(plan, step, arguments);
  }
  const auto executor = backend.prepare(plan, addresses);
  executor->run({}, stream.get());
  Tensor result(contents[shown].type(), contents[shown].shape());
  backend.copy(result.mutable_data(), addresses[shown], result.bytes().size(), stream.get());
  backend.synchronize(stream.get());
  return result;
}

}  // namespace dynotune::testing
