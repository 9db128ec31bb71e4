// A convolution with few filters to a group, for sm_80 and later. Its time goes to its input, which
// it reads from memory once, and it makes no products between groups.
//
// A block stages a tile of one image, with the pixels around it, for kGroups groups. Each row of an
// ldmatrix has an address of its own, so windows are read from there in place: the depth is a list
// of 8-channel pieces of taps, and an instruction takes any two. A warp multiplies kSlabs times 16
// pixels by all of one group's filters, which it reads from L1 as they were packed.
namespace tc {

template <class C, class Input, class Epilogue>
struct WindowConv {
  static constexpr int kPixels = C::kTileLines * C::kTileWidth;
  static constexpr int kStrips = ceil_div(kPixels, 16 * C::kSlabs);
  static constexpr int kTilesDown = ceil_div(C::kHeight, C::kTileLines);
  static constexpr int kTilesAcross = ceil_div(C::kWidth, C::kTileWidth);
  static constexpr int kDepthPieces = C::kTapsY * C::kTapsX * C::kGroupPieces;
  static constexpr int kSteps = ceil_div(kDepthPieces, 2);
  static constexpr int kStepBytes = C::kFilterTiles * 256;

  const Input& input;
  const char* packed;
  const Epilogue& epilogue;
  uint4* staged;
  int lane = threadIdx.x % 32;
  int first_group = blockIdx.x % C::kGroupSets * C::kGroups;
  unsigned tile = blockIdx.x / C::kGroupSets;
  int left = tile % kTilesAcross * C::kTileWidth;
  int top = tile / kTilesAcross % kTilesDown * C::kTileLines;
  int image = tile / (kTilesAcross * kTilesDown);

  TC_INLINE int row_at(int y, int x) const { return (image * C::kHeight + y) * C::kWidth + x; }
  TC_INLINE const char* weights_of(int group) const {
    return packed + 1LL * (first_group + group) * kSteps * kStepBytes;
  }

  // A thread keeps to one piece of the channels, and has a batch of loads in flight.
  TC_INLINE void stage() const {
    constexpr int kPieces = C::kGroups * C::kGroupPieces;
    constexpr int kTogether = 32 * C::kWarps / kPieces;
    constexpr int kStaged = C::kStagedLines * C::kStagedWidth;
    constexpr int kTurns = ceil_div(kStaged, kTogether);
    constexpr int kBatch = ceil_div(kTurns, ceil_div(kTurns, C::kMostInFlight));
    if (threadIdx.x >= kTogether * kPieces) return;
    const int piece = threadIdx.x % kPieces, run = first_group * C::kGroupPieces + piece;
    typename Input::Column column;
    input.fetch_column(run, column);
#pragma unroll 1
    for (unsigned first = threadIdx.x / kPieces; first < kStaged; first += kBatch * kTogether) {
      typename Input::Fetched fetched[kBatch];
      int rows[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const unsigned place = first + i * kTogether;
        const unsigned y = top * C::kStrideY - C::kPadY + place / C::kStagedWidth;
        const unsigned x = left * C::kStrideX - C::kPadX + place % C::kStagedWidth;
        const bool inside = place < kStaged && y < C::kInputHeight && x < C::kInputWidth;
        rows[i] = inside ? (image * C::kInputHeight + y) * C::kInputWidth + x : -1;
        if (inside) input.fetch(rows[i], run, fetched[i]);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        unsigned words[4] = {};
        if (rows[i] >= 0) input.finish(rows[i], run, words, column, fetched[i]);
        const unsigned place = first + i * kTogether;
        if (place < kStaged)
          staged[place * C::kPitch + piece] = {words[0], words[1], words[2], words[3]};
      }
    }
  }

  // In bytes from a window's corner. An odd depth ends with its last piece again, times zero.
  TC_INLINE static constexpr int offset_of(int piece) {
    const int safe = least(piece, kDepthPieces - 1), tap = safe / C::kGroupPieces;
    const int pixel =
        tap / C::kTapsX * C::kDilationY * C::kStagedWidth + tap % C::kTapsX * C::kDilationX;
    return 16 * (pixel * C::kPitch + safe % C::kGroupPieces);
  }

  using Sums = float[C::kSlabs][C::kFilterTiles][4];

