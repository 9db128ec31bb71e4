#include "cuda/bound_step.h"

#include <array>

#include "base/error.h"
#include "device/nvrtc.h"

namespace dynotune::cuda {
namespace {

constexpr size_t kSpareKernels = 2048;
constexpr size_t kSpareCalls = 512;

CUtensorMap encode(const TensorMapSpec& spec, void* buffer) {
  CUtensorMap map{};
  void* address = static_cast<char*>(buffer) + spec.byte_offset;
  if (spec.box.empty()) {
    CUDA_CALL(cuTensorMapEncodeIm2col, &map, spec.type, spec.sizes.size(), address,
              spec.sizes.data(), spec.byte_strides.data(), spec.lower_corner.data(),
              spec.upper_corner.data(), spec.channels_per_pixel, spec.pixels_per_column,
              spec.element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, spec.swizzle,
              spec.promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  } else {
    CUDA_CALL(cuTensorMapEncodeTiled, &map, spec.type, spec.sizes.size(), address,
              spec.sizes.data(), spec.byte_strides.data(), spec.box.data(),
              spec.element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, spec.swizzle,
              spec.promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  return map;
}

}  // namespace

void BoundStep::bind(std::vector<void*> addresses) {
  addresses_ = std::move(addresses);
  tensor_maps_.clear();
  for (const TensorMapSpec& spec : launch_.tensor_maps)
    tensor_maps_.push_back(encode(spec, addresses_.at(spec.argument)));
}

std::vector<void*> BoundStep::parameters() {
  std::vector<void*> pointers;
  pointers.reserve(addresses_.size() + tensor_maps_.size());
  for (void*& address : addresses_) pointers.push_back(static_cast<void*>(&address));
  for (CUtensorMap& map : tensor_maps_) pointers.push_back(&map);
  return pointers;
}

void BoundStep::enqueue(CUstream stream) {
  if (call_) {
    static std::mutex one_at_a_time;
    const std::scoped_lock lock(one_at_a_time);
    return call_->enqueue(addresses_, stream);
  }
  std::vector<CUlaunchAttribute> attributes;
  if (const auto& [x, y, z] = launch_.cluster; x * y * z > 1) {
    attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION});
    attributes.back().value.clusterDim = {x, y, z};
  }
  const auto& [x, y, z] = launch_.grid;
  const CUlaunchConfig config{x,
                              y,
                              z,
                              launch_.threads,
                              launch_.block_yz[0],
                              launch_.block_yz[1],
                              launch_.shared_bytes,
                              stream,
                              attributes.data(),
                              static_cast<unsigned>(attributes.size())};
  CUDA_CALL(cuLaunchKernelEx, &config, kernel_->function, parameters().data(), nullptr);
}

CUgraphNode BoundStep::add_node(CUgraph graph, const std::vector<CUgraphNode>& awaited,
                                bool early) {
  std::vector<void*> pointers = parameters();
  const auto& [x, y, z] = launch_.grid;
  CUgraphNodeParams description{.type = CU_GRAPH_NODE_TYPE_KERNEL};
  description.kernel = {kernel_->function,
                        x,
                        y,
                        z,
                        launch_.threads,
                        launch_.block_yz[0],
                        launch_.block_yz[1],
                        launch_.shared_bytes,
                        pointers.data()};
  const std::vector<CUgraphEdgeData> edges(awaited.size(),
                                           {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                            .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC});
  CUgraphNode node = nullptr;
  CUDA_CALL(cuGraphAddNode, &node, graph, awaited.empty() ? nullptr : awaited.data(),
            early ? edges.data() : nullptr, awaited.size(), &description);
  if (const auto& [wide, high, deep] = launch_.cluster; wide * high * deep > 1) {
    CUlaunchAttributeValue value{};
    value.clusterDim = {wide, high, deep};
    CUDA_CALL(cuGraphKernelNodeSetAttribute, node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &value);
  }
  return node;
}

void BoundStep::update(CUgraphExec graph, CUgraphNode node) {
  std::vector<void*> pointers = parameters();
  const auto& [x, y, z] = launch_.grid;
  const CUDA_KERNEL_NODE_PARAMS changed{kernel_->function,
                                        x,
                                        y,
                                        z,
                                        launch_.threads,
                                        launch_.block_yz[0],
                                        launch_.block_yz[1],
                                        launch_.shared_bytes,
                                        pointers.data()};
  CUDA_CALL(cuGraphExecKernelNodeSetParams, graph, node, &changed);
}

StepLoader::StepLoader(GpuInfo gpu, int ordinal)
    : gpu_(std::move(gpu)), ordinal_(ordinal), kernels_(kSpareKernels), calls_(kSpareCalls) {}

std::shared_ptr<LoadedKernel> StepLoader::load_kernel(const void* cubin) const {
  auto kernel = std::make_shared<LoadedKernel>(LoadedKernel{load_module(ordinal_, cubin)});
  CUDA_CALL(cuModuleGetFunction, &kernel->function, kernel->module.get(), codegen::kCudaEntry);
  int fixed = 0;
  CUDA_CALL(cuFuncGetAttribute, &fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel->function);
  CUDA_CALL(cuFuncSetAttribute, kernel->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            gpu_.shared_bytes_per_block - fixed);
  if (gpu_.has_clusters()) {
    CUDA_CALL(cuFuncSetAttribute, kernel->function,
              CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  }
  return kernel;
}

BoundStep StepLoader::load(const Plan& plan, const Step& step) {
  if (step.kind != kKernelStep) {
    const std::string key = step.kind + to_text(step.parameters);
    auto call = calls_.find(key);
    return BoundStep(call ? call : calls_.insert(key, make_library_call(step, ordinal_)));
  }
  // A multiprocessor changes its split of shared memory and L1 only when it is idle, so kernels
  // overlap best when all ask for the same.
  Launch launch = launch_from_json(step.parameters);
  const std::string carveout = plan.settings.value("carveout", "own");
  const bool keeps_split = carveout == "shared" || (carveout == "auto" && !launch.wants_l1);
  const std::string key = step.code + (keeps_split ? "+" : "");
  auto kernel = kernels_.find(key);
  if (!kernel) {
    kernel = load_kernel(plan.code.at(step.code).view.data());
    if (keeps_split) {
      CUDA_CALL(cuFuncSetAttribute, kernel->function,
                CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
    }
    kernel = kernels_.insert(key, kernel);
  }
  return {kernel, std::move(launch)};
}

void StepLoader::flush_cache(CUstream stream) {
  const std::scoped_lock lock(flush_mutex_);
  if (!flush_) {
    // It only reads, since dirty lines would slow the kernel being timed.
    const std::string source = fmt::format(
        R"(extern "C" __global__ void {}(uint4* data) {{
          const uint4 words = data[blockIdx.x * 256 + threadIdx.x];
          if (words.x == 1 && words.y == 3 && words.z == 5 && words.w == 7) data[0].x = 0;
        }})",
        codegen::kCudaEntry);
    constexpr unsigned kThreads = 256;
    const auto blocks =
        static_cast<unsigned>(ceil_div(2 * gpu_.l2_bytes, std::int64_t{16} * kThreads));
    flushed_ = allocate(ordinal_, size_t{16} * kThreads * blocks);
    flush_.emplace(
        load_kernel(
            compile_cuda(source, {"--gpu-architecture=" + gpu_.architecture()}).cubin.data()),
        Launch{.grid = {blocks, 1, 1}, .threads = kThreads});
    flush_->bind({flushed_.get()});
  }
  flush_->enqueue(stream);
}

}  // namespace dynotune::cuda
