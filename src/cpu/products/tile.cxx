// The innermost kernel of a matrix product: kRows rows by kVectors vectors of sums, kept in
// registers for the whole depth. The generator defines what it names with DT_ or k.
typedef float Vector __attribute__((vector_size(4 * kLanes)));
typedef float LooseVector __attribute__((vector_size(4 * kLanes), aligned(4)));
typedef unsigned short Halves __attribute__((vector_size(2 * kLanes), aligned(2)));
typedef unsigned Words __attribute__((vector_size(4 * kLanes)));

// Contraction is off for the file, so the fused instruction is written out.
DT_FUNCTION void add_product(Vector& sum, Vector a, Vector b) {
#if defined(__FMA__)
  Vector result = sum;
  asm("vfmadd231ps %2, %1, %0" : "+v"(result) : "v"(a), "v"(b));
  sum = result;
#elif defined(__aarch64__)
  asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
#else
  sum += a * b;
#endif
}

// With codes, each lane of an operand holds two int16, and each lane of the sums an int32.
DT_FUNCTION void add_pairs(Vector& sum, Vector a, Vector b) {
#if defined(__AVX2__)
  Vector result = sum, products;
  asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(result), "=&v"(products) : "v"(a), "v"(b));
  sum = result;
#else
  typedef int Integers __attribute__((vector_size(4 * kLanes)));
  const Integers x = (Integers)a, y = (Integers)b;
  sum = (Vector)((Integers)sum + (x << 16 >> 16) * (y << 16 >> 16) + (x >> 16) * (y >> 16));
#endif
}

// With VNNI a lane holds four unsigned codes of `a`, and four signed ones of `b`.
DT_FUNCTION void add_quads(Vector& sum, Vector a, Vector b) {
#if defined(__AVX512F__)
  Vector result = sum;
  asm("vpdpbusd %2, %1, %0" : "+v"(result) : "v"(a), "v"(b));
  sum = result;
#endif
}

DT_FUNCTION Vector load_int8(const unsigned short* from) {
  typedef signed char Bytes __attribute__((vector_size(2 * kLanes), aligned(2)));
#if defined(__AVX2__)
  Vector result;
  asm("vpmovsxbw %1, %0" : "=v"(result) : "m"(*(const Bytes*)from));
  return result;
#else
  typedef short Shorts __attribute__((vector_size(4 * kLanes)));
  return (Vector)__builtin_convertvector(*(const Bytes*)from, Shorts);
#endif
}

DT_FUNCTION Vector load_float32(const float* from) { return *(const LooseVector*)from; }

DT_FUNCTION Vector load_bfloat16(const unsigned short* from) {
#if defined(__AVX2__)
  Words words;
  asm("vpmovzxwd %1, %0" : "=v"(words) : "m"(*(const Halves*)from));
#else
  const Words words = __builtin_convertvector(*(const Halves*)from, Words);
#endif
  return (Vector)(words << 16);
}

DT_FUNCTION Vector load_float16(const unsigned short* from) {
  Vector result;
#if defined(__F16C__)
  asm("vcvtph2ps %1, %0" : "=v"(result) : "m"(*(const Halves*)from));
#else
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = from_f16(from[lane]);
#endif
  return result;
}

template <int kRows>
DT_FUNCTION void add_layer(Vector (&sums)[kRows][kVectors], const float* const (&rows)[kRows],
                           long long at, const Weight* weights) {
  Vector columns[kVectors];
#pragma GCC unroll 16
  for (int v = 0; v < kVectors; ++v) columns[v] = DT_LOAD_WEIGHTS(weights + v * kLanes);
#pragma GCC unroll 16
  for (int r = 0; r < kRows; ++r) {
    const Vector element =
        kTogether > 1 ? (Vector)(((const unsigned*)rows[r])[at] + Words{}) : rows[r][at] - Vector{};
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      if (kTogether == 4) add_quads(sums[r][v], element, columns[v]);
      else if (kTogether == 2) add_pairs(sums[r][v], element, columns[v]);
      else add_product(sums[r][v], element, columns[v]);
    }
  }
}

// Meanwhile it fetches from `ahead` on: its share of the weights that come next.
template <int kRows>
static __attribute__((noinline)) void multiply_tile(const float* const* starts, const Weight* weights,
                                                    const char* ahead, float* results) {
  constexpr int kPanel = kVectors * kLanes;
  Vector sums[kRows][kVectors];
  const float* rows[kRows];
#pragma GCC unroll 16
  for (int r = 0; r < kRows; ++r) {
    rows[r] = starts[r];
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) sums[r][v] = Vector{};
  }
#pragma GCC unroll 1
  for (unsigned tap = 0; tap < kTaps; ++tap) {
    long long at = tap_offset(tap);
#pragma GCC unroll 1
    for (const Weight* end = weights + kRun / 4 * 4 * kPanel; weights != end;) {
      if (kAheadStep > 0) __builtin_prefetch(ahead += kAheadStep, 0, 2);
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k) add_layer(sums, rows, at + k * kStride, weights + k * kPanel);
      at += 4 * kStride;
      weights += 4 * kPanel;
    }
#pragma GCC unroll 4
    for (int k = 0; k < kRun % 4; ++k) add_layer(sums, rows, at + k * kStride, weights + k * kPanel);
    weights += kRun % 4 * kPanel;
  }
#pragma GCC unroll 16
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) *(Vector*)(results + r * kBlockColumns + v * kLanes) = sums[r][v];
  }
}

