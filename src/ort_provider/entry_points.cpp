// The functions that ONNX Runtime looks up in the library.
#include "device/usable_gpus.h"
#include "ort_provider/custom_schemas.h"
#include "ort_provider/factory.h"

namespace dynotune::ort {
namespace {

GpuList listed_gpus() {
  GpuList gpus{.why_empty = cuda::usable_gpus().why_not};
  for (const int ordinal : cuda::usable_gpus().ordinals)
    gpus.names[ordinal] = fmt::format("cuda:{}", ordinal);
  return gpus;
}

}  // namespace
}  // namespace dynotune::ort

extern "C" OrtStatus* CreateEpFactories(const char* /*registration_name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        size_t /*most*/, size_t* count) {
  return dynotune::ort::Factory::create(*base, dynotune::ort::listed_gpus(), factories, count);
}

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* session, const OrtApiBase* base) {
  using namespace dynotune::ort;
  if (!connect(*base)) return refuse_old_runtime(*base);
  return guarded([&] { declare_custom_operators(session); });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<dynotune::ort::Factory*>(factory);
  return nullptr;
}
