#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <vector>

#include "device/cuda_driver.h"
#include "device/cuda_handles.h"

namespace dynotune::cuda {

/// Large copies between pageable memory and a GPU. The driver stages those on one thread, which is
/// several times slower than the bus. Here a few threads fill or empty pinned memory, piece by
/// piece, while other pieces travel. Threads may share it.
class StagedCopies {
 public:
  explicit StagedCopies(int ordinal) : ordinal_(ordinal) {}

  /// As the driver's, both have finished with the pageable side when they return.
  void to_device(void* to, const void* from, size_t bytes, CUstream stream);
  void to_host(void* to, const void* from, size_t bytes, CUstream stream);

  /// Below this, starting threads costs more than it gains.
  static constexpr size_t kFewestBytes = size_t{4} << 20;

 private:
  struct Stage {
    std::shared_ptr<void> memory;
    /// For each piece, its last transfer.
    std::vector<Event> moved;
  };
  using PieceCopy = std::function<void(size_t offset, size_t bytes, void* pinned, CUevent moved)>;

  void in_pieces(size_t bytes, const PieceCopy& copy);

  int ordinal_;
  std::mutex mutex_;
  std::list<Stage> idle_;
};

}  // namespace dynotune::cuda
