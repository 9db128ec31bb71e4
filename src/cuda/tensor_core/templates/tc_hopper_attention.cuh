// Attention for Hopper, for sequences whose keys and values all fit shared memory.
//
// A block copies in one head's keys and values. Each of its kGroups warpgroups then takes kTurns
// tiles of 64 queries, and goes through the keys in kSteps steps: as a rule in one. Generated code
// finds its head from the block's number; scores come in runs of two, and results of four.
namespace tc {

template <class C, class Score, class Epilogue>
struct HopperAttention {
  using Column = typename Score::Column;
  static constexpr int kTiles = ceil_div(C::kQueries, 64);
  static constexpr int kHeadBlocks = ceil_div(kTiles, C::kGroups* C::kTurns);
  static constexpr int kKeySlices = ceil_div(C::kKeyChunks, 4);
  static constexpr int kValueSlices = ceil_div(C::kResultRuns, 16);
  static constexpr int kScoreRuns = ceil_div(C::kKeys, 2);
  static constexpr int kTailKeys = C::kKeys - (C::kSteps - 1) * C::kStepKeys;
  static constexpr int kQuerySliceBytes = 64 * 128;
  static constexpr int kSliceBytes = C::kStepKeys * 128;
  static constexpr int kStepBytes = (kKeySlices + kValueSlices) * kSliceBytes;
  static constexpr int kStepsOffset = C::kGroups * kKeySlices * kQuerySliceBytes;
  static constexpr int kColumnsOffset = kStepsOffset + C::kSteps * kStepBytes;

  const TensorMap& query_map;
  const TensorMap& key_map;
  const TensorMap& value_map;
  const Score& score;
  const Epilogue& epilogue;
  unsigned char* memory;
  unsigned base = shared_address(memory);
  int warp = warp_index();
  int group = C::kGroups == 1 ? 0 : warp / 4;
  int lane = threadIdx.x % 32;
  int head = blockIdx.x / kHeadBlocks % C::kHeads;
  int batch = blockIdx.x / kHeadBlocks / C::kHeads;
  int first_tile = blockIdx.x % kHeadBlocks * (C::kGroups * C::kTurns) + group;
  int tiles = ceil_div(epilogue.rows_in_use(), 64);
  int key_count = epilogue.keys_in_use();
  // With fewer keys than there is room for, the last of these may have padding, which Score masks.
  int steps = ceil_div(key_count, C::kStepKeys);

  float results[kValueSlices * 32];
  float peaks[2];
  float totals[2];

  TC_INLINE unsigned queries() const { return base + group * kKeySlices * kQuerySliceBytes; }
  TC_INLINE unsigned keys(int step) const { return base + kStepsOffset + step * kStepBytes; }
  TC_INLINE unsigned values(int step) const { return keys(step) + kKeySlices * kSliceBytes; }
  TC_INLINE Column* columns() const { return reinterpret_cast<Column*>(memory + kColumnsOffset); }
  TC_INLINE unsigned barrier(int number) const { return base + C::kBarrierOffset + number * 8; }
  TC_INLINE unsigned queries_copied() const { return barrier(2 * C::kSteps + group); }

  // A last tile that has warps to spare starts earlier, by another amount in each block, so that
  // its work does not always fall to the same quarter of a multiprocessor.
  TC_INLINE int first_query(int tile) const {
    constexpr int kSpareWarps = kTiles > 1 ? (kTiles * 64 - C::kQueries) / 16 : 0;
    return tile * 64 - (tile == kTiles - 1 ? blockIdx.x / kHeadBlocks % (kSpareWarps + 1) * 16 : 0);
  }

  template <int kSlices, int kBytes>
  TC_INLINE void copy_rows(const TensorMap& map, unsigned to, int row, int from_head,
                           unsigned copied) const {
    arrive_expecting(copied, kSlices * kBytes);
    copy_slices<kSlices, kBytes>(map, {to, copied}, row, from_head, batch);
  }

  TC_INLINE void copy_queries(int tile) const {
    if (tile >= tiles) return;
    copy_rows<kKeySlices, kQuerySliceBytes>(query_map, queries(), first_query(tile),
                                            head / C::kQuerySharers, queries_copied());
  }

  TC_INLINE void copy_keys_and_values() const {
#pragma unroll
    for (int step = 0; step < C::kSteps; ++step) {
      if (step >= steps) break;
      copy_rows<kKeySlices, kSliceBytes>(key_map, keys(step), step * C::kStepKeys,
                                         head / C::kKeySharers, barrier(2 * step));
      copy_rows<kValueSlices, kSliceBytes>(value_map, values(step), step * C::kStepKeys,
                                           head / C::kValueSharers, barrier(2 * step + 1));
    }
  }

