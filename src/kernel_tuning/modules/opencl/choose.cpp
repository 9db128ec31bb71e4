#include <algorithm>

#include "base/text.h"
#include "kernel_tuning/modules/opencl/api.h"

namespace dynotune::kernel_tuning::opencl {
namespace {

constexpr cl_uint kMaxListed = 64;
/// CL_DEVICE_UUID_KHR, which older headers lack.
constexpr cl_device_info kDeviceUuid = 0x106a;

struct ListedDevice {
  cl_device_id id;
  /// `opencl:PLATFORM:DEVICE`
  std::string address;
  DeviceFacts facts;
};

/// GPUs come first.
std::vector<ListedDevice> list_devices() {
  std::array<cl_platform_id, kMaxListed> platforms{};
  cl_uint platform_count = 0;
  if (clGetPlatformIDs(kMaxListed, platforms.data(), &platform_count) != CL_SUCCESS) return {};
  std::vector<ListedDevice> listed;
  for (cl_uint p = 0; p < std::min(platform_count, kMaxListed); ++p) {
    std::array<cl_device_id, kMaxListed> ids{};
    cl_uint count = 0;
    if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, kMaxListed, ids.data(), &count) != 0)
      continue;
    for (cl_uint d = 0; d < std::min(count, kMaxListed); ++d)
      listed.push_back({ids[d], fmt::format("opencl:{}:{}", p, d), facts_of(ids[d])});
  }
  std::ranges::stable_partition(listed, [](const ListedDevice& d) { return !d.facts.is_cpu; });
  return listed;
}

const ListedDevice* flagged_device(const std::vector<ListedDevice>& listed,
                                   const std::string& flag) {
  std::optional<int> gpus_to_skip = device_number(flag, "cuda");
  for (const ListedDevice& device : listed) {
    if (flag == "opencl" || flag == device.address) return &device;
    if (flag == "cpu" && device.facts.is_cpu) return &device;
    if (gpus_to_skip && device.facts.card.starts_with("GPU-") && (*gpus_to_skip)-- == 0)
      return &device;
  }
  return nullptr;
}

/// For NVIDIA's, as NVML writes it.
std::string card_of(cl_device_id device, const DeviceFacts& facts) {
  if (facts.is_cpu) return "cpu";
  std::array<unsigned char, 16> uuid{};
  if (clGetDeviceInfo(device, kDeviceUuid, uuid.size(), uuid.data(), nullptr) != CL_SUCCESS)
    return facts.name;
  const bool is_nvidia = query<cl_uint>(clGetDeviceInfo, device, CL_DEVICE_VENDOR_ID) == 0x10de;
  std::string text = fmt::format("{:02x}", fmt::join(uuid, ""));
  for (const int at : {20, 16, 12, 8}) text.insert(at, "-");
  return is_nvidia ? "GPU-" + text : text;
}

}  // namespace

DeviceFacts facts_of(cl_device_id device) {
  const auto text = [&](cl_device_info key) {
    return query<std::string>(clGetDeviceInfo, device, key);
  };
  const auto type = query<cl_device_type>(clGetDeviceInfo, device, CL_DEVICE_TYPE);
  DeviceFacts facts{.name = text(CL_DEVICE_NAME),
                    .compiler = "OpenCL driver " + text(CL_DRIVER_VERSION),
                    .is_cpu = (type & CL_DEVICE_TYPE_CPU) != 0};
  facts.max_threads_per_block =
      query<size_t>(clGetDeviceInfo, device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
  facts.card = card_of(device, facts);
  return facts;
}

cl_device_id choose_device(const std::string& flag, const Field& wanted) {
  const std::vector<ListedDevice> listed = list_devices();
  if (listed.empty())
    fail<InputError>("there is no OpenCL device; for the CPU, install PoCL (pocl-opencl-icd)");
  std::string address = flag;
  if (flag.empty() && (wanted["PlatformId"] || wanted["DeviceId"])) {
    const auto number = [&](const char* key) { return wanted[key] ? wanted[key].count() : 0; };
    address = fmt::format("opencl:{}:{}", number("PlatformId"), number("DeviceId"));
  }
  if (address.empty()) {
    // A name that is not here was another machine's.
    const std::string name = lower_case(trimmed(wanted["Name"].text_or("")));
    const auto named = std::ranges::find_if(listed, [&](const ListedDevice& device) {
      return device.address == "opencl:0:" + name ||
             (!spelled_number(name) && lower_case(device.facts.name).find(name) != name.npos);
    });
    return named == listed.end() ? listed.front().id : named->id;
  }
  if (const ListedDevice* device = flagged_device(listed, address)) return device->id;
  std::string choices;
  for (const ListedDevice& device : listed)
    choices += fmt::format("\n  --device {}  {}", device.address, device.facts.name);
  fail<InputError>("there is no OpenCL device '{}'; there are:{}", address, choices);
}

}  // namespace dynotune::kernel_tuning::opencl
