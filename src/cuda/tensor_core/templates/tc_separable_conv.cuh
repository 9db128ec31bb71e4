// A depthwise convolution and the 1x1 convolution after it, for sm_80 and later. A persistent block
// keeps both layers' weights in shared memory. For each tile of pixels its threads work out every
// channel of the depthwise result on the CUDA cores and leave it in shared memory, as the A operand
// of an mma GEMM.
//
// A thread takes kLanes channels of a patch of pixels, whose windows share their loads. Patches are
// numbered down the columns of a strip of the image, so any kPatches in a row make a compact tile.
namespace tc {

template <class C, class Input, class Hidden, class Epilogue>
struct SeparableConv {
  static constexpr int kThreads = 32 * C::kWarps;
  static constexpr int kPatchPixels = C::kPatchLines * C::kPatchWidth;
  static constexpr int kPatches = C::kPixels / kPatchPixels;
  static constexpr int kPatchesDown = ceil_div(C::kHeight, C::kPatchLines);
  static constexpr int kPatchesAcross = ceil_div(C::kWidth, C::kPatchWidth);
  static constexpr int kAllPatches = C::kImages * kPatchesDown * kPatchesAcross;
  static constexpr int kTiles = ceil_div(kAllPatches, kPatches);
  static constexpr int kReadLines =
      (C::kPatchLines - 1) * C::kStrideY + (C::kTapsY - 1) * C::kDilationY + 1;
  static constexpr int kReadWidth =
      (C::kPatchWidth - 1) * C::kStrideX + (C::kTapsX - 1) * C::kDilationX + 1;
  static constexpr int kRuns = ceil_div(C::kChannels, C::kLanes);
  static constexpr int kWords = C::kLanes / 2;
  static constexpr int kSliceBytes = C::kTileColumns * 64;
  static constexpr int kWarpsDown = C::kPixels / (16 * C::kSlabs);
  static constexpr int kTeamWarps = kWarpsDown * (C::kTileColumns / (32 * C::kBands));
  using Finish = WarpFinish<C, C::kSlabs, C::kBands, Epilogue>;
  using PatchSums = float[C::kPatchLines][C::kPatchWidth][C::kLanes];

  struct alignas(2 * C::kLanes) Words {
    unsigned of[kWords];
  };
  struct Corner {
    int image, y, x;
  };

  const Input& input;
  const Hidden& hidden;
  const Epilogue& epilogue;
  unsigned char* memory;
  unsigned char* staged = memory + C::kStagedAt;
  Words* filters = reinterpret_cast<Words*>(memory + C::kFiltersAt);
  typename Hidden::Column* hidden_columns =
      reinterpret_cast<typename Hidden::Column*>(memory + C::kHiddenAt);
  typename Epilogue::Column* columns =
      reinterpret_cast<typename Epilogue::Column*>(memory + C::kColumnsAt);

  TC_INLINE static Corner corner_of(unsigned patch) {
    constexpr int kStripPatches = C::kStripDown * kPatchesAcross;
    const unsigned line = patch / kStripPatches * C::kStripDown + patch % C::kStripDown;
    return {static_cast<int>(line / kPatchesDown),
            static_cast<int>(line % kPatchesDown * C::kPatchLines),
            static_cast<int>(patch % kStripPatches / C::kStripDown * C::kPatchWidth)};
  }

  // Negative outside the result.
  TC_INLINE static int row_at(const Corner& corner, unsigned pixel) {
    const int y = corner.y + pixel / C::kPatchWidth, x = corner.x + pixel % C::kPatchWidth;
    const bool inside = corner.image < C::kImages &&
                        is_inside<C::kHeight, kPatchesDown * C::kPatchLines>(y) &&
                        is_inside<C::kWidth, kPatchesAcross * C::kPatchWidth>(x);
    return inside ? (corner.image * C::kHeight + y) * C::kWidth + x : -1;
  }

  TC_INLINE static float lane_of(const Words& words, int lane) {
    const unsigned word = words.of[lane / 2];
    if constexpr (C::kBfloat) return lane % 2 ? high_bf16(word) : low_bf16(word);
    return lane % 2 ? high_f16(word) : low_f16(word);
  }

