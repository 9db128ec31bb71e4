// Split-KV attention for a few queries, for sm_80 and later.
//
// The query heads that share a key head are the rows of one mma tile. kSplits blocks share out that
// head's keys, and their warps take tiles of 16 in turn, straight into registers, up to the true
// length. The warps' results, and then the blocks', are merged by their peaks and totals in a fixed
// order, so the result does not depend on timing. On Hopper the blocks are a cluster and merge in
// distributed shared memory; elsewhere a second kernel does that.
//
// Every block first computes the queries and appends the new rows to its head's caches. Blocks of
// one head write the same values, and none has to wait for another. Where it appends to both
// caches, only earlier runs have written them: it then loads its first tiles before the wait for
// earlier kernels, and puts the new rows in from shared memory.
namespace tc {

// A run of four columns of one query, over some of the keys.
struct PartialRun {
  float values[4] = {};
  float peak = minus_infinity();
  float total = 0;
};

template <class C, class Work, class Score, class Epilogue>
struct SplitAttention {
  static constexpr int kHalves = ceil_div(C::kRows, 8);
  static constexpr int kKeyChunks = ceil_div(C::kKeyDepth, 32);
  static constexpr int kValueChunks = ceil_div(C::kValueDepth, 64);
  static constexpr int kRuns = C::kValueDepth / 4;
  // In floats: a row of partial results, then its peak and its total.
  static constexpr int kPitch = C::kValueDepth + 4;
  static constexpr int kPartFloats = C::kRows * kPitch;
  static constexpr int kAllWarps = C::kSplits * C::kWarps;

  struct Tile {
    unsigned keys[2][kKeyChunks][4];
    unsigned values[4][kValueChunks][4];
    typename Score::Column column;
    typename Score::Fetched fetched[kHalves];
  };

  const Work& work;
  const Score& score;
  const Epilogue& epilogue;
  float* parts;
  float* inbox = parts + C::kWarps * kPartFloats;
  char* staged = reinterpret_cast<char*>(inbox + (C::kIsCluster ? C::kSplits * kPartFloats : 0));
  // The new rows of the keys, then of the values, and the place of each in its cache.
  char* fresh = staged + C::kRows * kKeyChunks * 64;
  int* places = reinterpret_cast<int*>(fresh + C::kTokens * 2 * (C::kKeyDepth + C::kValueDepth));
  unsigned barrier = shared_address(places + 2 * C::kTokens);
  int lane = threadIdx.x % 32;
  int warp = warp_index();
  int split = blockIdx.x % C::kSplits;
  int first_tile = warp * C::kSplits + split;
  int count = 0;
  unsigned queries[kKeyChunks][2][4] = {};
  float results[kValueChunks][8][4] = {};
  float peaks[2] = {minus_infinity(), minus_infinity()};
  float totals[2] = {};

  TC_INLINE int row_of(int half) const { return least(half * 8 + lane / 4, C::kRows - 1); }
  TC_INLINE int run_of(int tile) const { return least(tile * 4 + lane % 4, (C::kKeys - 1) / 4); }

  // Earlier runs wrote these rows, and they may have left L2 since.
  TC_INLINE void prefetch() const {
    const bool is_key = lane < 16;
    const char* const start = is_key ? work.keys() : work.values();
    const long long pitch = is_key ? C::kKeyPitch : C::kValuePitch;
    const int bytes = 2 * (is_key ? C::kKeyDepth : C::kValueDepth);
    const int most = work.keys_to_prefetch();
    const int first = first_tile + (C::kTokens > 0 ? C::kBatch * kAllWarps : 0);
#pragma unroll 1
    for (int key = first * 16 + lane % 16; key < most; key += kAllWarps * 16) {
      for (int offset = 0; offset < bytes; offset += 128)
        prefetch_line(start + key * pitch + offset);
    }
  }

  // Calls `action(words, kind, key, depth)` for each piece of the keys, kind 0, and the values. The
  // keys are shuffled so that a thread gets the scores of four consecutive ones, whose values it
  // has.
  template <class Action>
  TC_INLINE void for_each_piece(int number, Tile& tile, Action action) const {
#pragma unroll
    for (int i = 0; i < 2 * kKeyChunks; ++i) {
      const int key = number * 16 + lane / 8 * 4 + i % 2 * 2 + lane / 4 % 2;
      action(tile.keys[i % 2][i / 2], 0, key, i / 2 * 32 + lane % 4 * 8);
    }
#pragma unroll
    for (int i = 0; i < 4 * kValueChunks; ++i)
      action(tile.values[i % 4][i / 4], 1, number * 16 + lane % 4 * 4 + i % 4,
             i / 4 * 64 + lane / 4 * 8);
  }

  TC_INLINE static bool has_depth(int kind, int depth) {
    return kind == 0 ? is_inside<C::kKeyDepth, kKeyChunks * 32>(depth)
                     : is_inside<C::kValueDepth, kValueChunks * 64>(depth);
  }

