// GEMM and implicit-GEMM convolution for sm_80 and later, a tile per block. It takes the same
// packed weights as the Hopper kernel, so here too a thread ends up with eight consecutive columns.
namespace tc {

template <class C, class Epilogue>
struct WarpGemm {
  static constexpr int kThreads = 32 * C::kWarpsDown * C::kWarpsAcross;
  static constexpr int kWarpRows = C::kTileRows / C::kWarpsDown;
  static constexpr int kWarpColumns = C::kTileColumns / C::kWarpsAcross;
  static constexpr int kSlabs = kWarpRows / 16;
  static constexpr int kBands = kWarpColumns / 32;
  static constexpr int kTilesAcross = ceil_div(C::kColumns, C::kTileColumns);
  static constexpr int kInputBytes = C::kTileRows * C::kRowBytes;
  static constexpr int kWeightBytes = C::kTileColumns * C::kRowBytes;
  static constexpr int kRowPieces = C::kRowBytes / 16;
  static constexpr int kInputCopies = ceil_div(kInputBytes, kThreads * 16);
  static constexpr int kRowReach = round_up(C::kRows, C::kTileRows);
  static constexpr int kRuns = ceil_div(C::kColumns, 8);
  static constexpr int kRunReach = kTilesAcross * C::kTileColumns / 8;

  // The corner of the window behind one of the rows that this thread copies.
  struct Corner {
    int x;
    int y;
    const char* address;
  };

  const char* input;
  const char* weights;
  const Epilogue& epilogue;
  unsigned base;
  int first_row = blockIdx.x / kTilesAcross * C::kTileRows;
  int first_column = blockIdx.x % kTilesAcross * C::kTileColumns;
  int lane = threadIdx.x % 32;
  int warp_row = warp_index() / C::kWarpsAcross * kWarpRows;
  int warp_column = warp_index() % C::kWarpsAcross * kWarpColumns;
  Corner corners[kInputCopies];
  typename C::Sum sums[kSlabs][kBands * 16] = {};

  TC_INLINE static unsigned swizzle(unsigned offset) {
    return offset ^ (offset >> 7 & (kRowPieces - 1)) << 4;
  }

  TC_INLINE unsigned stage_address(unsigned step) const {
    return base + step % C::kStages * (kInputBytes + kWeightBytes);
  }

  TC_INLINE void find_corners() {
#pragma unroll
    for (int i = 0; i < kInputCopies; ++i) {
      const unsigned row =
          least(first_row + (i * kThreads + threadIdx.x) / kRowPieces, C::kRows - 1);
      const unsigned line = row / C::kOutputWidth;
      const int x = static_cast<int>(row % C::kOutputWidth) * C::kStrideX - C::kPadX;
      const int y = static_cast<int>(line % C::kOutputHeight) * C::kStrideY - C::kPadY;
      const long long offset = 1LL * (line / C::kOutputHeight) * C::kImagePitch +
                               1LL * y * C::kLinePitch + 1LL * x * C::kPixelPitch;
      corners[i] = {x, y, input + offset * C::kElementBytes};
    }
  }

  TC_INLINE void copy_input(unsigned step) const {
    const int tap = step % C::kTaps;
    const int dx = tap % C::kWindowWidth * C::kDilationX,
              dy = tap / C::kWindowWidth * C::kDilationY;
    const int channel =
        step / C::kTaps * C::kStepDepth + threadIdx.x % kRowPieces * (16 / C::kElementBytes);
    const long long offset = 1LL * dy * C::kLinePitch + 1LL * dx * C::kPixelPitch + channel;
#pragma unroll
    for (int i = 0; i < kInputCopies; ++i) {
      const unsigned place = (i * kThreads + threadIdx.x) * 16;
      if (kInputBytes % (kThreads * 16) != 0 && place >= kInputBytes) break;
      const bool inside =
          channel < C::kDepth &&
          (!C::kWindowed || (static_cast<unsigned>(corners[i].x + dx) < C::kInputWidth &&
                             static_cast<unsigned>(corners[i].y + dy) < C::kInputHeight));
      copy_async(stage_address(step) + swizzle(place),
                 inside ? corners[i].address + offset * C::kElementBytes : input, inside);
    }
  }

