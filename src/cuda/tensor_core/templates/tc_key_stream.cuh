// The copies of tc_long_attention.cuh: which steps of keys a block visits, and their ring of
// stages.
namespace tc {

// As key_blocks.h numbers them.
enum BlockKind { kEmptyBlock, kMaskedBlock, kPlainBlock, kBinaryBlock };

struct BlockTables {
  const unsigned char* kinds;
  const float* bests;
  const long long* bits;
};

// Blocks go through a section of heads whose keys fit L2, the last queries first: under a causal
// mask those take longest.
template <class C>
TC_INLINE int head_in_section() {
  return blockIdx.x / (C::kSectionHeads * C::kTiles) * C::kSectionHeads +
         blockIdx.x % C::kSectionHeads;
}

template <class C>
struct KeyStream {
  static constexpr int kKeySlices = ceil_div(C::kKeyChunks, 4);
  static constexpr int kValueSlices = ceil_div(C::kResultRuns, 16);
  static constexpr int kQuerySliceBytes = 64 * 128;
  static constexpr int kSliceBytes = C::kStepKeys * 128;
  static constexpr int kStagesOffset = C::kGroups * kKeySlices * kQuerySliceBytes;
  static constexpr int kStageBytes = (kKeySlices + kValueSlices) * kSliceBytes;
  static constexpr int kBarrierOffset = kStagesOffset + C::kStages * kStageBytes;
  static constexpr int kBarriers = 4 * C::kStages + 1;
  enum Operand { kKeys, kValues };

  unsigned char* memory;
  int key_count;
  unsigned base = shared_address(memory);
  int head = head_in_section<C>() % C::kHeads;
  int batch = head_in_section<C>() / C::kHeads;
  int tile = C::kTiles - 1 - blockIdx.x / C::kSectionHeads % C::kTiles;

  TC_INLINE int first_query(int group) const { return (tile * C::kGroups + group) * 64; }
  TC_INLINE unsigned queries(int group) const {
    return base + group * kKeySlices * kQuerySliceBytes;
  }
  // A visit is a step that is taken, counted from 0.
  TC_INLINE unsigned rows(Operand operand, unsigned visit) const {
    return base + kStagesOffset + visit % C::kStages * kStageBytes +
           operand * kKeySlices * kSliceBytes;
  }
  TC_INLINE unsigned barrier(int number) const { return base + kBarrierOffset + number * 8; }
  TC_INLINE unsigned filled(Operand operand, unsigned visit) const {
    return barrier(operand * C::kStages + visit % C::kStages);
  }
  TC_INLINE unsigned emptied(Operand operand, unsigned visit) const {
    return filled(operand, visit) + 2 * C::kStages * 8;
  }
  TC_INLINE static unsigned parity(unsigned visit) { return visit / C::kStages % 2; }
  // The queries have landed, and the list is made.
  TC_INLINE unsigned ready() const { return barrier(4 * C::kStages); }

  // The number of visits, then four times each one's step, plus its kind.
  TC_INLINE int* list() const {
    return reinterpret_cast<int*>(memory + kBarrierOffset + kBarriers * 8);
  }
  TC_INLINE int steps() const { return ceil_div(key_count, C::kStepKeys); }
  TC_INLINE int visits() const { return C::kHasKinds ? list()[0] : steps(); }
  TC_INLINE int step_of(int visit) const { return C::kHasKinds ? list()[1 + visit] >> 2 : visit; }
  TC_INLINE int kind_of(int visit) const { return list()[1 + visit] & 3; }
  TC_INLINE bool is_plain(int visit) const {
    constexpr bool kIsWhole = !C::kKeysVary && C::kKeys % C::kStepKeys == 0;
    return C::kPlainScale > 0 && (kIsWhole || (step_of(visit) + 1) * C::kStepKeys <= key_count) &&
           (!C::kHasKinds || kind_of(visit) == kPlainBlock);
  }

  TC_INLINE void make_list(const unsigned char* kinds) const {
    const int lane = threadIdx.x % 32;
    kinds += batch * C::kKindsOfBatch + head * C::kKindsOfHead + tile * C::kKindsOfTile;
    int count = 0;
    for (int step = lane; step - lane < steps(); step += 32) {
      const int kind = step < steps() ? kinds[step] : kEmptyBlock;
      const unsigned taken = __ballot_sync(~0u, kind != kEmptyBlock);
      const int place = count + __popc(taken & ((1u << lane) - 1));
      if (kind != kEmptyBlock) list()[1 + place] = 4 * step + kind;
      count += __popc(taken);
    }
    if (lane == 0 && count == 0) list()[count++ + 1] = kMaskedBlock;
    if (lane == 0) list()[0] = count;
    __syncwarp();
  }

  template <Operand kOperand>
  TC_INLINE void copy(const TensorMap& map, int visit) const {
    if (visit >= C::kStages) wait(emptied(kOperand, visit), parity(visit) ^ 1);
    constexpr int kSlices = kOperand == kKeys ? kKeySlices : kValueSlices;
    arrive_expecting(filled(kOperand, visit), kSlices * kSliceBytes);
    copy_slices<kSlices, kSliceBytes>(
        map, {rows(kOperand, visit), filled(kOperand, visit)}, step_of(visit) * C::kStepKeys,
        head / (kOperand == kKeys ? C::kKeySharers : C::kValueSharers), batch);
  }

  TC_INLINE void produce(const TensorMap& query_map, const TensorMap& key_map,
                         const TensorMap& value_map, const unsigned char* kinds) const {
    if (elect_one()) {
      arrive_expecting(ready(), kStagesOffset);
#pragma unroll
      for (int group = 0; group < C::kGroups; ++group) {
        copy_slices<kKeySlices, kQuerySliceBytes>(query_map, {queries(group), ready()},
                                                  first_query(group), head / C::kQuerySharers,
                                                  batch);
      }
    }
    if constexpr (C::kHasKinds) make_list(kinds);
    if (!elect_one()) return;
    arrive(ready());
    const int count = visits();
    copy<kKeys>(key_map, 0);
#pragma unroll 1
    for (int visit = 0; visit < count; ++visit) {
      if (visit + 1 < count) copy<kKeys>(key_map, visit + 1);
      copy<kValues>(value_map, visit);
    }
  }
};

}  // namespace tc
