// A shallow product and the depthwise convolution after it, for sm_80 and later. A block has a tile
// of one image's result, for kBands bands of channels. Its warps first multiply all the pixels that
// the tile's windows reach, and leave them in shared memory. Each half of a warp then convolves
// patches of one band on the CUDA cores, two channels to a thread.
namespace tc {

template <class C, class Input, class Hidden, class Epilogue>
struct Expansion {
  static constexpr int kThreads = 32 * C::kWarps;
  static constexpr int kTileLines = C::kPatchesDown * C::kPatchLines;
  static constexpr int kTileWidth = C::kPatchesAcross * C::kPatchWidth;
  static constexpr int kTilesDown = ceil_div(C::kHeight, kTileLines);
  static constexpr int kTilesAcross = ceil_div(C::kWidth, kTileWidth);
  static constexpr int kGroups = ceil_div(C::kChannels, 32 * C::kBands);
  static constexpr int kRuns = ceil_div(C::kChannels, 2);
  static constexpr int kTaps = C::kTapsY * C::kTapsX;
  static constexpr int kReadLines =
      (C::kPatchLines - 1) * C::kStrideY + (C::kTapsY - 1) * C::kDilationY + 1;
  static constexpr int kReadWidth =
      (C::kPatchWidth - 1) * C::kStrideX + (C::kTapsX - 1) * C::kDilationX + 1;
  // The pixels that are multiplied are the tile's halo, moved and cut so as to lie in the image.
  static constexpr int kSpanLines = least(C::kHaloLines, C::kInputHeight);
  static constexpr int kSpanWidth = least(C::kHaloWidth, C::kInputWidth);
  static constexpr int kSpan = kSpanLines * kSpanWidth;
  static constexpr int kWeightBytes = C::kSlices * C::kBands * 2048;

  // A pixel's row of the product, and its place in the halo, which is negative if it has none.
  struct Pixel {
    int row, place;
  };

  const Input& input;
  const Hidden& hidden;
  const Epilogue& epilogue;
  // Starts with the product's weights.
  unsigned char* memory;
  unsigned char* planes = memory + C::kPlanesAt;
  typename Hidden::Column* hidden_columns =
      reinterpret_cast<typename Hidden::Column*>(memory + C::kHiddenAt);
  int group = blockIdx.x % kGroups;
  int first_x = blockIdx.x / kGroups % kTilesAcross * kTileWidth;
  int first_y = blockIdx.x / (kGroups * kTilesAcross) % kTilesDown * kTileLines;
  int image = blockIdx.x / (kGroups * kTilesAcross * kTilesDown);
  int top = first_y * C::kStrideY - C::kPadY;
  int left = first_x * C::kStrideX - C::kPadX;
  int place = threadIdx.x % 4;
  int own_band = threadIdx.x / 16 % C::kBands;
  int own_run = (group * C::kBands + own_band) * 16 + threadIdx.x % 16;
  int safe_run = clamped<kRuns, kGroups * C::kBands * 16>(own_run);

  Pixel pixels[2];
  typename Input::Fetched fetched[C::kSlices][2];
  typename Epilogue::Column column;
  float2 filters[kTaps];

  TC_INLINE void take_constants(const char* weights, const char* taps) {
    constexpr int kFilterBytes = kTaps * C::kBands * 128, kHiddenRuns = 4 * C::kBands;
    copy_together<kWeightBytes, kThreads>(shared_address(memory), weights + group * kWeightBytes);
    copy_together<kFilterBytes, kThreads>(shared_address(memory + kWeightBytes),
                                          taps + group * kFilterBytes);
    commit_copies();
    epilogue.fetch_column(safe_run, column);
    if (top < 0 || left < 0 || top + C::kHaloLines > C::kInputHeight ||
        left + C::kHaloWidth > C::kInputWidth) {
#pragma unroll 4
      for (int piece = threadIdx.x; piece < C::kBands * C::kPlaneBytes / 16; piece += kThreads)
        reinterpret_cast<uint4*>(planes)[piece] = {};
    }
    stage_columns<kHiddenRuns, kGroups * kHiddenRuns, kThreads>(
        hidden, kThreads - 1 - threadIdx.x, group * kHiddenRuns, hidden_columns);
  }