  TC_INLINE void clear_padding() const {
    const int last = steps - 1, kept = key_count - last * C::kStepKeys;
    if (kept == C::kStepKeys) return;
    wait(barrier(2 * last + 1), 0);
    clear_rows<kValueSlices, C::kStepKeys>(memory + (values(last) - base), kept, threadIdx.x,
                                           128 * C::kGroups);
    __syncthreads();
  }

  using Fetched = typename Score::Fetched[C::kStepKeys / 8][2];

  TC_INLINE static int safe_query(int query) { return clamped<C::kQueries, kTiles * 64>(query); }

  // This thread's run among keys 8 c to 8 c + 7 of a step that has kKeys.
  template <int kKeys>
  TC_INLINE int run_of(int step, int c) const {
    const int run = step * (C::kStepKeys / 2) + c * 4 + lane % 4;
    return c * 8 + 8 > kKeys ? least(run, kScoreRuns - 1) : run;
  }

  template <int kKeys>
  TC_INLINE void fetch_all(Fetched& fetched, int query, int step) const {
#pragma unroll
    for (int i = 0; i < ceil_div(kKeys, 8) * 2; ++i) {
      score.fetch(safe_query(query + i % 2 * 8), run_of<kKeys>(step, i / 2), fetched[i / 2][i % 2]);
    }
    issue_now();
  }

  // The scores of a thread's two rows, of which kKeys are real, in the instruction's order.
  template <int kKeys>
  TC_INLINE void apply_score(float* scores, Fetched& fetched, int query, int step) const {
#pragma unroll
    for (int c = 0; c < ceil_div(kKeys, 8); ++c) {
      const int key = c * 8 + lane % 4 * 2, run = run_of<kKeys>(step, c);
      Column column;
      if constexpr (Score::kHasColumn) column = columns()[run];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = safe_query(query + half * 8);
        float* pair = scores + c * 4 + half * 2;
        if constexpr (!C::kFetchEarly) score.fetch(row, run, fetched[c][half]);
        score.finish(row, run, pair, column, fetched[c][half]);
        if (c * 8 + 8 > kKeys && key >= kKeys) pair[0] = minus_infinity();
        if (c * 8 + 8 > kKeys && key + 1 >= kKeys) pair[1] = minus_infinity();
      }
    }
  }