  // Adds one line of the input to every window of the patch that it is in.
  TC_INLINE void add_line(int line, const Words (&pixels)[kReadWidth], int run,
                          PatchSums& sums) const {
#pragma unroll
    for (int i = 0; i < C::kPatchLines * C::kTapsY * C::kTapsX; ++i) {
      const int y = i / (C::kTapsY * C::kTapsX), tap = i % (C::kTapsY * C::kTapsX);
      if (y * C::kStrideY + tap / C::kTapsX * C::kDilationY != line) continue;
      const Words filter = filters[tap * (C::kSlices * 32 / C::kLanes) + run];
#pragma unroll
      for (int k = 0; k < C::kPatchWidth * C::kLanes; ++k) {
        const int x = k / C::kLanes, lane = k % C::kLanes;
        const Words& pixel = pixels[x * C::kStrideX + tap % C::kTapsX * C::kDilationX];
        sums[y][x][lane] = fmaf(lane_of(pixel, lane), lane_of(filter, lane), sums[y][x][lane]);
      }
    }
  }

  TC_INLINE void convolve(const Corner& corner, int run, PatchSums& sums) const {
    const int top = corner.y * C::kStrideY - C::kPadY, left = corner.x * C::kStrideX - C::kPadX;
    const int first = (corner.image * C::kInputHeight + top) * C::kInputWidth + left;
    const auto is_read = [&](int line, int x) {
      return static_cast<unsigned>(top + line) < C::kInputHeight &&
             static_cast<unsigned>(left + x) < C::kInputWidth;
    };
    typename Input::Column column;
    input.fetch_column(run, column);
#pragma unroll
    for (int batch = 0; batch < kReadLines; batch += C::kLinesInFlight) {
      typename Input::Fetched fetched[C::kLinesInFlight][kReadWidth] = {};
#pragma unroll
      for (int i = 0; i < C::kLinesInFlight * kReadWidth; ++i) {
        const int line = batch + i / kReadWidth, x = i % kReadWidth;
        if (line < kReadLines && is_read(line, x))
          input.fetch(first + line * C::kInputWidth + x, run, fetched[line - batch][x]);
      }
#pragma unroll
      for (int line = batch; line < least(batch + C::kLinesInFlight, kReadLines); ++line) {
        Words pixels[kReadWidth] = {};
#pragma unroll
        for (int x = 0; x < kReadWidth; ++x) {
          // A plain load that was left out is zero as it is.
          if (C::kIsPlainInput || is_read(line, x)) {
            input.finish(first + line * C::kInputWidth + x, run, pixels[x].of, column,
                         fetched[line - batch][x]);
          }
        }
        add_line(line, pixels, run, sums);
      }
    }
  }

  TC_INLINE void stage(int tile) const {
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < kPatches * kRuns; item += kThreads) {
      const int run = item % kRuns, patch = item / kRuns;
      const Corner corner =
          corner_of(clamped<kAllPatches, kTiles * kPatches>(tile * kPatches + patch));
      PatchSums sums = {};
      convolve(corner, run, sums);
      const typename Hidden::Column column = hidden_columns[run];
#pragma unroll
      for (int pixel = 0; pixel < kPatchPixels; ++pixel) {
        const int row = max(row_at(corner, pixel), 0);
        float* values = sums[pixel / C::kPatchWidth][pixel % C::kPatchWidth];
        typename Hidden::Fetched fetched;
        hidden.fetch(row, run, fetched);
        hidden.finish(row, run, values, column, fetched);
        Words words;
#pragma unroll
        for (int i = 0; i < kWords; ++i)
          words.of[i] = pack_pair<C>(values[2 * i], values[2 * i + 1]);
        reinterpret_cast<Words*>(staged + (patch * kPatchPixels + pixel) * C::kPitch)[run] = words;
      }
    }
  }

