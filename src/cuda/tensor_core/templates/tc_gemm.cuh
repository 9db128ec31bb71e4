// GEMM and implicit-GEMM convolution for Hopper. One thread copies operands into a ring of stages,
// and kGroups warpgroups multiply them. The groups share each tile's rows or, with kAlternate, take
// whole tiles in turn, so that one's epilogue runs beside another's products.
//
// The packed weights have their columns shuffled in bands of 32, such that a thread ends up with
// a run of eight consecutive columns. The epilogue then works straight from registers.
namespace tc {

template <class C, class Epilogue>
struct GemmConsumer {
  using Pipeline = GemmPipeline<C>;
  using Column = typename Epilogue::Column;
  using Fetched = typename Epilogue::Fetched;
  static constexpr int kGroupRows = C::kAlternate ? C::kTileRows : C::kTileRows / C::kGroups;
  static constexpr int kSlabs = kGroupRows / 64;
  static constexpr int kThreadRows = kSlabs * 2;
  static constexpr int kBands = C::kTileColumns / 32;
  static constexpr int kRowReach = Pipeline::kTilesDown * C::kTileRows * C::kClusterRows;
  static constexpr int kRuns = ceil_div(C::kColumns, 8);
  static constexpr int kRunReach = Pipeline::kTilesAcross * C::kClusterColumns * kBands * 4;
  static constexpr int kSumCount = C::kTileColumns / (C::kHalfSums ? 4 : 2);
  using Sums = typename C::Sum[kSlabs][kSumCount];

  // A row of the result, and whether the tile's row really is that one.
  struct Row {
    int index;
    bool is_real;
  };

  const Pipeline& pipeline;
  const Epilogue& epilogue;
  int warp;
  int group = C::kGroups == 1 ? 0 : warp / 4;
  int lane = threadIdx.x % 32;
  int group_row = C::kAlternate ? 0 : group * kGroupRows;
  Cursor<C> cursor{static_cast<unsigned>(pipeline.first_step)};

  TC_INLINE void release(int stage) const {
    if constexpr (!Pipeline::kReusesStages) {
    } else if constexpr (Pipeline::kSharers > 1) {
      if (lane < Pipeline::kSharers) arrive_in_block(pipeline.emptied(stage), lane);
    } else {
      if (lane == 0) arrive(pipeline.emptied(stage));
    }
  }

  // From one tap's rows in a copy with a halo to the first tap's, in bytes.
  TC_INLINE static constexpr unsigned tap_offset(unsigned tap) {
    return (tap * C::kDilationX +
            tap / C::kWindowWidth *
                (C::kDilationY * C::kLineRows - C::kWindowWidth * C::kDilationX)) *
           C::kRowBytes;
  }

  TC_INLINE unsigned input_place() const {
    return place_of(pipeline.base) + group_row * (C::kRowBytes / 16) +
           cursor.slot() * (Pipeline::kSlotBytes / 16) + tap_offset(cursor.age * C::kStepTaps) / 16;
  }

  TC_INLINE unsigned weight_place(int step) const {
    return place_of(pipeline.weights(0)) +
           (C::kKeepWeights ? step : cursor.stage) * (Pipeline::kWeightBytes / 16);
  }

  TC_INLINE static void multiply_step(Sums& sums, unsigned input, unsigned weights, bool add) {
    // Descriptors that a later step could use again would be kept, at a greater cost than new ones.
    pin(input);
    pin(weights);
    const auto left = describe_matrix<C::kRowBytes>(input);
    const auto right = describe_matrix<C::kRowBytes>(weights);
#pragma unroll
    for (int i = 0; i < C::kStepTaps * C::kRowBytes; i += 32) {
      const int tap = i / C::kRowBytes, bytes = i % C::kRowBytes;
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        const unsigned offset = slab * 64 * C::kRowBytes + tap_offset(tap) + bytes;
        C::multiply(sums[slab], left + offset / 16,
                    right + (tap * Pipeline::kTapBytes + bytes) / 16, add || i > 0);
      }
    }
  }

  // Few products can be queued, so the next step's places are worked out while this one's run.
  // `meanwhile` runs beside the last ones.
  template <class Work>
  TC_INLINE void multiply(Sums& sums, Work meanwhile) {
    int previous = 0;
    unsigned input = input_place(), weights = weight_place(0);
#pragma unroll C::kUnroll
    for (int step = 0; step < pipeline.steps; ++step) {
      const int stage = cursor.stage;
      wait(pipeline.filled(stage), cursor.parity);
      begin_products();
      multiply_step(sums, input, weights, step > 0);
      commit_products();
      cursor.advance();
      input = input_place();
      weights = weight_place(step + 1);
      if constexpr (Pipeline::kReusesStages) {
        wait_for_products<1>();
        if (step > 0) release(previous);
        previous = stage;
      }
    }
    if (C::kAlternate && lane == 0) arrive(pipeline.turn((group + 1) % C::kGroups));
    reach<C>(kAfterProducts);
    meanwhile();
    wait_for_products<0>();
    release(previous);
#pragma unroll
    for (int i = 0; i < kSlabs * kSumCount; ++i) pin(sums[i / kSumCount][i % kSumCount]);
  }

