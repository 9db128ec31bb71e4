// What generated CUDA calls, for sm_80 and later. NVRTC has no headers, so it is all here.
#define DT_FUNCTION static __device__ __forceinline__

DT_FUNCTION float float_from_bits(unsigned bits) { return __uint_as_float(bits); }

// Programmatic dependent launch: a kernel may start while the one before it still runs. Until
// wait_for_inputs() it may read only constants, and write nothing.
DT_FUNCTION void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DT_FUNCTION void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

DT_FUNCTION float from_f16(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

DT_FUNCTION float low_f16(unsigned pair) {
  float value;
  asm("{.reg .b16 a, b; mov.b32 {a, b}, %1; cvt.f32.f16 %0, a;}" : "=f"(value) : "r"(pair));
  return value;
}

DT_FUNCTION float high_f16(unsigned pair) {
  float value;
  asm("{.reg .b16 a, b; mov.b32 {a, b}, %1; cvt.f32.f16 %0, b;}" : "=f"(value) : "r"(pair));
  return value;
}

DT_FUNCTION unsigned pack_f16(float low, float high) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

DT_FUNCTION unsigned short to_f16(float value) { return pack_f16(value, 0); }

DT_FUNCTION float low_bf16(unsigned pair) { return __uint_as_float(pair << 16); }
DT_FUNCTION float high_bf16(unsigned pair) { return __uint_as_float(pair & 0xffff0000U); }
DT_FUNCTION float from_bf16(unsigned short bits) { return low_bf16(bits); }

DT_FUNCTION unsigned pack_bf16(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

DT_FUNCTION unsigned short to_bf16(float value) { return pack_bf16(value, 0); }

DT_FUNCTION float from_e4m3(unsigned char bits) {
  if ((bits & 0x7f) == 0x7f) return float_from_bits(0x7fc00000);
  return from_f16((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
}

#if __CUDA_ARCH__ >= 890
DT_FUNCTION unsigned pack_e4m3(float low, float high) {
  unsigned short pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}

DT_FUNCTION unsigned char to_e4m3(float value) { return pack_e4m3(value, 0); }
#else
DT_FUNCTION unsigned char to_e4m3(float value) {
  if (value != value) return 0x7f;
  const float size = fminf(fabsf(value), 448);
  const unsigned bits = __float_as_uint(size) - (120U << 23);
  const unsigned code =
      size < 0x1p-6F ? __float2uint_rn(size * 512) : (bits + 0x7ffff + (bits >> 20 & 1)) >> 20;
  return code | (__float_as_uint(value) >> 24 & 0x80);
}

DT_FUNCTION unsigned pack_e4m3(float low, float high) { return to_e4m3(low) | to_e4m3(high) << 8; }
#endif

// Converting a byte takes a slow unit. But a code that is added to the bits of 1.5 * 2^23 makes
// that float so much larger, and dp4a picks it from its word and adds it at once. To round, the
// assembler makes one instruction of each pair's three.
#define DT_CODES(name, type, suffix)                                                          \
  DT_FUNCTION float from_##name(unsigned word, int lane) {                                    \
    asm("dp4a." suffix "32." suffix "32 %0, %0, %1, 0x4b400000;"                              \
        : "+r"(word)                                                                          \
        : "r"(1 << 8 * lane));                                                                \
    return __uint_as_float(word) - 0x1.8p23F;                                                 \
  }                                                                                           \
  DT_FUNCTION unsigned pack_##name(float low, float high, unsigned above) {                   \
    asm("{.reg .s32 a, b; cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2; cvt.pack.sat." suffix \
        "8.s32.b32 %0, b, a, %0;}"                                                            \
        : "+r"(above)                                                                         \
        : "f"(low), "f"(high));                                                               \
    return above;                                                                             \
  }                                                                                           \
  DT_FUNCTION unsigned pack_##name(float a, float b, float c, float d) {                      \
    return pack_##name(a, b, pack_##name(c, d, 0));                                           \
  }                                                                                           \
  DT_FUNCTION type to_##name(float x) { return pack_##name(x, x, 0); }                        \
  DT_FUNCTION float rounded_to_##name(float x) { return from_##name(pack_##name(x, x, 0), 0); }
DT_CODES(uint8, unsigned char, "u")
DT_CODES(int8, signed char, "s")

DT_FUNCTION float real_min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

DT_FUNCTION float real_max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

DT_FUNCTION double real_min(double a, double b) { return a < b || a != a ? a : b; }
DT_FUNCTION double real_max(double a, double b) { return a > b || a != a ? a : b; }
DT_FUNCTION float sigmoidf(float x) { return 1 / (1 + expf(-x)); }
DT_FUNCTION double sigmoid(double x) { return 1 / (1 + exp(-x)); }

// "fast" functions are within about 1e-6 of the true value, far below fp16's rounding.
DT_FUNCTION float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DT_FUNCTION float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DT_FUNCTION float fast_sqrt(float x) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DT_FUNCTION float fast_exp(float x) { return fast_exp2(x * 1.44269504F); }
DT_FUNCTION float fast_sigmoid(float x) { return fast_reciprocal(1 + fast_exp2(x * -1.44269504F)); }
DT_FUNCTION float fast_tanh(float x) {
  return 1 - 2 * fast_reciprocal(1 + fast_exp2(x * 2.88539008F));
}

// A minimax fit of log2(erfc(x)); it falls without bound, so large x needs no clamp.
DT_FUNCTION float fast_erf(float x) {
  const float a = fabsf(x);
  const float high = (-0.0029441574F * a + 0.029590041F) * a - 0.14866563F;
  return copysignf(1 - fast_exp2(((high * a - 0.91850937F) * a - 1.6278890F) * a), x);
}

// "rough" functions are within about 1e-3, as large as fp16's rounding.
DT_FUNCTION float rough_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

DT_FUNCTION float rough_sigmoid(float x) { return 0.5F * rough_tanh(0.5F * x) + 0.5F; }
DT_FUNCTION float rough_erf(float x) { return rough_tanh(x * (1.1296758F + 0.099792719F * x * x)); }

// Combines `value` over the kCount threads that lie kStride apart in a block, and gives each the
// result. All three sizes are powers of two. Each kUse has shared memory of its own, so one
// barrier is enough.
template <int kUse, int kStride, int kCount, int kThreads, class T, class Combine>
DT_FUNCTION T across_threads(T value, Combine combine) {
  constexpr int kSpan = kStride * kCount;
  const auto within_warp = [&](int span) {
#pragma unroll
    for (int offset = kStride; offset < span && offset < 32; offset *= 2) {
      value = combine(value, (T)__shfl_xor_sync(~0U, +value, offset));
    }
  };
  within_warp(kSpan);
  if constexpr (kSpan > 32) {
    constexpr int kPerWarp = kStride < 32 ? 32 / kStride : 1;
    constexpr int kPartials = kCount / kPerWarp;
    __shared__ T partials[kThreads / kPerWarp];
    const int member = threadIdx.x / kStride % kCount;
    T* own = partials + threadIdx.x / kSpan * (kSpan / kPerWarp) + threadIdx.x % kStride;
    if (member % kPerWarp == 0) own[member / kPerWarp * kStride] = value;
    __syncthreads();
    constexpr int kReaders = kPartials < kPerWarp ? kPartials : kPerWarp;
    value = own[member % kReaders * kStride];
#pragma unroll
    for (int next = kReaders; next < kPartials; next += kReaders) {
      value = combine(value, own[(next + member % kReaders) * kStride]);
    }
    within_warp(kStride * kReaders);
  }
  return value;
}