  // Turns kCount scores into weights, and rescales what earlier steps gave.
  template <int kCount>
  TC_INLINE void weigh(float* scores, unsigned* weights) {
    constexpr float kLog2e = 1.44269504f;
    float bases[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float peak[2] = {peaks[half], minus_infinity()};
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i) {
        peak[i % 2] = fmaxf(peak[i % 2], scores[i / 2 * 4 + half * 2 + i % 2]);
      }
      const float new_peak = row_peak(fmaxf(peak[0], peak[1]));
      bases[half] = usable_peak(new_peak);
      if constexpr (C::kSteps > 1) {
        const float decay = fast_exp(peaks[half] - bases[half]);
        totals[half] *= decay;
#pragma unroll
        for (int i = 0; i < kValueSlices * 16; ++i) {
          results[i / 2 * 4 + half * 2 + i % 2] *= decay;
        }
      }
      peaks[half] = new_peak;
    }
    // Scaling before the subtraction saves an instruction, but loses a fully masked row.
    if (__any_sync(~0u, fmaxf(fabsf(bases[0]), fabsf(bases[1])) > 1024)) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) scores[i] -= bases[i / 2 % 2];
      bases[0] = bases[1] = 0;
    }
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      const float offset = bases[i % 2] * -kLog2e;
      const float low = fast_exp2(fmaf(scores[2 * i], kLog2e, offset));
      const float high = fast_exp2(fmaf(scores[2 * i + 1], kLog2e, offset));
      totals[i % 2] += low + high;
      weights[i] = pack_pair<C>(low, high);
    }
  }

  template <int kKeys>
  TC_INLINE void take_step(int turn, int step, int query, bool is_real, int next_tile) {
    float scores[C::kStepKeys / 2];
    Fetched fetched;
    if constexpr (C::kFetchEarly) fetch_all<kKeys>(fetched, query, step);
    if (step == 0) wait(queries_copied(), turn % 2);
    wait(barrier(2 * step), 0);
    begin_products();
#pragma unroll
    for (int d = 0; d < C::kKeyChunks; ++d) {
      const unsigned left = place_of(queries()) + d / 4 * kQuerySliceBytes / 16 + d % 4 * 2;
      const unsigned right = place_of(keys(step)) + d / 4 * kSliceBytes / 16 + d % 4 * 2;
      C::multiply_keys(scores, describe_matrix<128>(left), describe_matrix<128>(right), d > 0);
    }
    commit_products();
    wait_for_products<0>();
    pin_all(scores);
    if (C::kTurns > 1 && next_tile < tiles) {
      sync_group(group);
      if (warp % 4 == 0 && elect_one()) copy_queries(next_tile);
    }

    unsigned weights[ceil_div(kKeys, 16) * 4];
    // With more keys the branch would cost too many registers.
    if (is_real || C::kStepKeys > 128) {
      apply_score<kKeys>(scores, fetched, query, step);
      weigh<ceil_div(kKeys, 8) * 4>(scores, weights);
      if constexpr (ceil_div(kKeys, 8) % 2 == 1) {
        weights[ceil_div(kKeys, 8) * 2] = weights[ceil_div(kKeys, 8) * 2 + 1] = 0;
      }
    } else {
      // Anything will do, but zeros would be set early and take registers from the scores.
#pragma unroll
      for (int i = 0; i < ceil_div(kKeys, 16) * 4; ++i) weights[i] = __float_as_uint(scores[2 * i]);
    }
    wait(barrier(2 * step + 1), 0);
    pin_all(weights);
    begin_products();
#pragma unroll
    for (int i = 0; i < ceil_div(kKeys, 16) * kValueSlices; ++i) {
      const int c = i / kValueSlices, slice = i % kValueSlices;
      const unsigned right = place_of(values(step)) + slice * kSliceBytes / 16 + c * 128;
      C::multiply_values(results + slice * 32, weights + c * 4, describe_matrix<128>(right),
                         c > 0 || step > 0);
    }
    commit_products();
    wait_for_products<0>();
    pin_all(results);
  }

  TC_INLINE void take_tile(int tile, int turn) {
    const int top = first_query(tile) + warp % 4 * 16;
    const bool is_real = C::kQueries % 64 == 0 || (top >= tile * 64 && top < C::kQueries);
    peaks[0] = peaks[1] = minus_infinity();
    totals[0] = totals[1] = 0;
    const int next_tile = turn + 1 < C::kTurns ? tile + C::kGroups : kTiles;
#pragma unroll 1
    for (int step = 0; step < least(steps, C::kSteps - 1); ++step) {
      take_step<C::kStepKeys>(turn, step, top + lane / 4, is_real,
                              C::kKeysVary && step + 1 == steps ? next_tile : kTiles);
    }
    if (C::kSteps == 1 || steps == C::kSteps)
      take_step<kTailKeys>(turn, C::kSteps - 1, top + lane / 4, is_real, next_tile);
    if (turn + 1 == C::kTurns) reach<C>(kAfterProducts);
    if (is_real) write_rows<C, kTiles * 64>(epilogue, results, totals, top + lane / 4);
  }

  TC_INLINE void run() {
    if (C::kQueriesVary && blockIdx.x > 0 &&
        (first_tile - group >= tiles || !epilogue.is_head_in_use()))
      return;
    reach<C>(kAtOnce);
    if (threadIdx.x < 2 * C::kSteps + C::kGroups) init_barrier(barrier(threadIdx.x), 1);
    if (warp == 1 && elect_one()) {
      prefetch_map(query_map);
      prefetch_map(key_map);
      prefetch_map(value_map);
    }
    publish_barriers();
    __syncthreads();
    wait_for_inputs();
    reach<C>(kAfterWait);
    if (warp % 4 == 0 && elect_one()) copy_queries(first_tile);
    if (warp == 1 && elect_one()) copy_keys_and_values();
    if constexpr (Score::kHasColumn) {
      for (int run = threadIdx.x; run < kScoreRuns; run += 128 * C::kGroups) {
        Column column;
        score.fetch_column(run, column);
        columns()[run] = column;
      }
      __syncthreads();
    }
    if constexpr (C::kKeysVary) clear_padding();
#pragma unroll 1
    for (int turn = 0; turn < C::kTurns; ++turn) {
      const int tile = first_tile + turn * C::kGroups;
      if (C::kQueriesVary ? tile < tiles
                          : is_inside<kTiles, kHeadBlocks * C::kGroups * C::kTurns>(tile))
        take_tile(tile, turn);
    }
  }
};

template <class C, class Score, class Epilogue>
TC_INLINE void hopper_attention(const TensorMap& queries, const TensorMap& keys,
                                const TensorMap& values, const Score& score,
                                const Epilogue& epilogue) {
  extern __shared__ __align__(1024) unsigned char attention_memory[];
  HopperAttention<C, Score, Epilogue>{queries, keys, values, score, epilogue, attention_memory}
      .run();
}

}  // namespace tc