  TC_INLINE void load(int number, Tile& tile, int limit) const {
    for_each_piece(number, tile, [&](unsigned(&words)[4], int kind, long long key, int depth) {
      const char* row =
          kind == 0 ? work.keys() + key * C::kKeyPitch : work.values() + key * C::kValuePitch;
      load_words(words, row + depth * 2, key < limit && has_depth(kind, depth));
    });
  }

  // For a tile that was loaded before the wait. Unused slots may hold NaN.
  TC_INLINE void bring_up_to_date(int number, Tile& tile) const {
    for_each_piece(number, tile, [&](unsigned(&words)[4], int kind, int key, int depth) {
      const int bytes = 2 * (kind == 0 ? C::kKeyDepth : C::kValueDepth);
#pragma unroll
      for (int token = 0; token < C::kTokens; ++token) {
        if (key == places[kind * C::kTokens + token] && has_depth(kind, depth))
          load_words(words,
                     fresh + kind * C::kTokens * 2 * C::kKeyDepth + token * bytes + depth * 2,
                     true);
      }
      if (kind == 1 && key >= count) words[0] = words[1] = words[2] = words[3] = 0;
    });
  }

  TC_INLINE void fetch_for_scores(int number, Tile& tile) const {
    score.fetch_column(run_of(number), tile.column);
#pragma unroll
    for (int half = 0; half < kHalves; ++half)
      score.fetch(row_of(half), run_of(number), tile.fetched[half]);
  }

  // Turns a row's four scores into weights, and rescales what earlier tiles gave.
  TC_INLINE void weigh(int half, float (&values)[4]) {
    const float peak = row_peak(
        fmaxf(fmaxf(peaks[half], fmaxf(values[0], values[1])), fmaxf(values[2], values[3])));
    const float base = usable_peak(peak);
    const float decay = fast_exp(peaks[half] - base);
    peaks[half] = peak;
    totals[half] *= decay;
#pragma unroll
    for (int i = 0; i < 4; ++i) totals[half] += values[i] = fast_exp(values[i] - base);
#pragma unroll
    for (int i = 0; i < kValueChunks * 16; ++i)
      results[i / 16][i / 2 % 8][half * 2 + i % 2] *= decay;
  }

