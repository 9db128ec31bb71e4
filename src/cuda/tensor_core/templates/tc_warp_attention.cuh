// softmax(score(Q K')) V in one pass over the keys.
//
// A block takes one head's tile of queries. Its warps form a grid: kQueryWarps share out the
// queries, and kKeyWarps share out the keys, which shortens the critical path of small problems.
// Generated code finds its head from the block's number; its rows are queries, in runs of four.
namespace tc {

// The difference comes first: scaling a mask of -3.4e38 on its own would overflow.
TC_INLINE float exp_of_difference(float value, float peak) { return fast_exp(value - peak); }

struct Rows {
  const char* start;
  long long pitch;
};

// A thread's share in copying rows of kDepth elements: one piece of every kPassRows-th row.
template <int kThreads, int kDepth>
struct RowCopier {
  static constexpr int kPieces = round_up(kDepth, 16) / 8;
  static constexpr int kPassRows = kThreads / kPieces;
  int first_row = threadIdx.x / kPieces;
  int piece = threadIdx.x % kPieces;
  Rows rows;
  // The rows from here on become zeros.
  int limit;

  // The address is worked out here, which is before the wait for earlier kernels.
  TC_INLINE RowCopier(Rows all, int count) : rows(all), limit(count) {
    rows.start += first_row * rows.pitch + piece * 16;
    asm volatile("" : "+l"(rows.start));
  }

  // Keys are shuffled in sixteens, so that each thread's scores are of four consecutive keys.
  template <int kRows, bool kShuffle>
  TC_INLINE void copy(unsigned to, int first) const {
    if (kThreads % kPieces != 0 && first_row >= kPassRows) return;
#pragma unroll
    for (int base = 0; base < kRows; base += kPassRows) {
      const int row = base + first_row;
      if (base + kPassRows > kRows && row >= kRows) break;
      const int place = kShuffle ? (row & ~14) | (row & 2) << 2 | (row & 12) >> 1 : row;
      copy_async(to + (place * (kPieces + 1) + piece) * 16,
                 rows.start + (first + base) * rows.pitch,
                 first + row < limit && piece < kDepth / 8);
    }
  }
};

template <class C, class Operands, class Score, class Epilogue>
struct WarpAttention {
  static constexpr int kThreads = 32 * C::kQueryWarps * C::kKeyWarps;
  static constexpr int kSlabs = C::kWarpQueries / 16;
  static constexpr int kTileQueries = C::kQueryWarps * C::kWarpQueries;
  static constexpr int kTiles = ceil_div(C::kQueries, kTileQueries);
  static constexpr int kStepKeys = C::kKeyWarps * C::kWarpKeys;
  static constexpr int kWholeSteps = C::kKeys / kStepKeys;
  static constexpr int kTailKeys = C::kKeys % kStepKeys;
  static constexpr int kSteps = ceil_div(C::kKeys, kStepKeys);
  static constexpr int kTailWarpKeys = least(round_up(kTailKeys, 16), C::kWarpKeys);
  static constexpr int kKeyChunks = ceil_div(C::kKeyDepth, 16);
  static constexpr int kValueChunks = ceil_div(C::kValueDepth, 16);
  static constexpr bool kHoldQueries = kKeyChunks * kSlabs <= 8;
  // Rows are an odd number of 16 bytes apart, which avoids bank conflicts.
  static constexpr int kKeyPitch = kKeyChunks * 32 + 16;
  static constexpr int kValuePitch = kValueChunks * 32 + 16;
  static constexpr int kStageBytes = kStepKeys * (kKeyPitch + kValuePitch);
  // In floats: a row of partial results, then its peak and its total.
  static constexpr int kResultPitch = kValueChunks * 16 + 8;

