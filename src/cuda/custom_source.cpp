#include "cuda/custom_source.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "codegen/cuda_kernel.h"
#include "device/cuda_headers.h"
#include "device/nvrtc.h"

namespace dynotune::cuda {
namespace {

constexpr std::string_view kCustomMark = "// A custom operator's kernel.\n";

struct CudaType {
  std::string_view name;
  std::string_view header;
};

CudaType cuda_type(DType type) {
  // clang-format off
  switch (type) {
    case DType::boolean: return {"bool"};
    case DType::u8: return {"unsigned char"};
    case DType::i8: return {"signed char"};
    case DType::u16: return {"unsigned short"};
    case DType::i16: return {"short"};
    case DType::u32: return {"unsigned"};
    case DType::i32: return {"int"};
    case DType::u64: return {"unsigned long long"};
    case DType::i64: return {"long long"};
    case DType::f8e4m3: return {"__nv_fp8_e4m3", "cuda_fp8.h"};
    case DType::f16: return {"__half", "cuda_fp16.h"};
    case DType::bf16: return {"__nv_bfloat16", "cuda_bf16.h"};
    case DType::f32: return {"float"};
    case DType::f64: return {"double"};
  }
  // clang-format on
  return {};
}

/// A real is a float, as ONNX's attributes are. A double would slow all that it touches.
std::string spelled_value(const Json& value) {
  if (value.is_string()) return value;
  if (value.is_boolean()) return value.get<bool>() ? "1" : "0";
  if (!value.is_number_float()) return to_text(value);
  const auto real = value.get<float>();
  return std::isfinite(real) ? fmt::format("{:.8e}f", real)
                             : fmt::format("__uint_as_float({}U)", std::bit_cast<unsigned>(real));
}

std::string definitions_for(const CustomCall& call, const KernelInstance& instance) {
  std::set<std::string_view> headers;
  for (const CustomTensor& tensor : call.tensors()) headers.insert(cuda_type(tensor.type).header);
  headers.erase("");
  std::string text;
  for (const std::string_view header : headers) text += fmt::format("#include <{}>\n", header);
  for (const auto& [name, type] : instance.types)
    text += fmt::format("using {} = {};\n", name, cuda_type(type).name);
  for (const auto& [name, value] : instance.definitions.items())
    text += fmt::format("#define {} {}\n", name, spelled_value(value));
  return text;
}

std::string pointer_type(const CustomCall& call, size_t slot) {
  if (slot == call.kernel->workspace_slot()) return "void*";
  const std::vector<CustomTensor> tensors = call.tensors();
  return fmt::format("{}{}*", slot < call.kernel->inputs().size() ? "const " : "",
                     cuda_type(std::ranges::find(tensors, slot, &CustomTensor::slot)->type).name);
}

}  // namespace

std::string custom_source(const CustomCall& call, const KernelInstance& instance,
                          const KernelInstance::Launch& launch, const std::vector<size_t>& slots) {
  std::vector<std::string> parameters;
  parameters.reserve(slots.size());
  for (const size_t slot : slots)
    parameters.push_back(fmt::format("{} dynotune_{}", pointer_type(call, slot), slot));
  std::vector<std::string> arguments;
  arguments.reserve(launch.arguments.size());
  for (const auto& [number, slot] : launch.arguments) {
    arguments.push_back(!number.is_null()                     ? spelled_value(number)
                        : std::ranges::count(slots, slot) > 0 ? fmt::format("dynotune_{}", slot)
                                                              : "nullptr");
  }
  // NVRTC does not restore a macro by pop_macro, so the entry point spells its attributes out.
  return fmt::format(
      R"({}{}#undef __global__
#undef __launch_bounds__
#define __global__ __device__ __attribute__((always_inline)) __inline__
#define __launch_bounds__(...)
{}
#line 1 "launch"
extern "C" __attribute__((global, launch_bounds({}))) void {}({}) {{
  {}({});
}}
)",
      kCustomMark, definitions_for(call, instance), call.kernel->source(),
      launch.block[0] * launch.block[1] * launch.block[2], codegen::kCudaEntry,
      fmt::join(parameters, ", "), launch.function, fmt::join(arguments, ", "));
}

bool is_custom_source(std::string_view source) { return source.starts_with(kCustomMark); }

SharedBytes compile_custom_source(const std::string& source, const GpuInfo& gpu) {
  std::vector<std::string> options = cuda_header_options();
  options.insert(options.end(), {"--gpu-architecture=" + gpu.architecture(), "--std=c++20",
                                 "--device-as-default-execution-space"});
  std::string cubin = compile_cuda(source, options).cubin;
  ensure(cubin.find(fmt::format(".nv.constant0.{}", codegen::kCudaEntry)) != std::string::npos,
         "the entry point to be a kernel");
  return SharedBytes::from(std::move(cubin));
}

}  // namespace dynotune::cuda