  TC_INLINE void copy_weights(int step) const {
    const char* from = weights + (1LL * step * C::kPackedColumns + first_column) * C::kRowBytes;
#pragma unroll
    for (int start = 0; start < kWeightBytes; start += kThreads * 16) {
      const unsigned place = start + threadIdx.x * 16;
      if (kWeightBytes % (kThreads * 16) != 0 && place >= kWeightBytes) break;
      copy_async(stage_address(step) + kInputBytes + place, from + place, true);
    }
  }

  TC_INLINE void multiply(int step) {
    const unsigned stage = stage_address(step);
    const unsigned left = (warp_row + lane % 16) * C::kRowBytes + lane / 16 * 16;
    const unsigned right = (warp_column + lane / 16 * 8 + lane % 8) * C::kRowBytes + (lane & 8) * 2;
#pragma unroll
    for (int bytes = 0; bytes < C::kRowBytes; bytes += 32) {
      unsigned rows[kSlabs][4];
#pragma unroll
      for (int s = 0; s < kSlabs; ++s) {
        load_matrices(rows[s], stage + swizzle(left + bytes) + s * 16 * C::kRowBytes);
      }
#pragma unroll
      for (int c = 0; c < kBands * 2; ++c) {
        unsigned columns[4];
        load_matrices(columns,
                      stage + kInputBytes + swizzle(right + bytes) + c * 16 * C::kRowBytes);
#pragma unroll
        for (int s = 0; s < kSlabs; ++s) {
          C::multiply(sums[s] + c * 8, rows[s], columns);
          C::multiply(sums[s] + c * 8 + 4, rows[s], columns + 2);
        }
      }
    }
  }

  TC_INLINE void finish_band(int band) const {
    const int top = first_row + warp_row + lane / 4;
    const int run = (first_column + warp_column) / 8 + band * 4 + lane % 4;
    typename Epilogue::Column column;
    typename Epilogue::Fetched fetched[kSlabs * 2];
    epilogue.fetch_column(clamped<kRuns, kRunReach>(run), column);
#pragma unroll
    for (int i = 0; i < kSlabs * 2; ++i) {
      epilogue.fetch(clamped<C::kRows, kRowReach>(top + i * 8), clamped<kRuns, kRunReach>(run),
                     fetched[i]);
    }
#pragma unroll
    for (int i = 0; i < kSlabs * 2; ++i) {
      float values[8];
      gather_run(sums[i / 2], band, i % 2, values);
      if (is_inside<C::kRows, kRowReach>(top + i * 8) && is_inside<kRuns, kRunReach>(run)) {
        epilogue.finish(top + i * 8, run, values, column, fetched[i]);
      }
    }
  }

  TC_INLINE void run() {
    constexpr int kAhead = C::kStages - 1;
    static_assert(kAhead >= 1 && kAhead <= C::kSteps);
    if (epilogue.rows_in_use() < C::kRows && first_row >= epilogue.rows_in_use()) return;
    reach<C>(kAtOnce);
    find_corners();
#pragma unroll
    for (int step = 0; step < kAhead; ++step) copy_weights(step);
    wait_for_inputs();
    reach<C>(kAfterWait);
#pragma unroll
    for (int step = 0; step < kAhead; ++step) {
      copy_input(step);
      commit_copies();
    }
#pragma unroll 1
    for (int step = 0; step < C::kSteps; ++step) {
      wait_for_copies<kAhead - 1>();
      __syncthreads();
      if (step + kAhead < C::kSteps) {
        copy_weights(step + kAhead);
        copy_input(step + kAhead);
      }
      commit_copies();
      multiply(step);
    }
    reach<C>(kAfterProducts);
#pragma unroll
    for (int band = 0; band < kBands; ++band) finish_band(band);
  }
};

template <class C, class Epilogue>
TC_INLINE void warp_gemm(const void* input, const void* weights, const Epilogue& epilogue) {
  extern __shared__ __align__(128) unsigned char warp_gemm_memory[];
  WarpGemm<C, Epilogue>{static_cast<const char*>(input), static_cast<const char*>(weights),
                        epilogue, shared_address(warp_gemm_memory)}
      .run();
}

}  // namespace tc