  // This lane's row number `number`, for the warp at `place` in the group that starts at `top`.
  TC_INLINE Row row_of(int top, int place, int number) const {
    const int row = top + number / 2 * 64 + place * 16 + number % 2 * 8 + lane / 4;
    if constexpr (C::kHalo) {
      const unsigned line = static_cast<unsigned>(row) / C::kLineRows,
                     x = row - line * C::kLineRows;
      const unsigned image = line / C::kImageLines, y = line - image * C::kImageLines;
      const bool is_real = x < C::kOutputWidth && y < C::kOutputHeight && row < C::kRows;
      const int index = (image * C::kOutputHeight + y) * C::kOutputWidth + x;
      return {is_real ? index : 0, is_real};
    } else {
      return {clamped<C::kRows, kRowReach>(row), is_inside<C::kRows, kRowReach>(row)};
    }
  }

  TC_INLINE static int safe(int run) { return clamped<kRuns, kRunReach>(run); }

  TC_INLINE void finish(Row row, int run, float (&values)[8], const Column& column,
                        const Fetched& fetched) const {
    epilogue.finish(row.index, safe(run), values, column, fetched,
                    row.is_real && is_inside<kRuns, kRunReach>(run));
  }

  // A warp's lanes fetch one run's constants each, and pass them round in shared memory.
  TC_INLINE Column* columns() const {
    return pipeline.template spare<Column>() + warp * kBands * 4;
  }
  TC_INLINE void fetch_column(int tile, Column& column) const {
    epilogue.fetch_column(safe(pipeline.first_column(tile) / 8 + least(lane, kBands * 4 - 1)),
                          column);
  }
  TC_INLINE void share_column(const Column& column) const {
    if constexpr (Epilogue::kHasColumn) {
      __syncwarp();
      if (lane < kBands * 4) columns()[lane] = column;
      __syncwarp();
    }
  }

  static constexpr bool kColumnsChange =
      Pipeline::kPersistent && !C::kKeepWeights && Pipeline::kTilesAcross > 1;

  TC_INLINE void run_tile(int tile, unsigned round) {
    const int first_run = pipeline.first_column(tile) / 8 + lane % 4;
    Row rows[kThreadRows];
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i) {
      rows[i] = row_of(pipeline.first_row(tile) + group_row, warp % 4, i);
    }
    Fetched fetched[kBands][kThreadRows];
    const auto fetch_band = [&](int band) {
#pragma unroll
      for (int i = 0; i < kThreadRows; ++i) {
        epilogue.fetch(rows[i].index, safe(first_run + band * 4), fetched[band][i]);
      }
    };
    Column column;
    if constexpr (kColumnsChange) fetch_column(tile, column);
#pragma unroll
    for (int band = 0; band < C::kFetchAhead; ++band) fetch_band(band);
    Fetched of_rows[kThreadRows];
    const auto fetch_rows = [&](bool is_time) {
#pragma unroll
      for (int i = 0; i < kThreadRows * is_time; ++i) epilogue.fetch_row(rows[i].index, of_rows[i]);
    };
    // That waits for memory, which is free unless the next products could start already.
    constexpr bool kIsReadyAtOnce = Pipeline::kPersistent && !C::kAlternate;
    fetch_rows(!kIsReadyAtOnce);
    if constexpr (C::kAlternate) wait(pipeline.turn(group), (round & 1) ^ (group == 0));
    Sums sums;
    multiply(sums, [&] { fetch_rows(kIsReadyAtOnce); });
    if constexpr (kColumnsChange) share_column(column);
    // Each band that is done frees registers to fetch two more.
    int next = C::kFetchAhead;
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      if (next == band) fetch_band(next++);
      if constexpr (Epilogue::kHasColumn) column = columns()[band * 4 + lane % 4];
#pragma unroll
      for (int i = 0; i < kThreadRows; ++i) {
        float values[8];
        gather_run(sums[i / 2], band, i % 2, values);
        Epilogue::take_row(of_rows[i], fetched[band][i]);
        finish(rows[i], first_run + band * 4, values, column, fetched[band][i]);
      }
      if (next < kBands) fetch_band(next++);
      if (next < kBands && C::kFetchTwo) fetch_band(next++);
    }
  }

  // Each block sends every patch of its partial sums to the patch's owner, which finishes it.
  TC_INLINE void run_split_tile(int tile) {
    constexpr int kWarps = Pipeline::kTileWarps;
    constexpr int kRounds = ceil_div(ceil_div(Pipeline::kPatches, C::kSplit), kWarps);
    Row rows[kRounds];
    int runs[kRounds];
    Column constants[kRounds];
    Fetched fetched[kRounds];
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const unsigned patch =
          least((round * kWarps + warp) * C::kSplit + pipeline.rank, Pipeline::kPatches - 1);
      const unsigned sender = patch % kWarps, number = patch / kWarps;
      rows[round] = row_of(pipeline.first_row(tile) + sender / 4 * kGroupRows, sender % 4,
                           number % kThreadRows);
      runs[round] = pipeline.first_column(tile) / 8 + number / kThreadRows * 4 + lane % 4;
      epilogue.fetch_column(safe(runs[round]), constants[round]);
    }
    wait_for_inputs();
    reach<C>(kAfterWait);
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      epilogue.fetch(rows[round].index, safe(runs[round]), fetched[round]);
      epilogue.fetch_row(rows[round].index, fetched[round]);
    }
    Sums sums;
    multiply(sums, [] {});
    const Piece* inbox = pipeline.template spare<Piece>();
