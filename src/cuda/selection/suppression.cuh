// NonMaxSuppression from a matrix of bits that says which earlier steps would suppress each step.
// Word `earlier * steps + step` has a bit for each step of the chunk `earlier`, 32 steps long.

// A block takes a chunk of steps, one to a lane, and its warps the chunks before.
template <int kSteps, class CanStore, class Suppresses>
DT_FUNCTION void mark_overlaps(unsigned* marks, CanStore can_still_store, Suppresses suppresses) {
  const int step = blockIdx.x * 32 + threadIdx.x % 32, warps = blockDim.x / 32;
  if (!can_still_store(step)) return;
  for (int earlier = blockIdx.y * warps + threadIdx.x / 32; earlier <= blockIdx.x;
       earlier += gridDim.y * warps) {
    unsigned word = 0;
#pragma unroll 8
    for (int bit = 0; bit < 32; ++bit)
      word |= (unsigned)suppresses(earlier * 32 + bit, step) << bit;
    marks[earlier * kSteps + step] = word;
  }
}

// One block settles a chunk in each round: all its warps test it against what was kept before, and
// the first settles it against itself. `keep(step, slot)` stores one.
template <int kSteps, int kSlots, int kWarps, class CanStore, class Keep>
DT_FUNCTION void keep_unsuppressed(const unsigned* marks, CanStore can_still_store, Keep keep) {
  __shared__ unsigned kept[kSteps / 32], struck[kWarps];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const unsigned before = (1U << lane) - 1;
  for (int chunk = 0, count = 0; chunk < kSteps / 32; ++chunk) {
    const int step = chunk * 32 + lane;
    const bool is_candidate = can_still_store(step);
    const unsigned own = is_candidate ? marks[chunk * kSteps + step] & before : 0;
    unsigned hits = 0;
#pragma unroll 4
    for (int earlier = warp; earlier < chunk; earlier += kWarps)
      hits |= is_candidate ? marks[earlier * kSteps + step] & kept[earlier] : 0;
    hits = __ballot_sync(~0U, hits != 0);
    if (lane == 0) struck[warp] = hits;
    if (!__syncthreads_or(is_candidate)) return;
    if (warp == 0) {
      const unsigned lost = __reduce_or_sync(~0U, lane < kWarps ? struck[lane] : 0);
      const bool stands = is_candidate && (lost >> lane & 1) == 0;
      // A step depends only on earlier ones, so each pass settles at least one more.
      unsigned alive = __ballot_sync(~0U, stands);
      for (unsigned last = ~alive; alive != last;) {
        last = alive;
        alive = __ballot_sync(~0U, stands && (own & last) == 0);
      }
      const int slot = count + __popc(alive & before);
      if ((alive >> lane & 1) != 0 && slot < kSlots) keep(step, slot);
      if (lane == 0) kept[chunk] = alive;
      count += __popc(alive);
    }
    __syncthreads();
  }
}