  TC_INLINE void take(int number, const Tile& tile) {
    float scores[2][4] = {};
#pragma unroll
    for (int i = 0; i < kKeyChunks * 4; ++i)
      multiply_add<C::kBfloat>(scores[i % 2], queries[i / 4][i / 2 % 2],
                               tile.keys[i % 2][i / 4] + i / 2 % 2 * 2);
    unsigned weights[4] = {};
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      float values[] = {scores[0][half * 2], scores[0][half * 2 + 1], scores[1][half * 2],
                        scores[1][half * 2 + 1]};
      score.finish(row_of(half), run_of(number), values, tile.column, tile.fetched[half]);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (number * 16 + lane % 4 * 4 + i >= count) values[i] = minus_infinity();
      }
      weigh(half, values);
      weights[half] = pack_pair<C>(values[0], values[1]);
      weights[half + 2] = pack_pair<C>(values[2], values[3]);
    }
    // Instruction j takes element j of each thread's run of eight.
#pragma unroll
    for (int i = 0; i < kValueChunks * 8; ++i) {
      const int chunk = i / 8, word = i % 8 / 2, halves = i % 2 ? 0x7632 : 0x5410;
      const unsigned pairs[] = {
          __byte_perm(tile.values[0][chunk][word], tile.values[1][chunk][word], halves),
          __byte_perm(tile.values[2][chunk][word], tile.values[3][chunk][word], halves)};
      multiply_add<C::kBfloat>(results[chunk][i % 8], weights, pairs);
    }
  }

  TC_INLINE void load_queries() {
#pragma unroll
    for (int i = 0; i < kKeyChunks * kHalves; ++i) {
      const int chunk = i / kHalves, half = i % kHalves;
      const uint4 run = reinterpret_cast<const uint4*>(
          staged)[(row_of(half) * kKeyChunks + chunk) * 4 + lane % 4];
      queries[chunk][0][half] = run.x, queries[chunk][0][half + 2] = run.y;
      queries[chunk][1][half] = run.z, queries[chunk][1][half + 2] = run.w;
    }
  }

  TC_INLINE static void put(float* row, int run, const PartialRun& partial) {
    const auto& [values, peak, total] = partial;
    reinterpret_cast<float4*>(row)[run] = make_float4(values[0], values[1], values[2], values[3]);
    if (run == 0) *reinterpret_cast<float2*>(row + C::kValueDepth) = make_float2(peak, total);
  }

  // A thread has 16 consecutive columns of each chunk.
  TC_INLINE void share_results() const {
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      PartialRun partial{.peak = peaks[half], .total = row_total(totals[half])};
#pragma unroll
      for (int i = 0; i < kValueChunks * 4; ++i) {
        const int run = i / 4 * 16 + lane % 4 * 4 + i % 4;
#pragma unroll
        for (int k = 0; k < 4; ++k)
          partial.values[k] = results[i / 4][i % 2 * 4 + k][half * 2 + i % 4 / 2];
        if (half * 8 + lane / 4 < C::kRows && run < kRuns)
          put(parts + warp * kPartFloats + row_of(half) * kPitch, run, partial);
      }
    }
  }

  template <int kParts>
  TC_INLINE static PartialRun merged(const float* row, int run) {
    PartialRun all;
    float2 summaries[kParts];
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      summaries[part] = *reinterpret_cast<const float2*>(row + part * kPartFloats + C::kValueDepth);
      all.peak = fmaxf(all.peak, summaries[part].x);
    }
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const float weight = fast_exp(summaries[part].x - usable_peak(all.peak));
      const float4 own = reinterpret_cast<const float4*>(row + part * kPartFloats)[run];
      all.total += weight * summaries[part].y;
      all.values[0] += weight * own.x, all.values[1] += weight * own.y;
      all.values[2] += weight * own.z, all.values[3] += weight * own.w;
    }
    return all;
  }

  TC_INLINE void finish(int row, int run, PartialRun all) const {
    const float scale = row_scale<C>(all.total);
#pragma unroll
    for (int i = 0; i < 4; ++i) all.values[i] *= scale;
    typename Epilogue::Column column;
    typename Epilogue::Fetched fetched;
    epilogue.fetch_column(run, column);
    epilogue.fetch(row, run, fetched);
    epilogue.finish(row, run, all.values, column, fetched);
  }

  template <class Action>
  TC_INLINE static void for_each_run(Action action) {
#pragma unroll
    for (int base = 0; base < C::kRows * kRuns; base += 32 * C::kWarps) {
      const unsigned item = base + threadIdx.x;
      if (item < C::kRows * kRuns) action(item / kRuns, item % kRuns);
    }
  }

  TC_INLINE void send_to_first_block(int row, int run, const PartialRun& partial) const {
    const unsigned to = in_block(shared_address(inbox + split * kPartFloats + row * kPitch), 0);
    const float summary[] = {partial.peak, partial.total, 0, 0};
    send(to + run * 16, partial.values, in_block(barrier, 0));
    if (run == 0) send(to + C::kValueDepth * 4, summary, in_block(barrier, 0));
  }

  // `outbox` takes the blocks' results where a second kernel merges them.
  TC_INLINE void merge(float* outbox) const {
    for_each_run([&](int row, int run) {
      const PartialRun own = merged<C::kWarps>(parts + row * kPitch, run);
      if constexpr (C::kSplits == 1) {
        finish(row, run, own);
      } else if constexpr (C::kIsCluster) {
        send_to_first_block(row, run, own);
      } else {
        put(outbox + (long long)blockIdx.x * kPartFloats + row * kPitch, run, own);
      }
    });
    if constexpr (C::kIsCluster) {
      if (split != 0) return;
      for_each_run([&](int row, int run) {
        wait<true>(barrier, 0);
        finish(row, run, merged<C::kSplits>(inbox + row * kPitch, run));
      });
    }
  }

  template <class Action>
  TC_INLINE static void for_each_tile(int first, Tile (&tiles)[C::kBatch], Action action) {
#pragma unroll
    for (int i = 0; i < C::kBatch; ++i) action(first + i * kAllWarps, tiles[i]);
  }

  TC_INLINE void run(float* outbox) {
    constexpr bool kLoadsEarly = C::kTokens > 0;
    reach<C>(kAtOnce);
    Tile tiles[C::kBatch];
    if constexpr (kLoadsEarly)
      for_each_tile(first_tile, tiles,
                    [&](int number, Tile& tile) { load(number, tile, work.keys_to_prefetch()); });
    prefetch();
    if constexpr (C::kIsCluster) {
      if (threadIdx.x == 0 && split == 0) {
        init_barrier(barrier, 1);
        arrive_expecting(barrier, C::kSplits * kPartFloats * 4);
        publish_barriers();
      }
      sync_cluster();
    }
    issue_now();
    wait_for_inputs();
    reach<C>(kAfterWait);
    count = work.keys_in_use();
    for_each_tile(first_tile, tiles,
                  [&](int number, Tile& tile) { fetch_for_scores(number, tile); });
    work.stage(staged, fresh, places);
    __syncthreads();
    load_queries();
    for_each_tile(first_tile, tiles, [&](int number, Tile& tile) {
      kLoadsEarly ? bring_up_to_date(number, tile) : load(number, tile, count);
    });
#pragma unroll 1
    for (int first = first_tile; first * 16 < count;) {
      for_each_tile(first, tiles, [&](int number, const Tile& tile) {
        if (number * 16 < count) take(number, tile);
      });
      first += C::kBatch * kAllWarps;
      if (first * 16 >= count) break;
      for_each_tile(first, tiles, [&](int number, Tile& tile) {
        load(number, tile, count);
        fetch_for_scores(number, tile);
      });
    }
    reach<C>(kAfterProducts);
    share_results();
    __syncthreads();
    merge(outbox);
  }
};

template <class C, class Work, class Score, class Epilogue>
TC_INLINE void split_attention(const Work& work, const Score& score, const Epilogue& epilogue,
                               float* outbox) {
  extern __shared__ __align__(16) float split_memory[];
  SplitAttention<C, Work, Score, Epilogue>{work, score, epilogue, split_memory}.run(outbox);
}

}  // namespace tc
