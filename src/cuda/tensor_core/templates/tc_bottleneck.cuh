// Two small products of one row, whose input may be a sum over pixels: a squeeze-excite gate.
//
// A cluster of kBlocks has a row. Each warp sums a chunk of the channels over a slice of the
// pixels. The first product is linear, so the warp multiplies its own sums, and only the few hidden
// columns are added up across warps and blocks. The warps then share out the second product's
// bands. Weights are packed as tc_direct_gemm.cuh has them, and loaded before the input is ready.
namespace tc {

template <class C, class Input, class Hidden, class Epilogue>
struct Bottleneck {
  static constexpr int kTeam = C::kBlocks * C::kWarps;
  static constexpr int kOwnChunks = ceil_div(C::kChunks, kTeam);
  static constexpr int kBands = ceil_div(C::kColumns, 32);
  static constexpr int kOwnBands = ceil_div(kBands, kTeam);
  static constexpr int kRuns = ceil_div(C::kColumns, 4);
  static constexpr int kHiddenRuns = C::kHiddenBands * 8;
  static constexpr int kSteps = C::kRounds * C::kBatch;
  using Fragments = unsigned[C::kHiddenBands][4][4];

  struct Shared {
    float4 of_warps[C::kWarps][kHiddenRuns];
    float4 of_blocks[C::kBlocks][kHiddenRuns];
    uint2 hidden[kHiddenRuns];
    unsigned long long barrier;
  };

  const Input& input;
  const char* packed_first;
  const Hidden& hidden;
  const char* packed_second;
  const Epilogue& epilogue;
  Shared& shared;
  int lane = threadIdx.x % 32;
  int warp = warp_index();
  int row = blockIdx.x / C::kBlocks;
  int rank = blockIdx.x % C::kBlocks;
  // Where only some warps have work, it is spread over all the blocks.
  int member = warp * C::kBlocks + rank;
  int hidden_run = least(threadIdx.x, kHiddenRuns - 1);
  Fragments first[kOwnChunks];
  Fragments second[kOwnBands];
  typename Hidden::Column hidden_column;
  typename Epilogue::Column columns[kOwnBands];

  TC_INLINE int chunk_of(int i) const { return (i * kTeam + member) % C::kChunks; }
  TC_INLINE int slice_of(int i) const { return (i * kTeam + member) / C::kChunks; }
  TC_INLINE int band_of(int i) const { return i * kTeam + member; }
  TC_INLINE int run_of(int i) const { return band_of(i) * 8 + lane / 4; }

  // The weights of one chunk by one band are a block of 2,048 bytes.
  TC_INLINE void load_weights(Fragments& to, const char* from, int block, int stride) const {
#pragma unroll
    for (int i = 0; i < C::kHiddenBands * 4; ++i)
      load_constant(to[i / 4][i % 4],
                    from + (block + i / 4 * stride) * 2048 + i % 4 * 512 + lane * 16);
  }

  TC_INLINE void load_second() {
#pragma unroll
    for (int i = 0; i < kOwnBands; ++i) {
      if (band_of(i) < kBands)
        load_weights(second[i], packed_second, band_of(i) * C::kHiddenBands, 1);
      epilogue.fetch_column(least(run_of(i), kRuns - 1), columns[i]);
    }
  }

  TC_INLINE static void multiply(float (&sums)[8], const unsigned (&weights)[4][4],
                                 const unsigned (&words)[4]) {
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter)
      multiply_add<C::kBfloat>(sums + quarter % 2 * 4, weights[quarter], words + quarter / 2 * 2);
  }

  // A thread's mean over its pixels, which unlike their sum cannot overflow 16 bits.
  TC_INLINE void pool(int i, unsigned (&words)[4]) const {
    const int run = chunk_of(i) * 4 + lane % 4;
    typename Input::Column column;
    input.fetch_column(run, column);
    float sums[8] = {};
#pragma unroll 1
    for (int round = 0; round < C::kRounds; ++round) {
      const auto pixel_at = [&](int k) {
        return ((round * C::kBatch + k) * C::kSlices + slice_of(i)) * 8 + lane / 4;
      };
      typename Input::Fetched fetched[C::kBatch];
#pragma unroll
      for (int k = 0; k < C::kBatch; ++k)
        input.fetch(least(pixel_at(k), C::kPixels - 1), run, fetched[k]);
      if constexpr (C::kBatch > 1) issue_now();
#pragma unroll
      for (int k = 0; k < C::kBatch; ++k) {
        float values[8];
        input.finish(least(pixel_at(k), C::kPixels - 1), run, values, column, fetched[k]);
#pragma unroll
        for (int n = 0; n < 8; ++n) {
          if (pixel_at(k) < C::kPixels) sums[n] += values[n];
        }
      }
    }
#pragma unroll
    for (int n = 0; n < 4; ++n)
      words[n] = pack_pair<C>(sums[2 * n] * (1.0f / kSteps), sums[2 * n + 1] * (1.0f / kSteps));
  }