  TC_INLINE void fetch_slab(int slab) {
#pragma unroll
    for (int line = 0; line < 2; ++line) {
      const unsigned at = least(slab * 16 + line * 8 + threadIdx.x % 32 / 4, kSpan - 1);
      const int y = max(least(top, C::kInputHeight - kSpanLines), 0) + at / kSpanWidth;
      const int x = max(least(left, C::kInputWidth - kSpanWidth), 0) + at % kSpanWidth;
      const bool is_in_halo = static_cast<unsigned>(y - top) < C::kHaloLines &&
                              static_cast<unsigned>(x - left) < C::kHaloWidth &&
                              slab * 16 + line * 8 + threadIdx.x % 32 / 4 < kSpan;
      pixels[line] = {(image * C::kInputHeight + y) * C::kInputWidth + x,
                      is_in_halo ? (y - top) * C::kHaloWidth + x - left : -1};
#pragma unroll
      for (int slice = 0; slice < C::kSlices; ++slice)
        input.fetch(pixels[line].row, slice * 4 + place, fetched[slice][line]);
    }
  }

  TC_INLINE void take_slab(Fragments (&inputs)[C::kSlices][1]) const {
#pragma unroll
    for (int slice = 0; slice < C::kSlices; ++slice) {
      typename Input::Column shared;
      input.fetch_column(slice * 4 + place, shared);
#pragma unroll
      for (int line = 0; line < 2; ++line) {
        unsigned words[4];
        input.finish(pixels[line].row, slice * 4 + place, words, shared, fetched[slice][line]);
#pragma unroll
        for (int i = 0; i < 4; ++i) inputs[slice][0][i / 2][i % 2 * 2 + line] = words[i];
      }
    }
  }

  TC_INLINE void stage(int band, const float (&sums)[16], int line, Pixel pixel) const {
    const int run = (group * C::kBands + band) * 4 + place;
    typename Hidden::Fetched own;
    hidden.fetch(pixel.row, run, own);
    float values[8];
    gather_run(sums, 0, line, values);
    hidden.finish(pixel.row, run, values, hidden_columns[band * 4 + place], own);
    unsigned words[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = pack_pair<C>(values[2 * i], values[2 * i + 1]);
    // Predicated for the same reason as store_words().
    asm volatile(
        "{ .reg .pred p; setp.ge.s32 p, %0, 0; @p st.shared.v4.u32 [%1], {%2, %3, %4, %5}; }" ::"r"(
            pixel.place),
        "r"(shared_address(plane(band)) + pixel.place * 64 + place * 16), "r"(words[0]),
        "r"(words[1]), "r"(words[2]), "r"(words[3]));
  }

  TC_INLINE unsigned char* plane(int band) const { return planes + band * C::kPlaneBytes; }

  // A slab's pixels are fetched while the one before is multiplied.
  TC_INLINE void multiply(int warp) {
    constexpr int kSlabs = ceil_div(kSpan, 16);
#pragma unroll 1
    for (int slab = warp; slab < kSlabs; slab += C::kWarps) {
      Fragments inputs[C::kSlices][1];
      take_slab(inputs);
      const Pixel taken[] = {pixels[0], pixels[1]};
      if (kSlabs > C::kWarps && slab + C::kWarps < kSlabs) fetch_slab(slab + C::kWarps);
#pragma unroll
      for (int band = 0; band < C::kBands; ++band) {
        float sums[1][16] = {};
#pragma unroll
        for (int slice = 0; slice < C::kSlices; ++slice) {
          multiply_slice<C::kBfloat>(sums, inputs[slice],
                                     shared_address(memory) + (slice * C::kBands + band) * 2048);
        }
        stage(band, sums[0], 0, taken[0]);
        stage(band, sums[0], 1, taken[1]);
      }
    }
  }

  using PatchSums = float[C::kPatchLines][C::kPatchWidth][2];

  TC_INLINE void add_windows(const unsigned* corner, PatchSums& sums) const {
#pragma unroll
    for (int at = 0; at < kReadLines * kReadWidth; ++at) {
      const int line = at / kReadWidth, across = at % kReadWidth;
      const unsigned word = corner[(line * C::kHaloWidth + across) * 16];
      const float low = C::kBfloat ? low_bf16(word) : low_f16(word);
      const float high = C::kBfloat ? high_bf16(word) : high_f16(word);
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        const int down = line - tap / C::kTapsX * C::kDilationY;
        const int right = across - tap % C::kTapsX * C::kDilationX;
        const int y = down / C::kStrideY, x = right / C::kStrideX;
        if (down < 0 || right < 0 || down % C::kStrideY != 0 || right % C::kStrideX != 0 ||
            y >= C::kPatchLines || x >= C::kPatchWidth)
          continue;
        sums[y][x][0] = fmaf(low, filters[tap].x, sums[y][x][0]);
        sums[y][x][1] = fmaf(high, filters[tap].y, sums[y][x][1]);
      }
    }
  }