#pragma unroll
    for (int number = 0; number < kBands * kThreadRows; ++number) {
      const unsigned patch = number * kWarps + warp, owner = patch % C::kSplit;
      const unsigned to =
          in_block(shared_address(inbox[(patch - owner + pipeline.rank) * 2] + lane), owner);
      const unsigned barrier = in_block(pipeline.patches_arrived(), owner);
      float values[8];
      gather_run(sums[number % kThreadRows / 2], number / kThreadRows, number % 2, values);
      send(to, values, barrier);
      send(to + sizeof(Piece), values + 4, barrier);
    }
    wait<true>(pipeline.patches_arrived(), 0);
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int slot = round * kWarps + warp;
      if (Pipeline::kPatches % (C::kSplit * kWarps) != 0 && slot >= pipeline.own_patches()) break;
      float values[8];
      add_pieces<C::kSplit, 2, C::kIntegers>(inbox + slot * C::kSplit * 2, lane, values);
      add_pieces<C::kSplit, 2, C::kIntegers>(inbox + slot * C::kSplit * 2 + 1, lane, values + 4);
      finish(rows[round], runs[round], values, constants[round], fetched[round]);
    }
  }

  TC_INLINE void run_tiles() {
    if constexpr (!kColumnsChange) {
      Column column;
      fetch_column(pipeline.first_tile, column);
      share_column(column);
    }
    wait_for_inputs();
    reach<C>(kAfterWait);
    if constexpr (Pipeline::kPersistent) {
      constexpr int kTurns = C::kAlternate ? C::kGroups : 1;
      const int place = C::kAlternate ? group : 0;
      cursor.skip_tiles(place);
      unsigned round = 0;
#pragma unroll 1
      for (int tile = pipeline.first_tile + place * Pipeline::kClusters; tile < pipeline.tiles();
           tile += kTurns * Pipeline::kClusters) {
        run_tile(tile, round++);
        if constexpr (C::kAlternate) cursor.skip_tiles(kTurns - 1);
      }
    } else {
      run_tile(pipeline.first_tile, 0);
    }
  }
};

template <class C, class Epilogue>
TC_INLINE void gemm(const TensorMap& input, const void* weights, const Epilogue& epilogue) {
  extern __shared__ __align__(1024) unsigned char gemm_memory[];
  reach<C>(kAtOnce);
  const GemmPipeline<C> pipeline{gemm_memory, epilogue.rows_in_use()};
  if (C::kRowsVary && pipeline.first_tile >= pipeline.tiles()) return;
  pipeline.init_barriers();
  const int warp = warp_index();
  if (warp >= 4 * C::kGroups) {
    if constexpr (C::kConsumerRegisters > 0) shrink_registers<C::kProducerRegisters>();
    if (warp == 4 * C::kGroups && elect_one()) {
      GemmProducer<C>{pipeline, input, static_cast<const char*>(weights)}.run();
    }
    __syncwarp();
  } else {
    if constexpr (C::kConsumerRegisters > 0) grow_registers<C::kConsumerRegisters>();
    GemmConsumer<C, Epilogue> consumer{pipeline, epilogue, warp};
    if constexpr (C::kSplit > 1) {
      consumer.run_split_tile(pipeline.first_tile);
    } else {
      consumer.run_tiles();
    }
  }
  // No block leaves while a copy that it started is still landing in another.
  if constexpr (GemmPipeline<C>::kSharers > 1 && !GemmPipeline<C>::kReusesStages) sync_cluster();
}

}  // namespace tc
