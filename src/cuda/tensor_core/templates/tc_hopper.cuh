// Hopper's mbarriers, TMA, clusters and warpgroup instructions. Shared memory is named by
// 32-bit addresses throughout.
namespace tc {

struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

TC_INLINE bool elect_one() {
  unsigned elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

TC_INLINE void init_barrier(unsigned barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

TC_INLINE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

TC_INLINE void arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

TC_INLINE void arrive_expecting(unsigned barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

#define TC_TRY_WAIT(scope)                                               \
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.acquire." scope \
               ".shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"   \
               : "=r"(done)                                              \
               : "r"(barrier), "r"(parity)                               \
               : "memory")

template <bool kAcrossCluster = false>
TC_INLINE void wait(unsigned barrier, unsigned parity) {
  unsigned done;
  do {
    if constexpr (kAcrossCluster) {
      TC_TRY_WAIT("cluster");
    } else {
      TC_TRY_WAIT("cta");
    }
  } while (!done);
}

TC_INLINE void sync_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

TC_INLINE void sync_group(int group) {
  asm volatile("bar.sync %0, 128;" ::"r"(group + 1) : "memory");
}

TC_INLINE unsigned in_block(unsigned address, int rank) {
  unsigned mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

TC_INLINE void arrive_in_block(unsigned barrier, int rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(barrier, rank))
               : "memory");
}

// Both addresses come from in_block().
TC_INLINE void send(unsigned to, const float* values, unsigned barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, "
      "[%5];" ::"r"(to),
      "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]), "r"(barrier)
      : "memory");
}

TC_INLINE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

TC_INLINE void prefetch_to_l2(const void* from, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}

// A copy lands at `to` and counts its bytes at `barrier`, in each of `blocks` if kMulticast.
// kPolicy tells L2 how long to keep what was read.
template <bool kMulticast = false, unsigned long long kPolicy = 1ULL << 60>
struct Destination {
  unsigned to;
  unsigned barrier;
  unsigned short blocks;

#define TC_COPY_AS(text, ...) \
  asm volatile(text ::"r"(to), "r"(barrier), "h"(blocks), "l"(kPolicy), __VA_ARGS__ : "memory")
#define TC_COPY(kind, source, ...)                                                               \
  if constexpr (kMulticast) {                                                                    \
    TC_COPY_AS("cp.async.bulk" kind                                                              \
               ".mbarrier::complete_tx::bytes.multicast::cluster"                                \
               ".L2::cache_hint [%0], " source ", %2, %3;",                                      \
               __VA_ARGS__);                                                                     \
  } else {                                                                                       \
    TC_COPY_AS("cp.async.bulk" kind ".mbarrier::complete_tx::bytes.L2::cache_hint [%0], " source \
               ", %3;",                                                                          \
               __VA_ARGS__);                                                                     \
  }

  TC_INLINE void copy_bytes(const void* from, int bytes) const {
      TC_COPY(".shared::cluster.global", "[%4], %5, [%1]", "l"(from), "r"(bytes))}

  TC_INLINE void copy_box(const TensorMap& map, int column, int row) const {
      TC_COPY(".tensor.2d.shared::cluster.global", "[%4, {%5, %6}], [%1]", "l"(&map), "r"(column),
              "r"(row))}

  TC_INLINE void copy_box(const TensorMap& map, int column, int row, int head, int batch) const {
      TC_COPY(".tensor.4d.shared::cluster.global", "[%4, {%5, %6, %7, %8}], [%1]", "l"(&map),
              "r"(column), "r"(row), "r"(head), "r"(batch))}

  // One tap of consecutive windows, of which the first has its corner at (x, y).
  TC_INLINE void copy_tap(const TensorMap& map, int channel, int x, int y, int image,
                          unsigned short dx, unsigned short dy) const {
    TC_COPY(".tensor.4d.shared::cluster.global.im2col", "[%4, {%5, %6, %7, %8}], [%1], {%9, %10}",
            "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(dx), "h"(dy))
  }
};

// Describes a matrix whose rows are kRowBytes long, and swizzled over that length. The swizzle
// goes by address, so the matrix may start at any row of what was copied.
template <int kRowBytes>
TC_INLINE unsigned long long describe_matrix(unsigned place) {
  constexpr unsigned long long kSwizzle = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : 3;
  constexpr unsigned long long kEightRows = 8 * kRowBytes / 16;
  return kSwizzle << 62 | kEightRows << 32 | place;
}

// A place counts sixteens of bytes. A transposed matrix of over 64 columns lies in slices.
TC_INLINE unsigned place_of(unsigned address, unsigned slice_bytes = 16) {
  return slice_bytes / 16 << 16 | (address & 0x3ffff) >> 4;
}

TC_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TC_INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
TC_INLINE void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from reading a sum before the wait for its products.
TC_INLINE void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
TC_INLINE void pin(int& sum) { asm volatile("" : "+r"(sum)::"memory"); }
TC_INLINE void pin(unsigned& pair) { asm volatile("" : "+r"(pair)::"memory"); }

template <class T, int kCount>
TC_INLINE void pin_all(T (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) pin(values[i]);
}

template <int kCount>
TC_INLINE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
TC_INLINE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

}  // namespace tc