  TC_INLINE void multiply(int group, int first_pixel, Sums& sums) const {
    unsigned corners[C::kSlabs];
#pragma unroll
    for (int s = 0; s < C::kSlabs; ++s) {
      const unsigned pixel = least(first_pixel + s * 16 + lane % 16, kPixels - 1);
      const int place = pixel / C::kTileWidth * C::kStrideY * C::kStagedWidth +
                        pixel % C::kTileWidth * C::kStrideX;
      corners[s] = shared_address(staged + place * C::kPitch + group * C::kGroupPieces);
    }
    const uint2* weights = reinterpret_cast<const uint2*>(weights_of(group)) + lane;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      uint2 filters[C::kFilterTiles];
#pragma unroll
      for (int n = 0; n < C::kFilterTiles; ++n)
        filters[n] = __ldg(weights + (step * C::kFilterTiles + n) * 32);
      const int offset = lane < 16 ? offset_of(2 * step) : offset_of(2 * step + 1);
#pragma unroll
      for (int s = 0; s < C::kSlabs; ++s) {
        unsigned windows[4];
        load_matrices(windows, corners[s] + offset);
#pragma unroll
        for (int n = 0; n < C::kFilterTiles; ++n) {
          const unsigned pair[] = {filters[n].x, filters[n].y};
          multiply_add<C::kBfloat>(sums[s][n], windows, pair);
        }
      }
    }
  }

  // The filters are shuffled so that a thread's pairs from neighbouring tiles make one run.
  TC_INLINE void finish(int group, int first_pixel, const Sums& sums) const {
    constexpr int kRunTiles = C::kLanes / 2, kOwnRuns = C::kFilterTiles / kRunTiles;
    constexpr int kRunReach = C::kGroupSets * C::kGroups * kOwnRuns * 4;
#pragma unroll
    for (int r = 0; r < kOwnRuns; ++r) {
      const int own_run = ((first_group + group) * kOwnRuns + r) * 4 + lane % 4;
      const int run = clamped<C::kRuns, kRunReach>(own_run);
      typename Epilogue::Column column;
      epilogue.fetch_column(run, column);
#pragma unroll
      for (int i = 0; i < 2 * C::kSlabs; ++i) {
        const unsigned pixel = first_pixel + i * 8 + lane / 4;
        const int y = top + pixel / C::kTileWidth, x = left + pixel % C::kTileWidth;
        const bool is_real = pixel < kPixels && is_inside<C::kRuns, kRunReach>(own_run) &&
                             is_inside<C::kHeight, kTilesDown * C::kTileLines>(y) &&
                             is_inside<C::kWidth, kTilesAcross * C::kTileWidth>(x);
        const int row = is_real ? row_at(y, x) : 0;
        float values[C::kLanes];
#pragma unroll
        for (int k = 0; k < C::kLanes; ++k)
          values[k] = sums[i / 2][r * kRunTiles + k / 2][i % 2 * 2 + k % 2];
        typename Epilogue::Fetched fetched;
        epilogue.fetch(row, run, fetched);
        epilogue.finish(row, run, values, column, fetched, is_real);
      }
    }
  }

  TC_INLINE void run() const {
    if (blockIdx.x > 0 && row_at(top, left) >= epilogue.rows_in_use()) return;
    reach<C>(kAtOnce);
    for (int at = threadIdx.x * 128; at < C::kGroups * kSteps * kStepBytes; at += C::kWarps * 4096)
      asm volatile("prefetch.global.L1 [%0];" ::"l"(weights_of(0) + at));
    wait_for_inputs();
    reach<C>(kAfterWait);
    stage();
    __syncthreads();
#pragma unroll 1
    for (int item = warp_index(); item < C::kGroups * kStrips; item += C::kWarps) {
      const int group = item % C::kGroups, first_pixel = item / C::kGroups * 16 * C::kSlabs;
      Sums sums = {};
      multiply(group, first_pixel, sums);
      finish(group, first_pixel, sums);
    }
    reach<C>(kAfterProducts);
  }
};

template <class C, class Input, class Epilogue>
TC_INLINE void window_conv(const Input& input, const void* weights, const Epilogue& epilogue) {
  extern __shared__ uint4 window_conv_tile[];
  WindowConv<C, Input, Epilogue>{input, static_cast<const char*>(weights), epilogue,
                                 window_conv_tile}
      .run();
}

}  // namespace tc
