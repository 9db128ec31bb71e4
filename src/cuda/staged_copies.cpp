#include "cuda/staged_copies.h"

#include <algorithm>
#include <cstring>

#include "base/parallel.h"
#include "base/shape.h"

namespace dynotune::cuda {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 20;
constexpr size_t kStagePieces = 32;
constexpr size_t kCopyingThreads = 4;

}  // namespace

void StagedCopies::in_pieces(size_t bytes, const PieceCopy& copy) {
  std::list<Stage> taken;
  if (const std::scoped_lock lock(mutex_); !idle_.empty())
    taken.splice(taken.end(), idle_, idle_.begin());
  if (taken.empty()) {
    taken.push_back({allocate_mapped(ordinal_, kStagePieces * kPieceBytes)});
    std::generate_n(std::back_inserter(taken.front().moved), kStagePieces,
                    [] { return make_event(false); });
  }
  const Stage& stage = taken.front();
  const auto pieces = static_cast<size_t>(ceil_div(bytes, kPieceBytes));
  // A thread has places of its own, which it takes in turn.
  parallel_for(kCopyingThreads, [&](size_t thread) {
    const ContextScope scope(ordinal_);
    for (size_t piece = thread; piece < pieces; piece += kCopyingThreads) {
      const size_t place = piece % kStagePieces;
      CUDA_CALL(cuEventSynchronize, stage.moved[place].get());
      copy(piece * kPieceBytes, std::min(kPieceBytes, bytes - piece * kPieceBytes),
           static_cast<char*>(stage.memory.get()) + place * kPieceBytes, stage.moved[place].get());
    }
  });
  const std::scoped_lock lock(mutex_);
  idle_.splice(idle_.end(), taken);
}

void StagedCopies::to_device(void* to, const void* from, size_t bytes, CUstream stream) {
  in_pieces(bytes, [&](size_t offset, size_t count, void* pinned, CUevent moved) {
    std::memcpy(pinned, static_cast<const char*>(from) + offset, count);
    CUDA_CALL(cuMemcpyHtoDAsync, device_pointer(to) + offset, pinned, count, stream);
    CUDA_CALL(cuEventRecord, moved, stream);
  });
}

void StagedCopies::to_host(void* to, const void* from, size_t bytes, CUstream stream) {
  in_pieces(bytes, [&](size_t offset, size_t count, void* pinned, CUevent moved) {
    CUDA_CALL(cuMemcpyDtoHAsync, pinned, device_pointer(from) + offset, count, stream);
    CUDA_CALL(cuEventRecord, moved, stream);
    CUDA_CALL(cuEventSynchronize, moved);
    std::memcpy(static_cast<char*>(to) + offset, pinned, count);
  });
}

}  // namespace dynotune::cuda
