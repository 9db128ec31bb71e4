// GEMM and implicit-GEMM convolution for sm_80 and later, a tile per block: a ring of cp.async
// stages, with each chunk's ldmatrix issued before the mma instructions of the chunk before.
//
// The depth can be shared out twice. kTeams teams of warps in a block each have a ring of their
// own, and add their sums through shared memory. kSplit blocks store theirs, for add_splits().
//
// The weights are packed as for the Hopper kernel, so here too a thread ends up with eight
// consecutive columns.
namespace tc {

// The main loop of one team.
template <class C>
struct WarpTeam {
  static constexpr int kWarps = C::kWarpsDown * C::kWarpsAcross;
  static constexpr int kWarpRows = C::kTileRows / C::kWarpsDown;
  static constexpr int kWarpColumns = C::kTileColumns / C::kWarpsAcross;
  static constexpr int kSlabs = kWarpRows / 16;
  static constexpr int kBands = kWarpColumns / 32;
  static constexpr int kSumWords = C::kHalfSums ? 2 : 4;
  static constexpr int kChunks = C::kRowBytes / 32;
  static constexpr int kInputBytes = C::kTileRows * C::kRowBytes;
  static constexpr int kStageBytes = kInputBytes + C::kTileColumns * C::kRowBytes;
  static constexpr int kRingBytes = C::kStages * kStageBytes;
  static constexpr int kShares = C::kTeams * C::kSplit;
  static constexpr int kMostSteps = ceil_div(C::kSteps, kShares);
  static constexpr bool kRefills = kMostSteps > C::kStages;
  static constexpr int kParts = kRefills && C::kSpreadCopies ? kChunks : 1;

  struct Fragments {
    unsigned rows[kSlabs][4];
    unsigned columns[kBands * 2][4];
  };

  InputCopier<C, 32 * kWarps, kParts> input;
  WeightCopier<C, 32 * kWarps, kParts> weights;
  unsigned ring;
  int team;
  int warp_row;
  int warp_column;
  int lane = threadIdx.x % 32;
  int share = (C::kSplit > 1 ? blockIdx.y * C::kTeams : 0) + team;
  int first_step = first_step_of(share);
  int steps = C::kSteps % kShares == 0 ? kMostSteps : first_step_of(share + 1) - first_step;
  typename C::Sum sums[kSlabs][kBands * 4 * kSumWords] = {};

  TC_INLINE static int first_step_of(int share) {
    return share * (C::kSteps / kShares) + least(share, C::kSteps % kShares);
  }

  TC_INLINE void sync() const {
    if constexpr (kWarps == 1) {
      __syncwarp();
    } else if constexpr (C::kTeams == 1) {
      __syncthreads();
    } else {
      asm volatile("bar.sync %0, %1;" ::"r"(team + 1), "n"(32 * kWarps) : "memory");
    }
  }

  TC_INLINE void copy_input(unsigned stage, int step, int part) const {
    input.copy(stage, first_step + step, part, step < steps);
  }
  TC_INLINE void copy_weights(unsigned stage, int step, int part) const {
    weights.copy(stage + kInputBytes, first_step + step, part, step < steps);
  }

  // A step's copies are one group, which its last part closes.
  TC_INLINE void refill(unsigned stage, int step, int part) const {
    if constexpr (kRefills) {
      copy_input(stage, step, part);
      copy_weights(stage, step, part);
    }
    if (part == kParts - 1) commit_copies();
  }

  // The main loop goes on from the first part of the last stage.
  TC_INLINE void fill_ring() {
    const auto part_of = [](int step) { return step + 1 < C::kStages ? kParts : 0; };
    input.find_windows();
    if constexpr (C::kStartsEarly) {
#pragma unroll
      for (int step = 0; step < C::kStages; ++step) {
        copy_weights(ring + step * kStageBytes, step, part_of(step));
      }
    }
    wait_for_inputs();
    reach<C>(kAfterWait);
#pragma unroll
    for (int step = 0; step < C::kStages; ++step) {
      if (!C::kStartsEarly) copy_weights(ring + step * kStageBytes, step, part_of(step));
      copy_input(ring + step * kStageBytes, step, part_of(step));
      if (step + 1 < C::kStages || kParts == 1) commit_copies();
    }
  }

  TC_INLINE void load(Fragments& to, unsigned stage, int chunk) const {
    const unsigned left = (warp_row + lane % 16) * C::kRowBytes + lane / 16 * 16;
    const unsigned right = (warp_column + lane / 16 * 8 + lane % 8) * C::kRowBytes + (lane & 8) * 2;
#pragma unroll
    for (int i = 0; i < kSlabs; ++i) {
      load_matrices(to.rows[i],
                    stage + (swizzled<C::kRowBytes>(left) ^ chunk * 32) + i * 16 * C::kRowBytes);
    }
#pragma unroll
    for (int i = 0; i < kBands * 2; ++i) {
      load_matrices(to.columns[i], stage + kInputBytes +
                                       (swizzled<C::kRowBytes>(right) ^ chunk * 32) +
                                       i * 16 * C::kRowBytes);
    }
  }

