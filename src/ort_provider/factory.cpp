#include "ort_provider/factory.h"

#include "dynotune_version.h"
#include "engine/devices.h"
#include "ort_provider/ep_context.h"
#include "ort_provider/provider.h"

namespace dynotune::ort {

OrtStatus* Factory::create(const OrtApiBase& base, const GpuList& gpus, OrtEpFactory** factories,
                           size_t* count) noexcept {
  if (!connect(base)) return refuse_old_runtime(base);
  return guarded([&] {
    factories[0] = std::make_unique<Factory>(gpus).release();
    *count = 1;
  });
}

Factory::Factory(const GpuList& gpus) : OrtEpFactory{}, why_no_gpu_(gpus.why_empty) {
  for (const auto& [ordinal, name] : gpus.names)
    gpus_.push_back(std::make_unique<Gpu>(name, ordinal));

  ort_version_supported = kApiVersion;
  GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  GetVendor = [](const OrtEpFactory*) noexcept -> const char* { return "Dynotune"; };
  GetVendorId = [](const OrtEpFactory*) noexcept -> std::uint32_t { return 0; };
  GetVersion = [](const OrtEpFactory*) noexcept -> const char* { return DYNOTUNE_VERSION; };
  GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* found, size_t count,
                           OrtEpDevice** ours, size_t most, size_t* listed) noexcept {
    return guarded(
        [&] { *listed = static_cast<Factory*>(self)->list_devices({found, count}, {ours, most}); });
  };
  CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                const OrtKeyValuePairs* const*, size_t count, const OrtSessionOptions* session,
                const OrtLogger* logger, OrtEp** provider) noexcept {
    return guarded([&] {
      if (count != 1) fail<InputError>("a session runs on one device, and {} were given", count);
      *provider = static_cast<Factory*>(self)->make_provider(devices[0], session, Logger(logger));
    });
  };
  ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  ValidateCompiledModelCompatibilityInfo = [](OrtEpFactory* self,
                                              const OrtHardwareDevice* const* devices, size_t count,
                                              const char* text,
                                              OrtCompiledModelCompatibility* rating) noexcept {
    return guarded([&] {
      ensure(count > 0, "a device to rate a model for");
      const auto backend = open_device(static_cast<Factory*>(self)->device_named_by(devices[0]));
      *rating = rate_compatibility(text, backend->device());
    });
  };
  CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo* info, const OrtKeyValuePairs*,
                       OrtAllocator** allocator) noexcept -> OrtStatus* {
    *allocator = nullptr;
    for (const auto& gpu : static_cast<Factory*>(self)->gpus_) {
      if (info != nullptr && gpu->holds(ep_api().MemoryInfo_GetMemoryDevice(info)))
        *allocator = gpu.get();
    }
    return nullptr;
  };
  ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  CreateDataTransfer = [](OrtEpFactory* self,
                          OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    auto& factory = *static_cast<Factory*>(self);
    *transfer = factory.gpus_.empty() ? nullptr : &factory.transfers_;
    return nullptr;
  };
  // Every run and copy has ended when it returns, so there is nothing for ONNX Runtime to order.
  IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                 OrtSyncStreamImpl** stream) noexcept -> OrtStatus* {
    *stream = nullptr;
    return nullptr;
  };
}

size_t Factory::list_devices(std::span<const OrtHardwareDevice* const> found,
                             std::span<OrtEpDevice*> ours) {
  size_t listed = 0;
  const auto add = [&](const OrtHardwareDevice* hardware, const OrtMemoryInfo* memory) {
    if (listed == ours.size()) return;
    OrtEpDevice*& device = ours[listed++];
    check(ep_api().CreateEpDevice(this, hardware,
                                  make_pairs({{"device", device_named_by(hardware)}}).get(),
                                  nullptr, &device));
    if (memory != nullptr) check(ep_api().EpDevice_AddAllocatorInfo(device, memory));
  };
  for (const auto& gpu : gpus_) add(gpu->hardware(), gpu->memory_info());
  for (const OrtHardwareDevice* hardware : found) {
    if (listed == 0 && api().HardwareDevice_Type(hardware) == OrtHardwareDeviceType_CPU)
      add(hardware, nullptr);
  }
  return listed;
}

std::string Factory::device_named_by(const OrtHardwareDevice* hardware) const {
  for (const auto& gpu : gpus_) {
    if (gpu->hardware() == hardware) return gpu->name();
  }
  ensure(gpus_.empty(), "one of the devices that were listed");
  return "cpu";
}

OrtEp* Factory::make_provider(const OrtHardwareDevice* hardware, const OrtSessionOptions* session,
                              Logger logger) const {
  const Held<OrtKeyValuePairs> configuration(get(api().GetSessionOptionsConfigEntries, session),
                                             api().ReleaseKeyValuePairs);
  if (gpus_.empty()) {
    logger.warn(fmt::format(
        "No usable GPU was found, so this runs on the CPU, with no CUDA graphs: {}", why_no_gpu_));
  }
  return new Provider(parse_options(entries_of(configuration.get()), device_named_by(hardware)),
                      logger);
}

}  // namespace dynotune::ort
