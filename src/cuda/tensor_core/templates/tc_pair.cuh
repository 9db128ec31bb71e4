// What the kernels that run two layers as one share.
//
// Their weights lie in shared memory as slices: 32 of the depth for every column, in rows of 64
// bytes with the 64-byte swizzle, which both ldmatrix and wgmma read. Columns are shuffled within
// each band, so that a thread's sums make runs of 8. An MLP's depth is shuffled alike, so that such
// a run is also the thread's share of two left fragments.
namespace tc {

// A thread's left fragments for 16 rows by one slice.
using Fragments = unsigned[2][4];

// `slice` is the address of the first of its columns to take.
template <bool kBfloat, int kSlabs, int kSums>
TC_INLINE void multiply_slice(float (&sums)[kSlabs][kSums], const Fragments (&left)[kSlabs],
                              unsigned slice) {
  const unsigned row = threadIdx.x % 8, piece = threadIdx.x % 32 / 8;
#pragma unroll
  for (int tile = 0; tile < kSums / 4; ++tile) {
    unsigned right[4];
    load_matrices(right, slice + row * 64 + (piece ^ row / 2) * 16 + tile * 512);
#pragma unroll
    for (int i = 0; i < 2 * kSlabs; ++i) {
      const int slab = i % kSlabs, step = i / kSlabs;
      multiply_add<kBfloat>(sums[slab] + tile * 4, left[slab][step], right + step * 2);
    }
  }
}

template <int kBytes, int kThreads>
TC_INLINE void copy_together(unsigned to, const void* from) {
#pragma unroll 8
  for (int first = 0; first < kBytes; first += kThreads * 16) {
    const int at = first + threadIdx.x * 16;
    if (is_inside<kBytes, round_up(kBytes, kThreads * 16)>(at))
      copy_async(to + at, static_cast<const char*>(from) + at, true);
  }
}

// Keeps the constants of kCount runs, of the kRuns that there are. A barrier must follow. Of two
// calls, one counts its threads from the end, so that other warps wait for its loads.
template <int kCount, int kRuns, int kThreads, class Code>
TC_INLINE void stage_columns(const Code& code, int thread, int first_run,
                             typename Code::Column* columns) {
  if constexpr (Code::kHasColumn) {
#pragma unroll 1
    for (int run = thread; run < kCount; run += kThreads) {
      typename Code::Column column;
      code.fetch_column(least(first_run + run, kRuns - 1), column);
      columns[run] = column;
    }
  }
}

// The epilogue of a warp's kSlabs x kBands sums. If kTeams warps each hold a part of them, those
// add them up through shared memory, and take the runs in turn.
template <class C, int kSlabs, int kBands, class Epilogue>
struct WarpFinish {
  static constexpr int kLines = 2 * kSlabs, kItems = kLines * kBands;
  static constexpr int kOwn = ceil_div(kItems, C::kTeams);
  static constexpr int kInboxPieces = 2 * kItems * C::kTeams;
  static constexpr int kRuns = ceil_div(C::kColumns, 8);
  using Sums = float[kSlabs][kBands * 16];

  const Epilogue& epilogue;
  // Those of the warp's first band on.
  const typename Epilogue::Column* columns;
  Piece* inbox;
  int team;
  int first_band;
  typename Epilogue::Fetched fetched[kOwn];
  // Negative outside the result.
  int rows[kOwn];

  TC_INLINE unsigned item(int i) const {
    return clamped<kItems, kOwn * C::kTeams>(i * C::kTeams + team);
  }
  TC_INLINE int own_run(int i) const { return item(i) / kLines * 4 + threadIdx.x % 4; }
  TC_INLINE int safe_run(int i) const {
    return clamped<kRuns, C::kColumnReach / 8>(first_band * 4 + own_run(i));
  }

  // `row_of` takes one of the warp's rows, counted from 0.
  template <class RowOf>
  TC_INLINE void fetch(RowOf row_of) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      rows[i] = row_of(item(i) % kLines * 8 + threadIdx.x % 32 / 4);
      epilogue.fetch(max(rows[i], 0), safe_run(i), fetched[i]);
    }
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (i < kLines) {
        epilogue.fetch_row(max(rows[i], 0), fetched[i]);
      } else {
        Epilogue::take_row(fetched[i % kLines], fetched[i]);
      }
    }
  }

  // A barrier must follow.
  TC_INLINE void share(const Sums& sums) const {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      float run[8];
      gather_run(sums[i % kLines / 2], i / kLines, i % 2, run);
      inbox[2 * i * C::kTeams + team][threadIdx.x % 32] = {run[0], run[1], run[2], run[3]};
      inbox[(2 * i + 1) * C::kTeams + team][threadIdx.x % 32] = {run[4], run[5], run[6], run[7]};
    }
  }

  TC_INLINE void finish(const Sums& sums) const {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      float values[8];
      if constexpr (C::kTeams == 1) {
        gather_run(sums[i % kLines / 2], i / kLines, i % 2, values);
      } else {
        if (!is_inside<kItems, kOwn * C::kTeams>(i * C::kTeams + team)) break;
        add_pieces<C::kTeams, 1>(inbox + 2 * item(i) * C::kTeams, threadIdx.x % 32, values);
        add_pieces<C::kTeams, 1>(inbox + (2 * item(i) + 1) * C::kTeams, threadIdx.x % 32,
                                 values + 4);
      }
      const bool is_real =
          rows[i] >= 0 && is_inside<kRuns, C::kColumnReach / 8>(first_band * 4 + own_run(i));
      epilogue.finish(max(rows[i], 0), safe_run(i), values, columns[own_run(i)], fetched[i],
                      is_real);
    }
  }
};

}  // namespace tc
