// Attention for Hopper, at any length, after FlashAttention-3. One warp streams keys and values by
// TMA through a ring of stages, and each of kGroups warpgroups holds 64 queries. A group's softmax
// runs beside its own product with the step before's values, and beside the other groups' products,
// since the groups take turns at the tensor cores.
//
// A table may tell the steps of a tile apart: those that the mask empties are left out, and those
// that it leaves alone never read it. Most others read a bit for each score. Scores come in runs of
// two, and results of four.
namespace tc {

template <class C, class Score, class Epilogue>
struct QueryGroup {
  using Stream = KeyStream<C>;
  static constexpr int kScores = C::kStepKeys / 2;
  static constexpr int kResults = round_up(C::kResultRuns, 4) * 2;
  static constexpr int kReach = round_up(C::kKeys, C::kStepKeys);
  static constexpr int kQueryReach = C::kTiles * C::kGroups * 64;

  const Stream& stream;
  const Score& score;
  const Epilogue& epilogue;
  const BlockTables& tables;
  int warp;
  int group = C::kGroups == 1 ? 0 : warp / 4;
  int lane = threadIdx.x % 32;
  int query = stream.first_query(group) + warp % 4 * 16 + lane / 4;

  float scores[kScores];
  unsigned weights[kScores / 2];
  float results[kResults];
  // What is subtracted from each of the thread's two rows. It follows their peaks, but lazily.
  float bases[2];
  float totals[2];
  float decays[2];
  unsigned bits[2];
  float bests[2];

  TC_INLINE void multiply_keys(int visit) {
    const auto left = describe_matrix<128>(place_of(stream.queries(group)));
    const auto right = describe_matrix<128>(place_of(stream.rows(Stream::kKeys, visit)));
    begin_products();
#pragma unroll
    for (int d = 0; d < C::kKeyChunks; ++d) {
      C::multiply_keys(scores, left + (d / 4 * Stream::kQuerySliceBytes / 16 + d % 4 * 2),
                       right + (d / 4 * Stream::kSliceBytes / 16 + d % 4 * 2), d > 0);
    }
    commit_products();
  }

  TC_INLINE void multiply_values(int visit) {
    const auto right =
        describe_matrix<128>(place_of(stream.rows(Stream::kValues, visit), Stream::kSliceBytes));
    begin_products();
#pragma unroll
    for (int c = 0; c < C::kStepKeys / 16; ++c)
      C::multiply_values(results, weights + c * 4, right + c * 128, 1);
    commit_products();
  }

  TC_INLINE void await(typename Stream::Operand operand, int visit) const {
    wait(stream.filled(operand, visit), Stream::parity(visit));
  }
  TC_INLINE void release(typename Stream::Operand operand, int visit) const {
    if (lane == 0) arrive(stream.emptied(operand, visit));
  }

  TC_INLINE void take_turn() const {
    if constexpr (C::kTakesTurns)
      asm volatile("bar.sync %0, 256;" ::"r"(1 + C::kGroups + group) : "memory");
  }
  TC_INLINE void pass_turn() const {
    if constexpr (C::kTakesTurns)
      asm volatile("bar.arrive %0, 256;" ::"r"(1 + C::kGroups + (group + 1) % C::kGroups)
                   : "memory");
  }

  TC_INLINE void apply_score(int step) {
#pragma unroll
    for (int c = 0; c < C::kStepKeys / 8; ++c) {
      const int key = step * C::kStepKeys + c * 8 + lane % 4 * 2;
      const int run = clamped<ceil_div(C::kKeys, 2), kReach / 2>(key / 2);
      typename Score::Column column;
      score.fetch_column(run, column);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = clamped<C::kQueries, kQueryReach>(query + half * 8);
        float* pair = scores + c * 4 + half * 2;
        typename Score::Fetched fetched;
        score.fetch(row, run, fetched);
        score.finish(row, run, pair, column, fetched);
        if (!is_inside<C::kKeys, kReach>(key)) pair[0] = minus_infinity();
        if (!is_inside<C::kKeys, kReach>(key + 1)) pair[1] = minus_infinity();
      }
    }
  }

  TC_INLINE bool is_binary(int visit) const {
    return C::kHasBits && stream.kind_of(visit) == kBinaryBlock;
  }

