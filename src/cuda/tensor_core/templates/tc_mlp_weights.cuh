// An MLP's weights in shared memory. A stage holds both matrices' share of kChunk hidden columns.
// If there is a stage for every chunk they are copied once. Otherwise they stream through a ring:
// for wgmma by bulk copies and mbarriers, so that warpgroups may drift apart, and for mma by
// cp.async. A step is one chunk of one of the block's tiles.
namespace tc {

template <class C>
struct MlpWeights {
  static constexpr int kFirstBytes = C::kSlices * C::kChunk * 64;
  static constexpr int kSecondBytes = C::kChunk / 32 * C::kColumnReach * 64;
  static constexpr int kStageBytes = kFirstBytes + kSecondBytes;
  static constexpr bool kStreams = C::kStages < C::kChunks;

  const char* first_matrix;
  const char* second_matrix;
  unsigned base;
  int steps;

  TC_INLINE static unsigned stage_of(unsigned step) { return step % C::kStages; }
  TC_INLINE static unsigned parity(unsigned step) { return kStreams ? step / C::kStages % 2 : 0; }
  TC_INLINE unsigned first(int step) const { return base + stage_of(step) * kStageBytes; }
  TC_INLINE unsigned second(int step) const { return first(step) + kFirstBytes; }
  TC_INLINE unsigned filled(int step) const { return base + C::kBarriersAt + stage_of(step) * 16; }
  TC_INLINE unsigned emptied(int step) const { return filled(step) + 8; }

  // By one thread for wgmma, and by all for mma.
  TC_INLINE void copy(unsigned step) const {
    const char* of_first = first_matrix + step % C::kChunks * kFirstBytes;
    const char* of_second = second_matrix + step % C::kChunks * kSecondBytes;
    if constexpr (C::kWgmma) {
      arrive_expecting(filled(step), kStageBytes);
      Destination<>{first(step), filled(step)}.copy_bytes(of_first, kFirstBytes);
      Destination<>{second(step), filled(step)}.copy_bytes(of_second, kSecondBytes);
    } else {
      if (step < steps) {
        copy_together<kFirstBytes, 32 * C::kWarps>(first(step), of_first);
        copy_together<kSecondBytes, 32 * C::kWarps>(second(step), of_second);
      }
      commit_copies();
    }
  }

  TC_INLINE void start() const {
    if constexpr (C::kWgmma) {
      if (threadIdx.x > 0) return;
      for (int stage = 0; stage < C::kStages; ++stage) {
        init_barrier(filled(stage), 1);
        init_barrier(emptied(stage), C::kWarps);
      }
      publish_barriers();
    }
#pragma unroll 1
    for (int step = 0; step < C::kStages - (kStreams && !C::kWgmma); ++step) copy(step);
  }

  // After start(), and before any step.
  TC_INLINE void join() const {
    if constexpr (!C::kWgmma && !kStreams) wait_for_copies<0>();
    __syncthreads();
  }

  TC_INLINE void await(int step) const {
    if constexpr (C::kWgmma) {
      wait(filled(step), parity(step));
    } else if constexpr (kStreams) {
      wait_for_copies<C::kStages - 2>();
      __syncthreads();
      copy(step + C::kStages - 1);
    }
  }

  // For wgmma, which has two steps under way.
  TC_INLINE void release(int step) const {
    if (kStreams && threadIdx.x % 32 == 0) arrive(emptied(step));
  }
  TC_INLINE void refill_during(int step, int warp) const {
    const int done = step - 2;
    if (!kStreams || warp != C::kWarps - 4 || done < 0 || done + C::kStages >= steps) return;
    wait(emptied(done), parity(done));
    if (elect_one()) copy(done + C::kStages);
    __syncwarp();
  }
};

}  // namespace tc
