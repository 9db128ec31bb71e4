// Two back-to-back GEMMs with a pointwise function between them, for sm_80 and later. As flash
// attention walks keys, it walks the hidden columns in chunks: a warp keeps its rows of the input
// and of the result in registers, and a chunk's activations go from the accumulators of the first
// product straight into the A fragments of the second.
//
// With wgmma a chunk's activation runs beside the second product of the chunk before. Blocks are
// persistent. Where rows are few, kTeams teams of warps share out the chunks of one tile instead.
namespace tc {

template <class C, class Input, class Hidden, class Epilogue>
struct Mlp {
  static constexpr int kSlabs = C::kSlabs, kLines = 2 * kSlabs;
  static constexpr int kChunkBands = C::kChunk / 32;
  static constexpr int kTeamWarps = C::kWarps / C::kTeams;
  static constexpr int kTileRows = kTeamWarps * kSlabs * 16;
  static constexpr int kTiles = ceil_div(C::kRows, kTileRows);
  static constexpr int kHiddenRuns = C::kChunks * C::kChunk / 8;
  using Finish = WarpFinish<C, kSlabs, C::kColumnReach / 32, Epilogue>;
  using Sums = typename Finish::Sums;
  using Activations = float[kSlabs][C::kChunk / 2];
  using Packed = Fragments[kChunkBands][kSlabs];

  const Input& input;
  const Hidden& hidden;
  const MlpWeights<C>& weights;
  const typename Hidden::Column* hidden_columns;
  Finish& finish;
  int warp;
  int top = (blockIdx.x * kTeamWarps + warp % kTeamWarps) * kSlabs * 16;
  int place = threadIdx.x % 4;

  typename Input::Fetched fetched[C::kSlices][kLines];
  typename Hidden::Fetched of_rows[kLines];
  typename Hidden::Fetched of_chunk[kChunkBands * kLines];
  Fragments inputs[C::kSlices][kSlabs];

  TC_INLINE static int safe_row(int first, int line) {
    return least(first + line * 8 + threadIdx.x % 32 / 4, C::kRows - 1);
  }

  TC_INLINE void fetch_inputs(int first) {
#pragma unroll
    for (int i = 0; i < C::kSlices * kLines; ++i) {
      input.fetch(safe_row(first, i / C::kSlices), i % C::kSlices * 4 + place,
                  fetched[i % C::kSlices][i / C::kSlices]);
    }
  }

  TC_INLINE void take_inputs() {
#pragma unroll
    for (int line = 0; line < kLines; ++line) hidden.fetch_row(safe_row(top, line), of_rows[line]);
#pragma unroll
    for (int slice = 0; slice < C::kSlices; ++slice) {
      typename Input::Column column;
      input.fetch_column(slice * 4 + place, column);
#pragma unroll
      for (int line = 0; line < kLines; ++line) {
        unsigned words[4];
        input.finish(safe_row(top, line), slice * 4 + place, words, column, fetched[slice][line]);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          unsigned& word = inputs[slice][line / 2][i / 2][i % 2 * 2 + line % 2];
          word = words[i];
          if constexpr (C::kWgmma) pin(word);
        }
      }
    }
  }

  // Before the last product: what the epilogue and the next tile need.
  TC_INLINE void fetch_ahead() {
    finish.fetch([&](int row) { return top + row < C::kRows ? top + row : -1; });
    if constexpr (C::kBlocks < kTiles) fetch_inputs(top + C::kBlocks * kTileRows);
  }

  TC_INLINE int hidden_run(int chunk, int band) const {
    return (chunk * kChunkBands + band) * 4 + place;
  }

  // What a chunk's activation loads, such as a residual, is fetched during the chunk before.
  TC_INLINE void fetch_hidden(int first, int chunk) {
#pragma unroll
    for (int i = 0; i < kChunkBands * kLines; ++i)
      hidden.fetch(safe_row(first, i % kLines), hidden_run(chunk, i / kLines), of_chunk[i]);
  }

  TC_INLINE void activate(int chunk, Activations& sums) {
#pragma unroll
    for (int i = 0; i < kChunkBands * kLines; ++i) {
      const int band = i / kLines, line = i % kLines, run = hidden_run(chunk, band);
      Hidden::take_row(of_rows[line], of_chunk[i]);
      float values[8];
      gather_run(sums[line / 2], band, line % 2, values);
      hidden.finish(safe_row(top, line), run, values, hidden_columns[run], of_chunk[i],
                    top + line * 8 + threadIdx.x % 32 / 4 < C::kRows);
#pragma unroll
      for (int k = 0; k < 8; ++k)
        sums[line / 2][band * 16 + k / 2 * 4 + line % 2 * 2 + k % 2] = values[k];
    }
    const bool is_last = chunk + C::kTeams >= C::kChunks;
    fetch_hidden(is_last ? top + C::kBlocks * kTileRows : top,
                 is_last ? finish.team : chunk + C::kTeams);
  }

  TC_INLINE static void pack(const Activations& values, Packed& packed) {
#pragma unroll
    for (int i = 0; i < kChunkBands * kSlabs * 8; ++i) {
      const int band = i / (kSlabs * 8), slab = i / 8 % kSlabs;
      const float* pair = values[slab] + band * 16 + i % 8 * 2;
      unsigned& word = packed[band][slab][i / 4 % 2][i % 4];
      word = pack_pair<C>(pair[0], pair[1]);
      if constexpr (C::kWgmma) pin(word);
    }
  }