  const Operands& operands;
  const Score& score;
  const Epilogue& epilogue;
  unsigned char* shared;
  int first_query = blockIdx.x % kTiles * kTileQueries;
  int lane = threadIdx.x % 32;
  int query_warp = warp_index() % C::kQueryWarps;
  int key_warp = C::kKeyWarps == 1 ? 0 : warp_index() / C::kQueryWarps;
  int query_count = epilogue.rows_in_use();
  int key_count = epilogue.keys_in_use();
  // With fewer keys than there is room for, the last of these may have padding, which Score masks.
  int whole_steps = C::kKeysVary ? least(ceil_div(key_count, kStepKeys), kWholeSteps) : kWholeSteps;
  bool has_tail = key_count > kWholeSteps* kStepKeys;
  RowCopier<kThreads, C::kKeyDepth> query_copier{operands.queries(), query_count};
  RowCopier<kThreads, C::kKeyDepth> key_copier{operands.keys(), key_count};
  RowCopier<kThreads, C::kValueDepth> value_copier{operands.values(), values_in_use(epilogue)};

  unsigned queries[kSlabs][kKeyChunks][4];
  float results[kSlabs][kValueChunks * 8] = {};
  float peaks[kSlabs][2];
  float totals[kSlabs][2] = {};

  TC_INLINE unsigned stage_address(int step) const {
    return shared_address(shared) + kTileQueries * kKeyPitch + step % C::kStages * kStageBytes;
  }

  template <int kRows>
  TC_INLINE void copy_keys(int step) const {
    const unsigned to = stage_address(step);
    key_copier.template copy<kRows, true>(to, step * kStepKeys);
    value_copier.template copy<kRows, true>(to + kStepKeys * kKeyPitch, step * kStepKeys);
  }

  TC_INLINE void start_step(int step) const {
    if (step < whole_steps) {
      copy_keys<kStepKeys>(step);
    } else if constexpr (kTailKeys > 0) {
      if (has_tail && step < kSteps) copy_keys<round_up(kTailKeys, kTailWarpKeys)>(step);
    }
    commit_copies();
  }

  TC_INLINE int score_row(int slab, int half) const {
    const int query = first_query + query_warp * C::kWarpQueries + slab * 16 + half * 8 + lane / 4;
    return clamped<C::kQueries, kTiles * kTileQueries>(query);
  }

  // Where value `i` of a thread's four, in one of its two rows, lies among a chunk's eight.
  TC_INLINE static constexpr int slot(int half, int i) { return i / 2 * 4 + half * 2 + i % 2; }

  template <int kChunks>
  TC_INLINE void multiply_keys(int step, float (&scores)[kSlabs][kChunks][8]) {
    const unsigned query_address = shared_address(shared) + lane / 16 * 16 +
                                   (query_warp * C::kWarpQueries + lane % 16) * kKeyPitch;
    const unsigned key_address = stage_address(step) + (lane & 8) * 2 +
                                 (key_warp * C::kWarpKeys + lane / 16 * 8 + lane % 8) * kKeyPitch;
#pragma unroll
    for (int d = 0; d < kKeyChunks; ++d) {
      if (!kHoldQueries || step == 0) {
#pragma unroll
        for (int s = 0; s < kSlabs; ++s) {
          load_matrices(queries[s][d], query_address + s * 16 * kKeyPitch + d * 32);
        }
      }
#pragma unroll
      for (int c = 0; c < kChunks; ++c) {
        unsigned keys[4];
        load_matrices(keys, key_address + c * 16 * kKeyPitch + d * 32);
#pragma unroll
        for (int s = 0; s < kSlabs; ++s) {
          multiply_add<C::kBfloat>(scores[s][c], queries[s][d], keys);
          multiply_add<C::kBfloat>(scores[s][c] + 4, queries[s][d], keys + 2);
        }
      }
    }
  }