  // Back and forth, so that each instruction shares an operand with the one before.
  TC_INLINE void multiply(const Fragments& from) {
#pragma unroll
    for (int n = 0; n < kBands * 4; ++n) {
#pragma unroll
      for (int i = 0; i < kSlabs; ++i) {
        const int slab = n % 2 == 0 ? i : kSlabs - 1 - i;
        C::multiply(sums[slab] + n * kSumWords, from.rows[slab], from.columns[n / 2] + n % 2 * 2);
      }
    }
  }

  TC_INLINE void multiply_all() {
    Fragments held[2];
    unsigned stage = ring;
    unsigned freed = ring + kRingBytes - kStageBytes;
    wait_for_copies<C::kStages - (kParts == 1 ? 1 : 2)>();
    sync();
    load(held[0], stage, 0);
#pragma unroll(kMostSteps <= 2 ? 2 : 1)
    for (int step = 0; step < steps; ++step) {
#pragma unroll
      for (int chunk = 0; chunk + 1 < kChunks; ++chunk) {
        load(held[(chunk + 1) % 2], stage, chunk + 1);
        if constexpr (kParts > 1) refill(freed, step + C::kStages - 1, chunk + 1);
        multiply(held[chunk % 2]);
      }
      // One barrier says both that the next step has landed, and that this one has been read.
      if constexpr (kMostSteps > 1) {
        wait_for_copies<C::kStages - 2>();
        sync();
        freed = stage;
        stage = stage + kStageBytes == ring + kRingBytes ? ring : stage + kStageBytes;
        load(held[kChunks % 2], stage, 0);
        refill(freed, step + C::kStages, 0);
      }
      multiply(held[(kChunks - 1) % 2]);
      if constexpr (kChunks == 1 && kMostSteps > 1) held[0] = held[1];
    }
  }
};

// The epilogue of one warp. A patch is a run in each lane: 8 rows of a band. The teams take their
// patches in turn, and fetch what kBatch of them need at a time.
template <class C, class Epilogue>
struct WarpFinish {
  using Team = WarpTeam<C>;
  static constexpr int kThreadRows = Team::kSlabs * 2;
  static constexpr int kPatches = kThreadRows * Team::kBands;
  static constexpr int kOwnPatches = ceil_div(kPatches, C::kTeams);
  static constexpr int kRowReach = round_up(C::kRows, C::kTileRows);
  static constexpr int kRuns = ceil_div(C::kColumns, 8);
  static constexpr int kRunReach = round_up(C::kColumns, C::kTileColumns) / 8;

  const Epilogue& epilogue;
  unsigned team;
  int top;
  int first_run;
  typename Epilogue::Column columns[C::kBatch];
  typename Epilogue::Fetched fetched[C::kBatch];

  TC_INLINE unsigned patch_of(int own) const {
    return clamped<kPatches, kOwnPatches * C::kTeams>(own * C::kTeams + team);
  }
  TC_INLINE int row_of(int own) const { return top + patch_of(own) % kThreadRows * 8; }
  TC_INLINE int run_of(int own) const {
    // Where the band is a constant, its patches share their Column.
    const unsigned patch = kThreadRows % C::kTeams == 0 ? own * C::kTeams : patch_of(own);
    return first_run + patch / kThreadRows * 4;
  }
  TC_INLINE static int safe_row(int row) { return clamped<C::kRows, kRowReach>(row); }
  TC_INLINE static int safe_run(int run) { return clamped<kRuns, kRunReach>(run); }

  TC_INLINE void fetch(int first) {
#pragma unroll
    for (int i = 0; i < C::kBatch; ++i) {
      if (first + i >= kOwnPatches) break;
      epilogue.fetch_column(safe_run(run_of(first + i)), columns[i]);
      epilogue.fetch(safe_row(row_of(first + i)), safe_run(run_of(first + i)), fetched[i]);
    }
  }

  // The inbox takes the place of the rings.
  TC_INLINE void exchange(const Team& own, Piece* inbox) const {
    __syncthreads();
#pragma unroll
    for (int patch = 0; patch < kPatches; ++patch) {
      float values[8];
      gather_run(own.sums[patch % kThreadRows / 2], patch / kThreadRows, patch % 2, values);
      Piece* to = inbox + (patch * C::kTeams + team) * 2;
      to[0][own.lane] = make_float4(values[0], values[1], values[2], values[3]);
      to[1][own.lane] = make_float4(values[4], values[5], values[6], values[7]);
    }
    __syncthreads();
  }

