// How the warps of tc_warp_gemm.cuh get their operands: by cp.async into swizzled shared memory.
// A step is one slice of the channels at one tap of the window. Its copies can be issued in kParts
// parts, so that they are spread among the mma instructions.
namespace tc {

// Rows of kRowBytes, such that the eight of one ldmatrix phase lie in different banks.
template <int kRowBytes>
TC_INLINE unsigned swizzled(unsigned offset) {
  return offset ^ (offset >> 7 & (kRowBytes / 16 - 1)) << 4;
}

// A predicate, unlike a branch, leaves the copy free to move among the mma instructions.
TC_INLINE void copy_async_if(bool is_wanted, unsigned to, const void* from, bool inside = true) {
  asm volatile(
      "{ .reg .pred p, zeros; setp.ne.u32 p, %3, 0; setp.eq.u32 zeros, %2, 0; "
      "@p cp.async.cg.shared.global.L2::128B [%0], [%1], 16, zeros; }" ::"r"(to),
      "l"(from), "r"(+inside), "r"(+is_wanted)
      : "memory");
}

// The pieces of kBytes that one of kThreads copies: the same piece of every so many rows.
template <int kBytes, int kThreads, int kParts>
struct CopyShare {
  static constexpr int kPassBytes = kThreads * 16;
  static constexpr int kPasses = ceil_div(kBytes, kPassBytes);

  TC_INLINE static constexpr bool is_in_part(int pass, int part) {
    return part == kParts || pass * kParts / kPasses == part;
  }
  TC_INLINE static bool has(int pass, unsigned thread) {
    return (pass + 1) * kPassBytes <= kBytes || pass * kPassBytes + thread * 16 < kBytes;
  }
};

template <class C, int kThreads, int kParts>
struct InputCopier {
  using Share = CopyShare<C::kTileRows * C::kRowBytes, kThreads, kParts>;
  static constexpr int kRowPieces = C::kRowBytes / 16;
  static constexpr int kPassRows = kThreads / kRowPieces;
  static constexpr int kWindowHeight = C::kTaps / C::kWindowWidth;
  // Whether a bit for each column and line of the window fits one word.
  static constexpr bool kHasMasks = C::kWindowWidth + kWindowHeight <= 32;

  // The window behind one row. A matrix needs only the first: the others lie at fixed distances.
  struct Window {
    typename C::Offset start;
    unsigned outside;
    int x;
    int y;
  };

  const char* input;
  unsigned thread;
  int first_row;
  int channel = thread % kRowPieces * (16 / C::kElementBytes);
  Window windows[Share::kPasses];

  TC_INLINE int row_of(int pass) const {
    return first_row + thread / kRowPieces + pass * kPassRows;
  }

  // A bit for each of kTaps taps from `first` on that lies outside kSize.
  template <int kTaps, int kDilation, int kSize>
  TC_INLINE static unsigned taps_outside(int first) {
    unsigned bits = 0;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      if (static_cast<unsigned>(first + tap * kDilation) >= kSize) bits |= 1u << tap;
    }
    return bits;
  }

  TC_INLINE void find_windows() {
#pragma unroll
    for (int pass = 0; pass < (C::kWindowed ? Share::kPasses : 1); ++pass) {
      const unsigned row = least(row_of(pass), C::kRows - 1);
      const unsigned line = row / C::kOutputWidth;
      const typename C::Offset image = line / C::kOutputHeight;
      Window& window = windows[pass];
      window.x = static_cast<int>(row % C::kOutputWidth) * C::kStrideX - C::kPadX;
      window.y = static_cast<int>(line % C::kOutputHeight) * C::kStrideY - C::kPadY;
      window.start =
          image * C::kImagePitch * C::kElementBytes + bytes_to(window.x, window.y, channel);
      if constexpr (C::kPadded && kHasMasks) {
        window.outside = taps_outside<C::kWindowWidth, C::kDilationX, C::kInputWidth>(window.x) |
                         taps_outside<kWindowHeight, C::kDilationY, C::kInputHeight>(window.y)
                             << C::kWindowWidth;
      }
    }
  }

  TC_INLINE static typename C::Offset bytes_to(typename C::Offset x, typename C::Offset y,
                                               typename C::Offset channel) {
    return (y * C::kLinePitch + x * C::kPixelPitch + channel) * C::kElementBytes;
  }

  TC_INLINE bool is_in_image(int pass, int tap_x, int tap_y) const {
    const Window& window = windows[pass];
    if constexpr (!C::kWindowed) {
      return is_inside<C::kRows, round_up(C::kRows, C::kTileRows)>(row_of(pass));
    } else if constexpr (!C::kPadded) {
      return true;
    } else if constexpr (kHasMasks) {
      return (window.outside & (1u << tap_x | 1u << C::kWindowWidth << tap_y)) == 0;
    } else {
      return static_cast<unsigned>(window.x + tap_x * C::kDilationX) < C::kInputWidth &&
             static_cast<unsigned>(window.y + tap_y * C::kDilationY) < C::kInputHeight;
    }
  }

  // `part` is kParts for all of them.
  TC_INLINE void copy(unsigned stage, unsigned step, int part, bool is_wanted) const {
    const unsigned tap = step % C::kTaps;
    const int tap_x = tap % C::kWindowWidth, tap_y = tap / C::kWindowWidth;
    const int slice = step / C::kTaps * C::kStepDepth;
    const char* from = input + bytes_to(tap_x * C::kDilationX, tap_y * C::kDilationY, slice);
    const bool has_channel =
        is_inside<C::kDepth, round_up(C::kDepth, C::kStepDepth)>(slice + channel);
#pragma unroll
    for (int pass = 0; pass < Share::kPasses; ++pass) {
      if (!Share::is_in_part(pass, part)) continue;
      // The swizzle repeats every 1024 bytes.
      const int place = pass * Share::kPassBytes;
      copy_async_if(
          is_wanted && Share::has(pass, thread),
          stage + swizzled<C::kRowBytes>(thread * 16 + place % 1024) + place / 1024 * 1024,
          C::kWindowed ? from + windows[pass].start
                       : from + windows[0].start +
                             1LL * pass * kPassRows * C::kImagePitch * C::kElementBytes,
          has_channel && is_in_image(pass, tap_x, tap_y));
    }
  }
};

// The weights are packed as shared memory holds them.
template <class C, int kThreads, int kParts>
struct WeightCopier {
  static constexpr int kBytes = C::kTileColumns * C::kRowBytes;
  using Share = CopyShare<kBytes, kThreads, kParts>;

  // Of the tile's first column.
  const char* weights;
  unsigned thread;

  TC_INLINE const char* of_step(unsigned step) const {
    return weights + 1LL * step * C::kPackedColumns * C::kRowBytes;
  }

  TC_INLINE void copy(unsigned stage, unsigned step, int part, bool is_wanted) const {
#pragma unroll
    for (int pass = 0; pass < Share::kPasses; ++pass) {
      if (!Share::is_in_part(pass, part)) continue;
      copy_async_if(is_wanted && Share::has(pass, thread),
                    stage + thread * 16 + pass * Share::kPassBytes,
                    of_step(step) + thread * 16 + pass * Share::kPassBytes);
    }
  }

  // Calls into L2 every `stride`-th step from `first` to `end`.
  TC_INLINE void prefetch(int first, int stride, int end) const {
    constexpr int kLines = kBytes / 128;
#pragma unroll 1
    for (unsigned line = thread; first + line / kLines * stride < end; line += kThreads) {
      prefetch_line(of_step(first + line / kLines * stride) + line % kLines * 128);
    }
  }
};

}  // namespace tc