  // The instruction's eight rows are eight pixels, so they are added up too.
  TC_INLINE void multiply_first() {
    unsigned words[kOwnChunks][4];
#pragma unroll
    for (int i = 0; i < kOwnChunks; ++i) {
      if (slice_of(i) < C::kSlices) pool(i, words[i]);
    }
#pragma unroll
    for (int band = 0; band < C::kHiddenBands; ++band) {
      float sums[8] = {};
#pragma unroll
      for (int i = 0; i < kOwnChunks; ++i) {
        if (slice_of(i) < C::kSlices) multiply(sums, first[i][band], words[i]);
      }
      float totals[4];
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        totals[n] = sums[2 * n] + sums[2 * n + 1];
        totals[n] += __shfl_xor_sync(~0u, totals[n], 1);
        totals[n] += __shfl_xor_sync(~0u, totals[n], 2);
      }
      if (lane % 4 == 0)
        shared.of_warps[warp][band * 8 + lane / 4] = {totals[0], totals[1], totals[2], totals[3]};
    }
  }

  template <int kCount>
  TC_INLINE static void add_up(const float4 (&parts)[kCount][kHiddenRuns], int run,
                               float (&sums)[4]) {
    sums[0] = sums[1] = sums[2] = sums[3] = 0;
#pragma unroll
    for (int k = 0; k < kCount; ++k) {
      const float4 part = parts[k][run];
      sums[0] += part.x, sums[1] += part.y, sums[2] += part.z, sums[3] += part.w;
    }
  }

  TC_INLINE void send_to_all_blocks() const {
    for (int k = threadIdx.x; k < C::kBlocks * kHiddenRuns; k += 32 * C::kWarps) {
      const int run = k % kHiddenRuns, to = k / kHiddenRuns;
      float sums[4];
      add_up(shared.of_warps, run, sums);
      send(in_block(shared_address(&shared.of_blocks[rank][run]), to), sums,
           in_block(shared_address(&shared.barrier), to));
    }
  }

  TC_INLINE void activate(const typename Hidden::Fetched& fetched) const {
    float values[4];
    if constexpr (C::kBlocks > 1) {
      wait<true>(shared_address(&shared.barrier), 0);
      add_up(shared.of_blocks, hidden_run, values);
    } else {
      add_up(shared.of_warps, hidden_run, values);
    }
#pragma unroll
    for (float& value : values) value *= C::kScale * kSteps;
    hidden.finish(row, hidden_run, values, hidden_column, fetched);
    shared.hidden[hidden_run] = {pack_pair<C>(values[0], values[1]),
                                 pack_pair<C>(values[2], values[3])};
  }

  // All eight rows of the instruction are the one real row.
  TC_INLINE void multiply_second(int i, const typename Epilogue::Fetched& fetched) const {
    float sums[8] = {};
#pragma unroll
    for (int chunk = 0; chunk < C::kHiddenBands; ++chunk) {
      unsigned words[4];
      load_words(words, &shared.hidden[chunk * 8 + lane % 4 * 2], true);
      multiply(sums, second[i][chunk], words);
    }
    float values[] = {sums[0], sums[2], sums[4], sums[6]};
    epilogue.finish(row, least(run_of(i), kRuns - 1), values, columns[i], fetched,
                    lane % 4 == 0 && run_of(i) < kRuns);
  }

  TC_INLINE void run() {
    reach<C>(kAtOnce);
#pragma unroll
    for (int i = 0; i < kOwnChunks; ++i) {
      if (slice_of(i) < C::kSlices) load_weights(first[i], packed_first, chunk_of(i), C::kChunks);
    }
    hidden.fetch_column(hidden_run, hidden_column);
    if constexpr (C::kHoldsBoth) load_second();
    if constexpr (C::kBlocks > 1) {
      if (threadIdx.x == 0) {
        init_barrier(shared_address(&shared.barrier), 1);
        arrive_expecting(shared_address(&shared.barrier), sizeof(shared.of_blocks));
        publish_barriers();
      }
      sync_cluster();
    }
    issue_now();
    wait_for_inputs();
    reach<C>(kAfterWait);
    multiply_first();

    if constexpr (!C::kHoldsBoth) load_second();
    typename Hidden::Fetched hidden_fetched;
    typename Epilogue::Fetched fetched[kOwnBands];
    hidden.fetch(row, hidden_run, hidden_fetched);
#pragma unroll
    for (int i = 0; i < kOwnBands; ++i)
      epilogue.fetch(row, least(run_of(i), kRuns - 1), fetched[i]);
    __syncthreads();
    if constexpr (C::kBlocks > 1) send_to_all_blocks();
    if (threadIdx.x < kHiddenRuns) activate(hidden_fetched);
    __syncthreads();
    reach<C>(kAfterProducts);
#pragma unroll
    for (int i = 0; i < kOwnBands; ++i) {
      if (band_of(i) < kBands) multiply_second(i, fetched[i]);
    }
  }
};

template <class C, class Input, class Hidden, class Epilogue>
TC_INLINE void bottleneck(const Input& input, const void* first, const Hidden& hidden,
                          const void* second, const Epilogue& epilogue) {
  using Kernel = Bottleneck<C, Input, Hidden, Epilogue>;
  __shared__ typename Kernel::Shared shared;
  Kernel{input, static_cast<const char*>(first), hidden, static_cast<const char*>(second), epilogue,
         shared}
      .run();
}

}  // namespace tc