  TC_INLINE void multiply_by_warps(int first_step, Sums& sums) {
#pragma unroll 1
    for (int chunk = finish.team; chunk < C::kChunks; chunk += C::kTeams) {
      const int step = first_step + chunk;
      weights.await(step);
      Activations activations = {};
#pragma unroll
      for (int slice = 0; slice < C::kSlices; ++slice) {
        multiply_slice<C::kBfloat>(activations, inputs[slice],
                                   weights.first(step) + slice * C::kChunk * 64);
      }
      activate(chunk, activations);
      Packed packed;
      pack(activations, packed);
#pragma unroll
      for (int band = 0; band < kChunkBands; ++band) {
        multiply_slice<C::kBfloat>(sums, packed[band],
                                   weights.second(step) + band * C::kColumnReach * 64);
      }
    }
  }

  TC_INLINE void start_first(int step, Activations& activations) const {
    weights.await(step);
    const auto right = describe_matrix<64>(place_of(weights.first(step)));
    begin_products();
#pragma unroll
    for (int i = 0; i < 2 * C::kSlices; ++i) {
      C::multiply_first(activations[0], inputs[i / 2][0][i % 2],
                        right + (i / 2 * C::kChunk * 4 + i % 2 * 2), i > 0);
    }
    commit_products();
  }

  TC_INLINE void start_second(int step, const Packed& packed, Sums& sums) const {
    const auto right = describe_matrix<64>(place_of(weights.second(step)));
    begin_products();
#pragma unroll
    for (int i = 0; i < 2 * kChunkBands; ++i) {
      C::multiply_second(sums[0], packed[i / 2][0][i % 2],
                         right + (i / 2 * C::kColumnReach * 4 + i % 2 * 2), 1);
    }
    commit_products();
  }

  TC_INLINE void multiply_by_warpgroups(int first_step, Sums& sums) {
    Activations activations;
    Packed packed;
    int step = first_step + finish.team;
    start_first(step, activations);
    weights.refill_during(step, warp);
    wait_for_products<0>();
    pin_all(activations[0]);
    activate(finish.team, activations);
    pack(activations, packed);
#pragma unroll 1
    for (int turn = 1; turn < C::kChunks / C::kTeams; ++turn) {
      step += C::kTeams;
      pin_all(sums[0]);
      start_first(step, activations);
      start_second(step - C::kTeams, packed, sums);
      weights.refill_during(step, warp);
      wait_for_products<1>();
      pin_all(activations[0]);
      activate(step - first_step, activations);
      // Otherwise the assembler waits for the second product before the activation.
      pin_all(activations[0]);
      issue_now();
      wait_for_products<0>();
      pin_all(sums[0]);
      weights.release(step - 1);
      pack(activations, packed);
    }
    pin_all(sums[0]);
    start_second(step, packed, sums);
    fetch_ahead();
    wait_for_products<0>();
    pin_all(sums[0]);
    weights.release(step);
  }

  TC_INLINE void run() {
    fetch_inputs(top);
    fetch_hidden(top, finish.team);
#pragma unroll 1
    for (int step = 0; step < weights.steps; step += C::kChunks, top += C::kBlocks * kTileRows) {
      take_inputs();
      Sums sums = {};
      if constexpr (C::kWgmma) {
        multiply_by_warpgroups(step, sums);
      } else if constexpr (C::kTeams > 1) {
        fetch_ahead();
        multiply_by_warps(step, sums);
      } else {
        multiply_by_warps(step, sums);
        fetch_ahead();
      }
      if (step + C::kChunks == weights.steps) reach<C>(kAfterProducts);
      if constexpr (C::kTeams > 1) {
        // The inbox takes the weights' place.
        static_assert(C::kBlocks == kTiles && !MlpWeights<C>::kStreams);
        __syncthreads();
        finish.share(sums);
        __syncthreads();
      }
      finish.finish(sums);
    }
  }
};

template <class C, class Input, class Hidden, class Epilogue>
TC_INLINE void mlp(const Input& input, const void* first, const Hidden& hidden, const void* second,
                   const Epilogue& epilogue) {
  extern __shared__ __align__(1024) unsigned char mlp_memory[];
  using Block = Mlp<C, Input, Hidden, Epilogue>;
  using Finish = typename Block::Finish;
  reach<C>(kAtOnce);
  const int tiles =
      C::kBlocks == Block::kTiles ? 1 : ceil_div(Block::kTiles - blockIdx.x, C::kBlocks);
  const MlpWeights<C> weights{static_cast<const char*>(first), static_cast<const char*>(second),
                              shared_address(mlp_memory), tiles * C::kChunks};
  weights.start();
  auto* hidden_columns = reinterpret_cast<typename Hidden::Column*>(mlp_memory + C::kHiddenAt);
  auto* columns = reinterpret_cast<typename Epilogue::Column*>(mlp_memory + C::kColumnsAt);
  constexpr int kThreads = 32 * C::kWarps, kRuns = Block::kHiddenRuns;
  stage_columns<kRuns, kRuns, kThreads>(hidden, kThreads - 1 - threadIdx.x, 0, hidden_columns);
  stage_columns<C::kColumnReach / 8, Finish::kRuns, kThreads>(epilogue, threadIdx.x, 0, columns);
  weights.join();
  wait_for_inputs();
  reach<C>(kAfterWait);
  const int warp = warp_index();
  Piece* inbox =
      reinterpret_cast<Piece*>(mlp_memory) + warp % Block::kTeamWarps * Finish::kInboxPieces;
  Finish finish{epilogue, columns, inbox, C::kTeams == 1 ? 0 : warp / Block::kTeamWarps, 0};
  Block{input, hidden, weights, hidden_columns, finish, warp}.run();
}

}  // namespace tc
