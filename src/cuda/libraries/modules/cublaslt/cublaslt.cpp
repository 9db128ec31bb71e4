#include <cublasLt.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/owned.h"
#include "cuda/libraries/library.h"
#include "cuda/libraries/problems.h"

// cuBLASLt is column-major and adds its bias along a column. So it is given the transposed product:
// its A is our right operand, and its B our left.
namespace dynotune::cuda {
namespace {

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt failed: {}", cublasLtGetStatusString(status));
}

/// Sets an attribute with one of the library's three setters. The value's type must be exact.
template <class Setter, class Owner, class Name, class Value>
void set(Setter setter, const Owner& owner, Name name, const Value& value) {
  check(setter(owner.get(), name, &value, sizeof(Value)));
}

cudaDataType data_type(DType type) {
  if (type == DType::f8e4m3) return CUDA_R_8F_E4M3;
  if (is_integer(type)) return type == DType::i8 ? CUDA_R_8I : CUDA_R_32I;
  return type == DType::f16 ? CUDA_R_16F : type == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F;
}

/// `shape` has the dense axis first.
Layout make_layout(DType type, const Shape& shape, std::int64_t leading, std::int64_t batches,
                   std::int64_t batch_stride) {
  cublasLtMatrixLayout_t raw = nullptr;
  check(cublasLtMatrixLayoutCreate(&raw, data_type(type), shape[0], shape[1], leading));
  Layout layout(raw);
  if (batches > 1) {
    constexpr auto kSet = cublasLtMatrixLayoutSetAttribute;
    set(kSet, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batches));
    set(kSet, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_stride);
  }
  return layout;
}

Layout operand_layout(const LibraryProduct& product, const MatrixLayout& matrix,
                      std::int64_t outer) {
  return make_layout(
      product.operand_type,
      matrix.depth_is_dense ? Shape{product.depth, outer} : Shape{outer, product.depth},
      matrix.leading, product.batches, matrix.batch_stride);
}

std::uint32_t epilogue_of(const LibraryProduct& product) {
  std::uint32_t epilogue = product.bias ? CUBLASLT_EPILOGUE_BIAS : 0;
  if (product.activation == Activation::relu) epilogue |= CUBLASLT_EPILOGUE_RELU;
  if (product.activation == Activation::gelu_tanh) epilogue |= CUBLASLT_EPILOGUE_GELU;
  return epilogue == 0 ? std::uint32_t{CUBLASLT_EPILOGUE_DEFAULT} : epilogue;
}

