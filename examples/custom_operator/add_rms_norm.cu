// sum = x + residual, and y = sum / sqrt(mean(sum^2) + epsilon) * weight, along the last axis.
//
// WARPS warps share a row, and a block takes ROWS_PER_BLOCK rows. Each thread keeps its part of the
// row in registers, so the inputs are read once. T, COLUMNS and both parameters are defined by
// Dynotune, as add_rms_norm.json says.

constexpr int kRowThreads = 32 * WARPS;
constexpr int kPerThread = (COLUMNS + kRowThreads - 1) / kRowThreads;

__global__ void add_rms_norm(const T* __restrict__ x, const T* __restrict__ residual,
                             const T* __restrict__ weight, T* __restrict__ y, T* __restrict__ sum,
                             long long rows, float epsilon) {
  __shared__ float partial_squares[ROWS_PER_BLOCK][WARPS];
  const long long row = static_cast<long long>(blockIdx.x) * ROWS_PER_BLOCK + threadIdx.y;
  const long long start = row * COLUMNS;

  float values[kPerThread];
  float squares = 0;
#pragma unroll
  for (int k = 0; k < kPerThread; ++k) {
    const int column = k * kRowThreads + threadIdx.x;
    const bool inside = row < rows && column < COLUMNS;
    values[k] = inside ? float(x[start + column]) + float(residual[start + column]) : 0;
    squares += values[k] * values[k];
  }
  for (int offset = 16; offset > 0; offset /= 2) squares += __shfl_xor_sync(~0U, squares, offset);
  if (threadIdx.x % 32 == 0) partial_squares[threadIdx.y][threadIdx.x / 32] = squares;
  __syncthreads();
  squares = 0;
  for (int warp = 0; warp < WARPS; ++warp) squares += partial_squares[threadIdx.y][warp];

  const float scale = rsqrtf(squares / COLUMNS + epsilon);
#pragma unroll
  for (int k = 0; k < kPerThread; ++k) {
    const int column = k * kRowThreads + threadIdx.x;
    if (row >= rows || column >= COLUMNS) continue;
    sum[start + column] = T(values[k]);
    y[start + column] = T(values[k] * scale * float(weight[column]));
  }
}
