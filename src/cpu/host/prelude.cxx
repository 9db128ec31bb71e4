// What generated C++ calls. It includes no header, which keeps a compilation short, and the common
// functions are free of branches and calls, so that loops over them vectorise.
#define DT_FUNCTION static inline __attribute__((always_inline))
// Lanes never depend on each other. Left to itself, a compiler unrolls a short loop whole before it
// vectorises, and then often cannot.
#ifdef __clang__
#define DT_LANES _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#define DT_UNROLLED_LANES _Pragma("clang loop vectorize(assume_safety)")
#else
#define DT_LANES _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#define DT_UNROLLED_LANES _Pragma("GCC ivdep") _Pragma("GCC unroll 4")
#endif

#define DT_FROM_LIBM(name) \
  DT_FUNCTION double name(double x) { return __builtin_##name(x); } \
  DT_FUNCTION float name##f(float x) { return __builtin_##name##f(x); }
DT_FROM_LIBM(fabs) DT_FROM_LIBM(floor) DT_FROM_LIBM(ceil) DT_FROM_LIBM(rint) DT_FROM_LIBM(sqrt)
DT_FROM_LIBM(expm1) DT_FROM_LIBM(log) DT_FROM_LIBM(log1p) DT_FROM_LIBM(sin) DT_FROM_LIBM(cos)
DT_FROM_LIBM(tan) DT_FROM_LIBM(asin) DT_FROM_LIBM(acos) DT_FROM_LIBM(atan) DT_FROM_LIBM(sinh)
DT_FROM_LIBM(cosh) DT_FROM_LIBM(asinh) DT_FROM_LIBM(acosh) DT_FROM_LIBM(atanh)
DT_FUNCTION double pow(double a, double b) { return __builtin_pow(a, b); }
DT_FUNCTION float powf(float a, float b) { return __builtin_powf(a, b); }
DT_FUNCTION double fmod(double a, double b) { return __builtin_fmod(a, b); }
DT_FUNCTION float fmodf(float a, float b) { return __builtin_fmodf(a, b); }
DT_FUNCTION double exp(double x) { return __builtin_exp(x); }
DT_FUNCTION double erf(double x) { return __builtin_erf(x); }
DT_FUNCTION double tanh(double x) { return __builtin_tanh(x); }
DT_FUNCTION double sigmoid(double x) { return 1 / (1 + exp(-x)); }

DT_FUNCTION float float_from_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
DT_FUNCTION unsigned bits_of(float x) { return __builtin_bit_cast(unsigned, x); }

DT_FUNCTION float multiply_add(float a, float b, float c) {
#if defined(__FMA__) || defined(__aarch64__)
  return __builtin_fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

template <class Real>
DT_FUNCTION Real real_min(Real a, Real b) {
  return (a < b) | (a != a) ? a : b;
}

template <class Real>
DT_FUNCTION Real real_max(Real a, Real b) {
  return (a > b) | (a != a) ? a : b;
}

DT_FUNCTION float nearest_within(float x, float low, float high) {
  const float number = x == x ? x : 0;
  const float above = number > low ? number : low;
  return rintf(above < high ? above : high);
}
DT_FUNCTION float rounded_to_uint8(float x) { return nearest_within(x, 0, 255); }
DT_FUNCTION float rounded_to_int8(float x) { return nearest_within(x, -128, 127); }
DT_FUNCTION unsigned char to_uint8(float x) { return (int)rounded_to_uint8(x); }
DT_FUNCTION signed char to_int8(float x) { return (int)rounded_to_int8(x); }

// Coefficients come lowest power first.
DT_FUNCTION float polynomial(float, float last) { return last; }
template <class... Rest>
DT_FUNCTION float polynomial(float x, float first, Rest... rest) {
  return multiply_add(polynomial(x, rest...), x, first);
}

// 2^n e^r, with |r| at most ln(2) / 2.
DT_FUNCTION float expf(float x) {
  const unsigned kept = x < -104.0F ? 0 : ~0U;
  const float bounded = float_from_bits(bits_of(x > 89.0F ? 89.0F : x) & kept);
  const float shifted = multiply_add(bounded, 1.44269504F, 0x1.8p23F);
  const float n = shifted - 0x1.8p23F;
  const float r = multiply_add(n, 2.12194440e-4F, multiply_add(n, -0.693359375F, bounded));
  const float rest =
      polynomial(r, 1.0F, 1.0F, 0.5F, 0.166665166F, 0.0416662691F, 0.00836910515F, 0.00139461247F);
  // Two factors, since 2^n alone may not be a float.
  const unsigned exponents = bits_of(shifted) - bits_of(0x1.8p23F) + 254;
  const unsigned half = exponents >> 1;
  return rest * float_from_bits(half << 23 & kept) * float_from_bits((exponents - half) << 23);
}

DT_FUNCTION float sigmoidf(float x) { return 1 / (1 + expf(-x)); }

// An odd function that tends to 1, given its value for |x| below `limit`.
DT_FUNCTION float saturated(float x, float limit, float value) {
  return (fabsf(x) >= limit) | (fabsf(value) > 1) ? __builtin_copysignf(1, x) : value;
}

// Both are minimax rational fits, within 2e-8 before rounding.
DT_FUNCTION float erff(float x) {
  const float t = x * x;
  const float above = polynomial(t, 1.12837915F, 0.190404744F, 0.052748498F, 0.00376554293F,
                                 0.000284881029F, 2.0501006e-06F);
  const float below = polynomial(t, 1.0F, 0.502074552F, 0.114108401F, 0.0149690697F, 0.00116251743F,
                                 3.80917633e-05F);
  return saturated(x, 3.92F, x * above / below);
}

DT_FUNCTION float tanhf(float x) {
  const float t = x * x;
  const float above =
      polynomial(t, 1.0F, 0.133803834F, 0.00349482461F, 2.05964801e-05F, 1.33371025e-08F);
  const float below =
      polynomial(t, 1.0F, 0.467136988F, 0.0258740795F, 0.000328438467F, 7.76939372e-07F);
  return saturated(x, 9.01F, x * above / below);
}

// The magnitude of a narrow float with kMantissa bits and an exponent bias of kBias.
template <int kMantissa, int kBias>
DT_FUNCTION float decode_magnitude(unsigned bits) {
  const float tiny = (float)(int)bits * float_from_bits((128 - kBias - kMantissa) << 23);
  const float normal = float_from_bits((bits << (23 - kMantissa)) + ((127 - kBias) << 23));
  return bits < 1U << kMantissa ? tiny : normal;
}

template <int kMantissa, int kBias>
DT_FUNCTION unsigned encode_magnitude(float x, unsigned most) {
  constexpr int kDropped = 23 - kMantissa;
  constexpr unsigned kRounder = (128 - kBias + kDropped) << 23;
  const unsigned bits = bits_of(fabsf(x));
  const unsigned tiny = bits_of(fabsf(x) + float_from_bits(kRounder)) - kRounder;
  const unsigned normal =
      (bits - ((127 - kBias) << 23) + (1 << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
  return bits < (128 - kBias) << 23 ? tiny : normal < most ? normal : most;
}

DT_FUNCTION float from_f16(unsigned bits) {
  const unsigned magnitude = bits & 0x7fff;
  const unsigned special = magnitude >= 0x7c00 ? 0x7f800000 : 0;
  return float_from_bits(bits_of(decode_magnitude<10, 15>(magnitude)) | special |
                         (bits & 0x8000) << 16);
}

DT_FUNCTION unsigned short to_f16(float x) {
  const unsigned bits = (bits_of(x) >> 16 & 0x8000) | encode_magnitude<10, 15>(x, 0x7c00);
  return bits | (x != x ? 0x200 : 0);
}

DT_FUNCTION float from_bf16(unsigned bits) { return float_from_bits(bits << 16); }

DT_FUNCTION unsigned short to_bf16(float x) {
  const unsigned bits = x != x ? 0x7fc00000 : bits_of(x);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

DT_FUNCTION float from_e4m3(unsigned bits) {
  const unsigned magnitude = bits & 0x7f;
  const unsigned special = magnitude == 0x7f ? 0x7fc00000 : 0;
  return float_from_bits(bits_of(decode_magnitude<3, 7>(magnitude)) | special | (bits & 0x80) << 24);
}

DT_FUNCTION unsigned char to_e4m3(float x) {
  return x != x ? 0x7f : (bits_of(x) >> 24 & 0x80) | encode_magnitude<3, 7>(x, 0x7e);
}