  // Turns one row's scores into weights, and rescales what earlier steps gave.
  template <int kChunks>
  TC_INLINE void weigh(int slab, int half, float (&scores)[kChunks][8]) {
    float peak = peaks[slab][half];
#pragma unroll
    for (int i = 0; i < kChunks * 4; ++i) peak = fmaxf(peak, scores[i / 4][slot(half, i % 4)]);
    peak = row_peak(peak);
    const float base = usable_peak(peak);
    if constexpr (kSteps > 1) {
      const float decay = exp_of_difference(peaks[slab][half], base);
      totals[slab][half] *= decay;
#pragma unroll
      for (int i = 0; i < kValueChunks * 4; ++i) results[slab][slot(half, i)] *= decay;
    }
    peaks[slab][half] = peak;
#pragma unroll
    for (int i = 0; i < kChunks * 4; ++i) {
      float& value = scores[i / 4][slot(half, i % 4)];
      value = exp_of_difference(value, base);
      totals[slab][half] += value;
    }
  }

  template <int kChunks>
  TC_INLINE void multiply_values(int step, const float (&weights)[kSlabs][kChunks][8]) {
    const unsigned address = stage_address(step) + kStepKeys * kKeyPitch + lane / 16 * 16 +
                             (key_warp * C::kWarpKeys + lane % 16) * kValuePitch;
#pragma unroll
    for (int c = 0; c < kChunks; ++c) {
      unsigned packed[kSlabs][4];
#pragma unroll
      for (int i = 0; i < kSlabs * 4; ++i) {
        const float* pair = weights[i / 4][c] + i % 4 * 2;
        packed[i / 4][i % 4] = pack_pair<C>(pair[0], pair[1]);
      }
#pragma unroll
      for (int d = 0; d < kValueChunks; ++d) {
        unsigned values[4];
        load_transposed(values, address + c * 16 * kValuePitch + d * 32);
#pragma unroll
        for (int s = 0; s < kSlabs; ++s) {
          multiply_add<C::kBfloat>(results[s] + d * 8, packed[s], values);
          multiply_add<C::kBfloat>(results[s] + d * 8 + 4, packed[s], values + 2);
        }
      }
    }
  }

  template <int kChunks, bool kRagged>
  TC_INLINE void take_step(int step) {
    const int first_key = step * kStepKeys + key_warp * C::kWarpKeys;
    const int key = first_key + lane % 4 * 4;
    const auto run_of = [&](int chunk) {
      const int run = first_key / 4 + lane % 4 + chunk * 4;
      return kRagged ? least(run, (C::kKeys - 1) / 4) : run;
    };
    typename Score::Column columns[kChunks];
    typename Score::Fetched fetched[kSlabs * 2][kChunks];
    const auto fetch = [&] {
#pragma unroll
      for (int i = 0; i < kSlabs * 2 * kChunks; ++i) {
        const int row = i / kChunks, c = i % kChunks;
        if (row == 0) score.fetch_column(run_of(c), columns[c]);
        score.fetch(score_row(row / 2, row % 2), run_of(c), fetched[row][c]);
      }
    };
    if constexpr (C::kKeyWarps > 1) {
      fetch();
      issue_now();
    }
    wait_for_copies<C::kStages - 1>();
    __syncthreads();
    if (first_query + query_warp * C::kWarpQueries >= query_count || first_key >= key_count) return;
    if constexpr (C::kKeyWarps == 1) fetch();

    float scores[kSlabs][kChunks][8] = {};
    multiply_keys(step, scores);
#pragma unroll
    for (int row = 0; row < kSlabs * 2; ++row) {
      const int slab = row / 2, half = row % 2;
#pragma unroll
      for (int c = 0; c < kChunks; ++c) {
        float values[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) values[i] = scores[slab][c][slot(half, i)];
        score.finish(score_row(slab, half), run_of(c), values, columns[c], fetched[row][c]);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const bool inside = !kRagged || key + c * 16 + i < C::kKeys;
          scores[slab][c][slot(half, i)] = inside ? values[i] : minus_infinity();
        }
      }
      weigh(slab, half, scores[slab]);
    }
    multiply_values(step, scores);
  }

  TC_INLINE float* result_row(int part, int query) const {
    return reinterpret_cast<float*>(shared) + (part * kTileQueries + query) * kResultPitch;
  }

