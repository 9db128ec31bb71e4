// Runs the steps of a sequential loop several at a time, one on each warp, against the buffer as it
// stands. The first step that stores is committed, and the later ones, which read stale data, run
// again. So a round passes at least one step, and any number that store nothing.
template <int kWarps, class CanStore, class Attempt, class Commit>
DT_FUNCTION void speculate(int first, int steps, CanStore can_still_store, Attempt attempt,
                           Commit commit) {
  __shared__ bool stores[kWarps];
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  // Fewer warps take part while stores are frequent, since their work would be thrown away.
  constexpr int kFewest = 4;
  int width = kFewest;
  while (first < steps) {
    const bool does_store = warp < width && warp < steps - first && attempt(first + warp);
    if (lane == 0) stores[warp] = does_store;
    if (!__syncthreads_or(warp == kWarps - 1 && can_still_store(first))) return;
    const int winner = __ffs(__ballot_sync(~0U, lane < kWarps && stores[lane])) - 1;
    if (warp == winner && lane == 0) commit();
    __syncthreads();
    first += winner < 0 ? width : winner + 1;
    width = winner < 0 ? integer_min(2 * width, kWarps)
                       : integer_max(integer_min(2 * (winner + 1), kWarps), kFewest);
  }
}