/// A product in the library's terms.
struct Description {
  explicit Description(const LibraryProduct& described)
      : product(described),
        a(operand_layout(product, product.right, product.columns)),
        b(operand_layout(product, product.left, product.rows)),
        d(make_layout(product.result_type, {product.columns, product.rows}, product.columns,
                      product.batches, product.rows * product.columns)) {}

  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation(const Pointers& pointers) const {
    cublasLtMatmulDesc_t raw = nullptr;
    const cublasComputeType_t floats =
        product.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    check(is_integer(product.operand_type)
              ? cublasLtMatmulDescCreate(&raw, CUBLAS_COMPUTE_32I, CUDA_R_32I)
              : cublasLtMatmulDescCreate(&raw, floats, CUDA_R_32F));
    Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> matmul(raw);
    const auto put = [&](cublasLtMatmulDescAttributes_t name, const auto& value) {
      set(cublasLtMatmulDescSetAttribute, matmul, name, value);
    };
    put(CUBLASLT_MATMUL_DESC_TRANSA, product.right.depth_is_dense ? CUBLAS_OP_T : CUBLAS_OP_N);
    put(CUBLASLT_MATMUL_DESC_TRANSB, product.left.depth_is_dense ? CUBLAS_OP_N : CUBLAS_OP_T);
    put(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(product));
    if (product.bias) put(CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointers[Slot::bias]);
    if (product.fast_sums) put(CUBLASLT_MATMUL_DESC_FAST_ACCUM, std::int8_t{1});
    if (product.scale_vectors) {
      put(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
      put(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
      put(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, pointers[Slot::column_scales]);
      put(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, pointers[Slot::row_scales]);
    }
    return matmul;
  }

  LibraryProduct product;
  Layout a;
  Layout b;
  Layout d;  ///< and C
};

class MatmulRoutine : public Routine {
 public:
  MatmulRoutine(cublasLtHandle_t handle, const LibraryProduct& product, const Algorithm& algorithm)
      : handle_(handle), description_(product), workspace_bytes_(algorithm.workspace_bytes) {
    if (algorithm.recipe.size() != std::size(algorithm_.data)) {
      fail<InputError>("a stored cuBLASLt algorithm is damaged");
    }
    std::ranges::copy(algorithm.recipe, algorithm_.data);
  }

  void enqueue(const Pointers& pointers, CUstream stream) override {
    const auto& [product, a, b, d] = description_;
    const float beta = product.residual ? 1 : 0;
    // For integers both factors are int32, and a beta of 0 has the same bits.
    const std::int32_t one = 1;
    const void* alpha =
        is_integer(product.operand_type) ? static_cast<const void*>(&one) : &product.scale;
    check(cublasLtMatmul(handle_, description_.operation(pointers).get(), alpha,
                         pointers[Slot::right], a.get(), pointers[Slot::left], b.get(), &beta,
                         pointers[product.residual ? Slot::residual : Slot::result], d.get(),
                         pointers[Slot::result], d.get(), &algorithm_, pointers[Slot::workspace],
                         workspace_bytes_, stream));
  }

 private:
  cublasLtHandle_t handle_;
  Description description_;
  cublasLtMatmulAlgo_t algorithm_{};
  size_t workspace_bytes_;
};

auto preference_for(const LibraryProduct& product, std::int64_t workspace_limit) {
  cublasLtMatmulPreference_t raw = nullptr;
  check(cublasLtMatmulPreferenceCreate(&raw));
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(raw);
  const auto put = [&](cublasLtMatmulPreferenceAttributes_t name, const auto& value) {
    set(cublasLtMatmulPreferenceSetAttribute, preference, name, value);
  };
  // NVIDIA's advice for Hopper and later.
  constexpr std::int64_t kEnoughWorkspace = 32 << 20;
  put(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::min(workspace_limit, kEnoughWorkspace));
  put(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, product.right.alignment);
  put(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, product.left.alignment);
  if (product.result_type != DType::f32) {
    // The other split-K schemes add partial sums in the result's type.
    put(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  }
  if (product.operand_type == DType::f32 && !product.tf32) {
    put(CUBLASLT_MATMUL_PREF_IMPL_MASK, ~std::uint64_t{CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32});
  }
  return preference;
}

class CublasLt : public VendorLibrary {
 public:
  std::string version() override { return std::to_string(cublasLtGetVersion()); }

  std::vector<Algorithm> algorithms(const Json& problem, int count, std::int64_t workspace_limit,
                                    int ordinal) override {
    const Description description(product_from_json(problem));
    const auto& [product, a, b, d] = description;
    // The heuristic reads only the alignment of these.
    alignas(256) static char aligned;
    Pointers pointers;
    pointers.all.fill(&aligned);
    // Always as many, since what a rank stands for must not depend on the count.
    std::array<cublasLtMatmulHeuristicResult_t, 16> results{};
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        handle(ordinal), description.operation(pointers).get(), a.get(), b.get(), d.get(), d.get(),
        preference_for(product, workspace_limit).get(), results.size(), results.data(), &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return {};
    check(status);

    std::vector<Algorithm> algorithms;
    for (const auto& result : std::span(results).first(found)) {
      if (result.state != CUBLAS_STATUS_SUCCESS || std::ssize(algorithms) == count) continue;
      algorithms.push_back({{std::begin(result.algo.data), std::end(result.algo.data)},
                            static_cast<std::int64_t>(result.workspaceSize)});
    }
    return algorithms;
  }

  std::shared_ptr<Routine> load(const Json& problem, const Algorithm& algorithm,
                                int ordinal) override {
    return std::make_shared<MatmulRoutine>(handle(ordinal), product_from_json(problem), algorithm);
  }

 private:
  /// Threads may share it. It is never destroyed, since that waits for the whole GPU.
  cublasLtHandle_t handle(int ordinal) {
    const std::scoped_lock lock(mutex_);
    cublasLtHandle_t& handle = handles_[ordinal];
    if (handle == nullptr) check(cublasLtCreate(&handle));
    return handle;
  }

  std::mutex mutex_;
  std::map<int, cublasLtHandle_t> handles_;
};

}  // namespace
}  // namespace dynotune::cuda

dynotune::cuda::VendorLibrary* dynotune_vendor_library() {
  static auto* const library = new dynotune::cuda::CublasLt;
  return library;
}