  TC_INLINE void share_results() const {
#pragma unroll
    for (int row = 0; row < kSlabs * 2; ++row) {
      const int slab = row / 2, half = row % 2;
      float* to = result_row(key_warp, query_warp * C::kWarpQueries + row * 8 + lane / 4);
#pragma unroll
      for (int i = 0; i < kValueChunks * 2; ++i) {
        const float* pair = results[slab] + i * 4 + half * 2;
        reinterpret_cast<float2*>(to)[i * 4 + lane % 4] = make_float2(pair[0], pair[1]);
      }
      const float total = row_total(totals[slab][half]);
      if (lane % 4 == 0) {
        *reinterpret_cast<float2*>(to + kValueChunks * 16) = make_float2(peaks[slab][half], total);
      }
    }
  }

  // Merges the key warps' results for four columns of one query.
  TC_INLINE void write_result(int query, int run) const {
    float2 summaries[C::kKeyWarps];
    float peak = minus_infinity();
#pragma unroll
    for (int part = 0; part < C::kKeyWarps; ++part) {
      summaries[part] = *reinterpret_cast<float2*>(result_row(part, query) + kValueChunks * 16);
      peak = fmaxf(peak, summaries[part].x);
    }
    float values[4] = {}, total = 0;
#pragma unroll
    for (int part = 0; part < C::kKeyWarps; ++part) {
      const float weight =
          C::kKeyWarps == 1 ? 1.0f : exp_of_difference(summaries[part].x, usable_peak(peak));
      const float4 partial = reinterpret_cast<float4*>(result_row(part, query))[run];
      total += weight * summaries[part].y;
      values[0] += weight * partial.x;
      values[1] += weight * partial.y;
      values[2] += weight * partial.z;
      values[3] += weight * partial.w;
    }
    const float scale = row_scale<C>(total);
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] *= scale;
    typename Epilogue::Column constants;
    typename Epilogue::Fetched fetched;
    epilogue.fetch_column(run, constants);
    epilogue.fetch(first_query + query, run, fetched);
    epilogue.finish(first_query + query, run, values, constants, fetched);
  }

  TC_INLINE void run() {
    if (C::kQueriesVary && blockIdx.x > 0 &&
        (first_query >= query_count || !epilogue.is_head_in_use()))
      return;
#pragma unroll
    for (int row = 0; row < kSlabs * 2; ++row) peaks[row / 2][row % 2] = minus_infinity();
    reach<C>(kAtOnce);
    issue_now();
    wait_for_inputs();
    reach<C>(kAfterWait);
    query_copier.template copy<kTileQueries, false>(shared_address(shared), first_query);
#pragma unroll
    for (int step = 0; step < C::kStages; ++step) start_step(step);
#pragma unroll 1
    for (int step = 0; step < whole_steps; ++step) {
      take_step<C::kWarpKeys / 16, false>(step);
      if constexpr (kSteps > C::kStages) {
        __syncthreads();
        start_step(step + C::kStages);
      } else {
        commit_copies();
      }
    }
    if constexpr (kTailKeys > 0) {
      if (has_tail) take_step<kTailWarpKeys / 16, true>(kWholeSteps);
    }

    reach<C>(kAfterProducts);
    __syncthreads();
    share_results();
    __syncthreads();
    constexpr int kRuns = C::kResultRuns;
#pragma unroll 8
    for (int base = 0; base < kTileQueries * kRuns; base += kThreads) {
      const unsigned item = base + threadIdx.x;
      if (is_inside<kTileQueries * kRuns, round_up(kTileQueries * kRuns, kThreads)>(item) &&
          is_inside<C::kQueries, kTiles * kTileQueries>(first_query + item / kRuns)) {
        write_result(item / kRuns, item % kRuns);
      }
    }
  }
};

template <class C, class Operands, class Score, class Epilogue>
TC_INLINE void warp_attention(const Operands& operands, const Score& score,
                              const Epilogue& epilogue) {
  extern __shared__ __align__(16) unsigned char attention_memory[];
  if constexpr (kLoadsKeyCount<Epilogue>) wait_for_inputs();
  WarpAttention<C, Operands, Score, Epilogue>{operands, score, epilogue, attention_memory}.run();
}

}  // namespace tc
