// What Hopper's attention templates share. Operands lie in slices of 128 bytes of their rows.
namespace tc {

template <int kSlices, int kSliceBytes>
TC_INLINE void copy_slices(const TensorMap& map, Destination<> first, int row, int head,
                           int batch) {
#pragma unroll
  for (int slice = 0; slice < kSlices; ++slice, first.to += kSliceBytes)
    first.copy_box(map, slice * 64, row, head, batch);
}

// A weight of zero does not cancel a NaN, so the values' padding is cleared. The swizzle only moves
// 16-byte units within a row. A barrier must follow.
template <int kSlices, int kRows>
TC_INLINE void clear_rows(unsigned char* values, int first, int thread, int threads) {
  for (int unit = first * 8 + thread; unit < kRows * 8; unit += threads) {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice)
      reinterpret_cast<uint4*>(values)[slice * kRows * 8 + unit] = {};
  }
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A thread's share of the rows `query` and 8 further on. Neighbouring lanes swap pairs, so that
// each has a run of four.
template <class C, int kQueryReach, class Epilogue>
TC_INLINE void write_rows(const Epilogue& epilogue, const float* results, const float* totals,
                          int query) {
  constexpr int kRunReach = round_up(C::kResultRuns, 4);
  const int lane = threadIdx.x % 32;
  const bool is_odd = lane % 2;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float scale = row_scale<C>(row_total(totals[half]));
    const int row = query + half * 8, safe_row = clamped<C::kQueries, kQueryReach>(row);
#pragma unroll
    for (int c = 0; c < kRunReach / 4; ++c) {
      const float* own = results + c * 8 + half * 2;
      float run_values[4];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const float first = own[i] * scale, second = own[4 + i] * scale;
        const float other = __shfl_xor_sync(~0u, is_odd ? first : second, 1);
        run_values[i] = is_odd ? other : first;
        run_values[2 + i] = is_odd ? second : other;
      }
      const int run = c * 4 + is_odd * 2 + lane / 2 % 2;
      const int safe_run = clamped<C::kResultRuns, kRunReach>(run);
      typename Epilogue::Column column;
      typename Epilogue::Fetched fetched;
      epilogue.fetch_column(safe_run, column);
      epilogue.fetch(safe_row, safe_run, fetched);
      epilogue.finish(safe_row, safe_run, run_values, column, fetched,
                      row == safe_row && run == safe_run);
    }
  }
}

}  // namespace tc
