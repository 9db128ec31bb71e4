// What the tensor-core templates share. NVRTC has no headers, so this is all inline PTX.
//
// Beside NVIDIA's terms they use these:
//   run      the consecutive columns of one row that a thread handles at once
//   band     32 consecutive columns of a result
//   slab     the rows of one mma instruction
//   chunk    the stretch of the depth that one load of fragments covers
//   piece    16 bytes a thread: one vector load, or four partial sums in shared memory
//   patch    the partial sums of a warp that one block of a split-K cluster finishes
//   sharers  the blocks of a cluster that get one TMA multicast, or the heads that read one operand
//
// A template takes its sizes as a struct C of constants, and pointwise work as generated structs
// that handle one run:
//   fetch_column(run, Column&)      loads the constants that all rows share,
//   fetch(row, run, Fetched&)       loads the rest,
//   fetch_row(row, Fetched&)        where quads share a row: works out its reductions,
//   finish(row, run, values, ...)   computes, long enough afterwards for the loads to have landed.
// In a plan for a range of shapes the sizes in C are capacities, and the epilogue's rows_in_use()
// is the true one. A block with no work leaves at once, but never block 0: a kernel must not end
// before the one that it waits for.
#define TC_INLINE __device__ __forceinline__

namespace tc {

TC_INLINE constexpr int ceil_div(int value, int divisor) { return (value + divisor - 1) / divisor; }
TC_INLINE constexpr int round_up(int value, int unit) { return ceil_div(value, unit) * unit; }
TC_INLINE constexpr int least(int a, int b) { return a < b ? a : b; }

// Loads past an edge are clamped: a branch would keep equal loads from being merged.
template <int kCount, int kReach>
TC_INLINE int clamped(int index) {
  return kReach > kCount ? least(index, kCount - 1) : index;
}

template <int kCount, int kReach>
TC_INLINE bool is_inside(int index) {
  return kReach <= kCount || index < kCount;
}

TC_INLINE unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// The shuffle tells the compiler that all lanes agree, which frees their registers.
TC_INLINE int warp_index() { return __shfl_sync(~0u, static_cast<int>(threadIdx.x / 32), 0); }

// One or more aligned vector loads, or zeros.
template <int kCount>
TC_INLINE void load_words(unsigned (&to)[kCount], const void* from, bool inside) {
  if constexpr (kCount == 1) {
    to[0] = inside ? *static_cast<const unsigned*>(from) : 0;
  } else if constexpr (kCount == 2) {
    const uint2 words = inside ? *static_cast<const uint2*>(from) : uint2{};
    to[0] = words.x, to[1] = words.y;
  } else {
#pragma unroll
    for (int i = 0; i < kCount; i += 4) {
      const uint4 words = inside ? static_cast<const uint4*>(from)[i / 4] : uint4{};
      to[i] = words.x, to[i + 1] = words.y, to[i + 2] = words.z, to[i + 3] = words.w;
    }
  }
}

// The assembler moves work down to its first use, past wait_for_inputs() too, but not past a
// loop. This one never repeats: shared memory is asked for in whole words.
TC_INLINE void issue_now() {
  asm volatile(
      "{ .reg .pred p; .reg .u32 n; again: mov.u32 n, %dynamic_smem_size; setp.eq.u32 p, n, 1; "
      "@p nanosleep.u32 0; @p bra again; }" ::
          : "memory");
}

// One or more aligned vector stores. Around a plain one the compiler would put a branch, with the
// run's arithmetic inside it, where it cannot overlap with its neighbours'.
template <int kCount>
TC_INLINE void store_words(void* to, const unsigned (&words)[kCount], bool is_real) {
#define TC_STORE(shape, operands, ...)                                                       \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global" shape " [%1], " operands \
               "; }" ::"r"(+is_real),                                                        \
               "l"(static_cast<unsigned*>(to) + i), __VA_ARGS__)
#pragma unroll
  for (int i = 0; i < kCount; i += 4) {
    if constexpr (kCount == 1) {
      TC_STORE(".u32", "%2", "r"(words[0]));
    } else if constexpr (kCount == 2) {
      TC_STORE(".v2.u32", "{%2, %3}", "r"(words[0]), "r"(words[1]));
    } else {
      TC_STORE(".v4.u32", "{%2, %3, %4, %5}", "r"(words[i]), "r"(words[i + 1]), "r"(words[i + 2]),
               "r"(words[i + 3]));
    }
  }
}

// Adds up a band over its quad. With two kinds of sum, the even lanes take over the squares.
template <int kKinds>
TC_INLINE void store_band_sums(float* to, float squares, float elements, bool is_real) {
  const int place = threadIdx.x % 4;
  const bool is_plain = kKinds == 2 && place % 2 == 1;
  float sum = (is_plain ? elements : squares) +
              __shfl_xor_sync(~0u, kKinds == 1 || is_plain ? squares : elements, 1);
  sum += __shfl_xor_sync(~0u, sum, 2);
  store_words(to + is_plain, {__float_as_uint(sum)}, is_real && place < kKinds);
}

enum Moment { kAtOnce, kAfterWait, kAfterProducts };

template <class C>
TC_INLINE void reach(Moment moment) {
  if (moment == C::kStartNext) let_next_kernel_start();
}

template <class C>
TC_INLINE unsigned pack_pair(float low, float high) {
  return C::kBfloat ? pack_bf16(low, high) : pack_f16(low, high);
}

// Of a thread's sums for 16 rows by 32 shuffled columns, the run in its upper or its lower row.
TC_INLINE void gather_run(const float* sums, int band, int half, float (&values)[8]) {
#pragma unroll
  for (int i = 0; i < 8; ++i) values[i] = sums[band * 16 + i / 2 * 4 + half * 2 + i % 2];
}

// Integer sums travel to the epilogue as the bits of floats.
TC_INLINE void gather_run(const int* sums, int band, int half, float (&values)[8]) {
#pragma unroll
  for (int i = 0; i < 8; ++i)
    values[i] = __int_as_float(sums[band * 16 + i / 2 * 4 + half * 2 + i % 2]);
}

TC_INLINE void gather_run(const unsigned* pairs, int band, int half, float (&values)[8]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    values[2 * i] = low_f16(pairs[band * 8 + i * 2 + half]);
    values[2 * i + 1] = high_f16(pairs[band * 8 + i * 2 + half]);
  }
}

// A warp's partial sums in shared memory are pieces, of four floats a lane.
using Piece = float4[32];

// Adds kCount pieces that lie kStride apart, always in the same order, so that the result does not
// depend on timing.
template <int kCount, int kStride, bool kIntegers = false>
TC_INLINE void add_pieces(const Piece* pieces, int lane, float* values) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const float4 part = pieces[i * kStride][lane];
    const float terms[] = {part.x, part.y, part.z, part.w};
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      values[k] = i == 0      ? terms[k]
                  : kIntegers ? __int_as_float(__float_as_int(values[k]) + __float_as_int(terms[k]))
                              : values[k] + terms[k];
    }
  }
}

}  // namespace tc
