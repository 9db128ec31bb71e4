#include "base/card_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <thread>

#include "base/cancellation.h"
#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"

namespace dynotune {
namespace {

struct HeldCard {
  std::string card;
  int holders = 0;
};

std::mutex held_cards_mutex;
/// By file descriptor.
std::map<int, HeldCard> held_cards;

int open_lock_file(std::string_view card) {
  // Not in the cache or $TMPDIR, which may be shared by machines or differ between ranks.
  const fs::path folder = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
  const fs::path path = folder / fmt::format("dynotune-{}-{:016x}.lock", getuid(), checksum(card));
  const int descriptor = open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
  if (descriptor < 0) fail("cannot open the lock '{}'", path.string());
  return descriptor;
}

void wait_for_lock(int descriptor) {
  // Nothing wakes a blocked flock, so work that can be cancelled keeps asking instead.
  const int mode = CancelScope::current() != nullptr ? LOCK_EX | LOCK_NB : LOCK_EX;
  while (flock(descriptor, mode) != 0 && (errno == EINTR || errno == EWOULDBLOCK)) {
    if (is_cancelled()) {
      close(descriptor);
      throw Cancelled();
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace

int lock_card(std::string_view card, const std::function<void()>& on_wait) {
  {
    const std::scoped_lock lock(held_cards_mutex);
    for (auto& [descriptor, held] : held_cards) {
      if (held.card != card) continue;
      ++held.holders;
      return descriptor;
    }
  }
  const int descriptor = open_lock_file(card);
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    if (on_wait) on_wait();
    wait_for_lock(descriptor);
  }
  const std::scoped_lock lock(held_cards_mutex);
  held_cards[descriptor] = {std::string(card), 1};
  return descriptor;
}

void unlock_card(int ticket) {
  const std::scoped_lock lock(held_cards_mutex);
  if (--held_cards[ticket].holders > 0) return;
  held_cards.erase(ticket);
  // Closing is not enough if a child was forked meanwhile, since it shares the lock.
  flock(ticket, LOCK_UN);
  close(ticket);
}

ThreadsTurn::ThreadsTurn(std::string_view card) {
  static std::mutex one_at_a_time;
  if (card.empty()) return;
  among_threads_ = std::unique_lock(one_at_a_time);
  among_processes_.emplace(card);
}

}  // namespace dynotune