  TC_INLINE void multiply(int first_pixel, int first_band, int team,
                          typename Finish::Sums& sums) const {
    const unsigned own = shared_address(staged) + (first_pixel + threadIdx.x % 16) * C::kPitch +
                         threadIdx.x % 32 / 16 * 16;
#pragma unroll 4
    for (int turn = 0; turn < ceil_div(C::kSlices, C::kTeams); ++turn) {
      const int slice = turn * C::kTeams + team;
      if (!is_inside<C::kSlices, round_up(C::kSlices, C::kTeams)>(slice)) break;
      Fragments left[C::kSlabs];
#pragma unroll
      for (int i = 0; i < 2 * C::kSlabs; ++i)
        load_matrices(left[i / 2][i % 2], own + i / 2 * 16 * C::kPitch + slice * 64 + i % 2 * 32);
      multiply_slice<C::kBfloat>(sums, left,
                                 shared_address(memory) + slice * kSliceBytes + first_band * 2048);
    }
  }

  TC_INLINE void take_constants(const void* depthwise, const void* pointwise) const {
    constexpr int kBytes = C::kSlices * kSliceBytes;
    copy_together<C::kTapsY * C::kTapsX * C::kSlices * 64, kThreads>(shared_address(filters),
                                                                     depthwise);
    copy_together<kBytes, kThreads>(shared_address(memory),
                                    static_cast<const char*>(pointwise) + blockIdx.y * kBytes);
    commit_copies();
    stage_columns<kRuns, kRuns, kThreads>(hidden, kThreads - 1 - threadIdx.x, 0, hidden_columns);
    stage_columns<C::kTileColumns / 8, Finish::kRuns, kThreads>(
        epilogue, threadIdx.x, blockIdx.y * C::kTileColumns / 8, columns);
    // No patch writes the padding of the last slice.
#pragma unroll 1
    for (int pixel = threadIdx.x; pixel < C::kPixels; pixel += kThreads) {
#pragma unroll
      for (int run = kRuns; run < C::kSlices * 32 / C::kLanes; ++run)
        reinterpret_cast<Words*>(staged + pixel * C::kPitch)[run] = {};
    }
    wait_for_copies<0>();
    __syncthreads();
  }

  TC_INLINE void run() const {
    const int warp = warp_index(), member = warp % kTeamWarps;
    const int team = C::kTeams == 1 ? 0 : warp / kTeamWarps;
    const bool multiplies = is_inside<kTeamWarps * C::kTeams, C::kWarps>(warp);
    const int first_pixel = member % kWarpsDown * 16 * C::kSlabs;
    const int first_band = member / kWarpsDown * C::kBands;
#pragma unroll 1
    for (int tile = blockIdx.x; tile < kTiles; tile += gridDim.x) {
      stage(tile);
      Finish finish{epilogue, columns + first_band * 4,
                    reinterpret_cast<Piece*>(memory + C::kInboxAt) + member * Finish::kInboxPieces,
                    team, static_cast<int>(blockIdx.y) * C::kTileColumns / 32 + first_band};
      if (multiplies) {
        finish.fetch([&](unsigned row) {
          const unsigned pixel = first_pixel + row;
          return row_at(corner_of(tile * kPatches + pixel / kPatchPixels), pixel % kPatchPixels);
        });
      }
      __syncthreads();
      typename Finish::Sums sums = {};
      if (multiplies) multiply(first_pixel, first_band, team, sums);
      if (C::kTeams > 1 && multiplies) finish.share(sums);
      if (tile + gridDim.x >= kTiles) reach<C>(kAfterProducts);
      __syncthreads();
      if (multiplies) finish.finish(sums);
    }
  }
};

template <class C, class Input, class Hidden, class Epilogue>
TC_INLINE void separable_conv(const Input& input, const void* depthwise, const Hidden& hidden,
                              const void* pointwise, const Epilogue& epilogue) {
  extern __shared__ __align__(128) unsigned char separable_memory[];
  const SeparableConv<C, Input, Hidden, Epilogue> block{input, hidden, epilogue, separable_memory};
  reach<C>(kAtOnce);
  block.take_constants(depthwise, pointwise);
  wait_for_inputs();
  reach<C>(kAfterWait);
  block.run();
}

}  // namespace tc
