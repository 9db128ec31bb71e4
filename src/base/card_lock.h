#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string_view>

// One measurement at a time uses a card, whichever of this user's processes makes it.
namespace dynotune {

/// Waits for the card, calling `on_wait` first if another process has it. A process that has it
/// may take it again. Returns the ticket for unlock_card.
int lock_card(std::string_view card, const std::function<void()>& on_wait = {});
void unlock_card(int ticket);

class CardLock {
 public:
  explicit CardLock(std::string_view card) : ticket_(lock_card(card)) {}
  CardLock(const CardLock&) = delete;
  CardLock& operator=(const CardLock&) = delete;
  ~CardLock() { unlock_card(ticket_); }

 private:
  int ticket_;
};

/// As CardLock, which a process's threads share: this makes them take turns too. A device with no
/// name has no lock.
class ThreadsTurn {
 public:
  explicit ThreadsTurn(std::string_view card);

 private:
  std::unique_lock<std::mutex> among_threads_;
  std::optional<CardLock> among_processes_;
};

}  // namespace dynotune