  // Before the products, so that the loads land meanwhile.
  TC_INLINE void fetch_bits(int visit) {
    if (!is_binary(visit)) return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const long long row = stream.batch * C::kRowsOfBatch + stream.head * C::kRowsOfHead +
                            clamped<C::kQueries, kQueryReach>(query + half * 8);
      const long long word = (row * (kReach / C::kStepKeys) + stream.step_of(visit)) * 4 + lane % 4;
      bits[half] = *reinterpret_cast<const unsigned*>(tables.bits + word);
      bests[half] = tables.bests[row];
    }
  }

  TC_INLINE void apply_bits() {
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      scores[i] = fmaf(scores[i], C::kPlainScale, bests[i / 2 % 2]);
      // Otherwise each result gets a new register, and they spill.
      pin(scores[i]);
      if ((bits[i / 2 % 2] >> (i / 4 * 2 + i % 2) & 1) == 0) scores[i] = minus_infinity();
    }
  }

  // Turns the scores into weights, still in float32. A plain step's scale joins the exponent's.
  TC_INLINE void weigh(int visit) {
    constexpr float kLog2e = 1.44269504f, kHeadroom = 4;
    float scale = C::kPlainScale;
    if (!stream.is_plain(visit)) {
      is_binary(visit) ? apply_bits() : apply_score(stream.step_of(visit));
      scale = 1;
    }
    float offsets[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float peaks[2] = {scores[half * 2], scores[half * 2 + 1]};
#pragma unroll
      for (int i = 2; i < kScores / 2; ++i)
        peaks[i % 2] = fmaxf(peaks[i % 2], scores[i / 2 * 4 + half * 2 + i % 2]);
      const float peak = __fmul_rn(row_peak(fmaxf(peaks[0], peaks[1])), scale), old = bases[half];
      if (peak > old + kHeadroom) bases[half] = peak;
      offsets[half] = usable_peak(bases[half]);
      decays[half] = fast_exp(old - offsets[half]);
      totals[half] *= decays[half];
    }
    // Scaling before the subtraction saves an instruction, but loses a fully masked row.
    if (__any_sync(~0u, fmaxf(fabsf(offsets[0]), fabsf(offsets[1])) > 1024)) {
#pragma unroll
      for (int i = 0; i < kScores; ++i)
        scores[i] = __fmul_rn(scores[i], scale) - offsets[i / 2 % 2];
      offsets[0] = offsets[1] = 0;
      scale = 1;
    }
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      scores[i] = fast_exp2(fmaf(scores[i], scale * kLog2e, offsets[i / 2 % 2] * -kLog2e));
      totals[i / 2 % 2] += scores[i];
    }
  }

  TC_INLINE void pack() {
#pragma unroll
    for (int i = 0; i < kScores / 2; ++i)
      weights[i] = pack_pair<C>(scores[2 * i], scores[2 * i + 1]);
    pin_all(weights);
  }

  TC_INLINE void rescale() {
    if (!__any_sync(~0u, decays[0] != 1 || decays[1] != 1)) return;
#pragma unroll
    for (int i = 0; i < kResults; ++i) results[i] *= decays[i / 2 % 2];
  }

  // Every group writes the same zeros, so that none waits for another.
  TC_INLINE void clear_padding(int visit) const {
    const int kept = values_in_use(epilogue) - stream.step_of(visit) * C::kStepKeys;
    if (kept >= C::kStepKeys) return;
    clear_rows<Stream::kValueSlices, C::kStepKeys>(
        stream.memory + (stream.rows(Stream::kValues, visit) - stream.base), kept,
        threadIdx.x % 128, 128);
    sync_group(group);
  }

  TC_INLINE void run() {
    bases[0] = bases[1] = minus_infinity();
    totals[0] = totals[1] = 0;
#pragma unroll
    for (float& value : results) value = 0;
    wait(stream.ready(), 0);
    const int last = stream.visits() - 1;
    if (group == C::kGroups - 1 && last > 0) pass_turn();
    fetch_bits(0);
    await(Stream::kKeys, 0);
    multiply_keys(0);
    wait_for_products<0>();
    pin_all(scores);
    release(Stream::kKeys, 0);
    weigh(0);
    pack();
#pragma unroll 1
    for (int visit = 1; visit <= last; ++visit) {
      fetch_bits(visit);
      await(Stream::kKeys, visit);
      pin_all(results);
      take_turn();
      multiply_keys(visit);
      await(Stream::kValues, visit - 1);
      multiply_values(visit - 1);
      if (group < C::kGroups - 1 || visit < last) pass_turn();
      wait_for_products<1>();
      pin_all(scores);
      release(Stream::kKeys, visit);
      weigh(visit);
      // Otherwise the assembler waits for the values' product before it takes the exponentials.
      pin_all(scores);
      issue_now();
      wait_for_products<0>();
      pin_all(results);
      release(Stream::kValues, visit - 1);
      pack();
      rescale();
    }
    await(Stream::kValues, last);
    if constexpr (C::kKeysVary) clear_padding(last);
    pin_all(results);
    multiply_values(last);
    reach<C>(kAfterProducts);
    wait_for_products<0>();
    pin_all(results);
    write_rows<C, kQueryReach>(epilogue, results, totals, query);
  }
};

template <class C, class Score, class Epilogue>
TC_INLINE void long_attention(const TensorMap& queries, const TensorMap& keys,
                              const TensorMap& values, const BlockTables& tables,
                              const Score& score, const Epilogue& epilogue) {
  extern __shared__ __align__(1024) unsigned char attention_memory[];
  using Stream = KeyStream<C>;
  if constexpr (kLoadsKeyCount<Epilogue>) wait_for_inputs();
  const Stream stream{attention_memory, epilogue.keys_in_use()};
  if (C::kQueriesVary &&
      (stream.first_query(0) >= epilogue.rows_in_use() || !epilogue.is_head_in_use())) {
    if (blockIdx.x == 0) wait_for_inputs();
    return;
  }
  reach<C>(kAtOnce);
  const int warp = warp_index();
  if (threadIdx.x < Stream::kBarriers) {
    const int of_ring = threadIdx.x < 2 * C::kStages ? 1 : 4 * C::kGroups;
    init_barrier(stream.barrier(threadIdx.x), threadIdx.x < 4 * C::kStages ? of_ring : 2);
  }
  if (warp == 1 && elect_one()) {
    prefetch_map(queries);
    prefetch_map(keys);
    prefetch_map(values);
  }
  publish_barriers();
  __syncthreads();
  wait_for_inputs();
  reach<C>(kAfterWait);
  if (warp >= 4 * C::kGroups) {
    if constexpr (C::kConsumerRegisters > 0) shrink_registers<32>();
    if (warp == 4 * C::kGroups) stream.produce(queries, keys, values, tables.kinds);
  } else {
    if constexpr (C::kConsumerRegisters > 0) grow_registers<C::kConsumerRegisters>();
    QueryGroup<C, Score, Epilogue>{stream, score, epilogue, tables, warp}.run();
  }
}

}  // namespace tc