  TC_INLINE void write_patch(int patch_y, int patch_x, PatchSums& sums) const {
    constexpr int kLineReach = kTilesDown * kTileLines, kWidthReach = kTilesAcross * kTileWidth;
#pragma unroll
    for (int at = 0; at < C::kPatchLines * C::kPatchWidth; ++at) {
      const int y = patch_y + at / C::kPatchWidth, x = patch_x + at % C::kPatchWidth;
      const int row = (image * C::kHeight + clamped<C::kHeight, kLineReach>(y)) * C::kWidth +
                      clamped<C::kWidth, kWidthReach>(x);
      typename Epilogue::Fetched own;
      epilogue.fetch(row, safe_run, own);
      epilogue.finish(row, safe_run, sums[at / C::kPatchWidth][at % C::kPatchWidth], column, own,
                      own_run == safe_run && is_inside<C::kHeight, kLineReach>(y) &&
                          is_inside<C::kWidth, kWidthReach>(x));
    }
  }

  TC_INLINE void take_filters() {
    const auto* staged = reinterpret_cast<const float2*>(memory + kWeightBytes);
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap)
      filters[tap] = staged[(tap * C::kBands + own_band) * 16 + threadIdx.x % 16];
  }

  TC_INLINE void convolve() const {
#pragma unroll 1
    for (unsigned patch = threadIdx.x / (16 * C::kBands);
         patch < C::kPatchesDown * C::kPatchesAcross; patch += kThreads / (16 * C::kBands)) {
      const int y = patch / C::kPatchesAcross * C::kPatchLines;
      const int x = patch % C::kPatchesAcross * C::kPatchWidth;
      const int corner = y * C::kStrideY * C::kHaloWidth + x * C::kStrideX;
      PatchSums sums = {};
      add_windows(
          reinterpret_cast<const unsigned*>(plane(own_band)) + corner * 16 + threadIdx.x % 16,
          sums);
      write_patch(first_y + y, first_x + x, sums);
    }
  }

  TC_INLINE void run(const char* weights, const char* taps) {
    reach<C>(kAtOnce);
    take_constants(weights, taps);
    wait_for_inputs();
    reach<C>(kAfterWait);
    const int warp = warp_index();
    fetch_slab(warp);
    wait_for_copies<0>();
    __syncthreads();
    if constexpr (C::kHoldsFilters) take_filters();
    multiply(warp);
    if constexpr (!C::kHoldsFilters) take_filters();
    __syncthreads();
    reach<C>(kAfterProducts);
    convolve();
  }
};

template <class C, class Input, class Hidden, class Epilogue>
TC_INLINE void expansion(const Input& input, const void* weights, const Hidden& hidden,
                         const void* filters, const Epilogue& epilogue) {
  extern __shared__ __align__(128) unsigned char expansion_memory[];
  Expansion<C, Input, Hidden, Epilogue>{input, hidden, epilogue, expansion_memory}.run(
      static_cast<const char*>(weights), static_cast<const char*>(filters));
}

}  // namespace tc