  TC_INLINE void finish(const Team& own, Piece* inbox) {
    if constexpr (C::kTeams > 1) exchange(own, inbox);
#pragma unroll
    for (int i = 0; i < kOwnPatches; ++i) {
      if (i % C::kBatch == 0 && (i > 0 || !C::kFetchEarly)) fetch(i);
      float values[8];
      if constexpr (C::kTeams > 1) {
        const Piece* from = inbox + patch_of(i) * C::kTeams * 2;
        add_pieces<C::kTeams, 2, C::kIntegers>(from, own.lane, values);
        add_pieces<C::kTeams, 2, C::kIntegers>(from + 1, own.lane, values + 4);
      } else {
        gather_run(own.sums[i % kThreadRows / 2], i / kThreadRows, i % 2, values);
      }
      epilogue.finish(safe_row(row_of(i)), safe_run(run_of(i)), values, columns[i % C::kBatch],
                      fetched[i % C::kBatch],
                      is_inside<kPatches, kOwnPatches * C::kTeams>(i * C::kTeams + team) &&
                          is_inside<C::kRows, kRowReach>(row_of(i)) &&
                          is_inside<kRuns, kRunReach>(run_of(i)));
    }
  }
};

template <class C, class Epilogue>
TC_INLINE void warp_gemm(const void* input, const void* weights, const Epilogue& epilogue) {
  using Team = WarpTeam<C>;
  using Finish = WarpFinish<C, Epilogue>;
  extern __shared__ __align__(128) Piece warp_gemm_memory[];
  constexpr unsigned kTilesAcross = ceil_div(C::kColumns, C::kTileColumns);
  const int tiles_down = ceil_div(epilogue.rows_in_use(), C::kTileRows);
  if (tiles_down < ceil_div(C::kRows, C::kTileRows) && blockIdx.x >= tiles_down * kTilesAcross) {
    return;
  }
  reach<C>(kAtOnce);

  // Blocks go down a panel of kPanel tiles before they go across, and so share weights in L2.
  const int panel_top = blockIdx.x / (C::kPanel * kTilesAcross) * C::kPanel;
  const unsigned in_panel = blockIdx.x % (C::kPanel * kTilesAcross);
  const unsigned height = C::kPanel == 1 ? 1 : least(tiles_down - panel_top, C::kPanel);
  const int tile_down = panel_top + in_panel % height;
  const int first_row = (C::kBackward ? tiles_down - 1 - tile_down : tile_down) * C::kTileRows;
  const int first_column = in_panel / height * C::kTileColumns;

  const unsigned number = C::kTeams == 1 ? 0 : static_cast<unsigned>(warp_index()) / Team::kWarps;
  const unsigned warp = static_cast<unsigned>(warp_index()) % Team::kWarps;
  const unsigned thread = threadIdx.x % (32 * Team::kWarps);
  Team team{{static_cast<const char*>(input), thread, first_row},
            {static_cast<const char*>(weights) + 1LL * first_column * C::kRowBytes, thread},
            shared_address(warp_gemm_memory) + number * Team::kRingBytes,
            static_cast<int>(number),
            static_cast<int>(warp / C::kWarpsAcross * Team::kWarpRows),
            static_cast<int>(warp % C::kWarpsAcross * Team::kWarpColumns)};
  Finish finish{epilogue, number, first_row + team.warp_row + team.lane / 4,
                (first_column + team.warp_column) / 8 + team.lane % 4};
  team.fill_ring();
  if constexpr (C::kFetchEarly) finish.fetch(0);
  if constexpr (C::kPrefetchWeights) {
    // The blocks that need the same weights share out the later steps.
    team.weights.prefetch(team.first_step + C::kStages + tile_down, tiles_down,
                          team.first_step + team.steps);
  }
  if constexpr (C::kFetchEarly && Team::kMostSteps <= 2) issue_now();
  team.multiply_all();
  reach<C>(kAfterProducts);
  finish.finish(team, warp_gemm_memory + warp * Finish::kPatches * C::kTeams * 2);
}

// Adds the sums that kSplit blocks have stored, in a fixed order. A thread finishes a run of four.
template <class C, class Epilogue>
TC_INLINE void add_splits(const float* partial_sums, const Epilogue& epilogue) {
  constexpr unsigned kRuns = ceil_div(C::kColumns, 4);
  constexpr int kPitch = round_up(C::kColumns, 8) / 4;
  const unsigned item = blockIdx.x * C::kThreads + threadIdx.x;
  const int row = item / kRuns, run = item % kRuns;
  const unsigned place = row * kPitch + run;
  if (row >= epilogue.rows_in_use()) return;
  reach<C>(kAtOnce);
  typename Epilogue::Column column;
  typename Epilogue::Fetched fetched;
  epilogue.fetch_column(run, column);
  wait_for_inputs();
  reach<C>(kAfterWait);
  epilogue.fetch(row, run, fetched);
  float values[4];
  add_pieces<C::kSplit, C::kSplitPieces, C::kIntegers>(
      reinterpret_cast<const Piece*>(partial_sums) + place / 32, place % 32, values);
  reach<C>(kAfterProducts);
  epilogue.finish(row, run, values, column, fetched);
}

}  // namespace tc
