#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>
#include <vector>

namespace dynotune::cpu {

/// A stable sort of one row at a time: by radix, or by selection where few elements are wanted.
/// Both take linear time in the row's size. It allocates only when it is made.
template <class Key>
class RowSorter {
 public:
  using Code = std::conditional_t<sizeof(Key) == 4, std::uint32_t, std::uint64_t>;
  struct Entry {
    Code code;
    std::int32_t position;

    bool operator<(const Entry& other) const {
      return code != other.code ? code < other.code : position < other.position;
    }
  };

  RowSorter(std::int64_t size, std::int64_t count, bool is_descending)
      : count_(count),
        flip_(is_descending ? ~Code{0} : 0),
        codes_(size),
        entries_(wants_few() ? 2 * count + kLeastSurplus : size),
        spare_(wants_few() ? 0 : size) {}

  /// The first `count` in order, until the next call.
  std::span<const Entry> sort(const Key* keys, std::int64_t stride) {
    const Code flip = flip_;
    Code last = 0;
    for (Code& code : codes_) {
      code = code_of(*keys) ^ flip;
      last = std::max(last, code);
      keys += stride;
    }
    wants_few() ? select_few() : sort_all(last);
    return std::span(entries_).first(count_);
  }

 private:
  static constexpr std::int64_t kLeastSurplus = 16;

  /// Orders as the keys do: the two zeros tie, and NaN is the largest.
  static Code code_of(Key key) {
    constexpr Code kSign = Code{1} << (8 * sizeof(Code) - 1);
    const auto bits = std::bit_cast<Code>(key);
    if constexpr (std::is_floating_point_v<Key>) {
      constexpr auto kInfinity = std::bit_cast<Code>(std::numeric_limits<Key>::infinity());
      const Code size = bits & ~kSign;
      // Masks, since a branch on the sign would often be mispredicted.
      const Code if_negative = Code{0} - (bits >= kSign ? 1 : 0);
      const Code if_nan = Code{0} - (size > kInfinity ? 1 : 0);
      return (kSign + ((size ^ if_negative) - if_negative)) | if_nan;
    } else {
      return std::is_signed_v<Key> ? bits ^ kSign : bits;
    }
  }

  bool wants_few() const { return count_ * kLeastSurplus <= std::ssize(codes_); }

  /// Gathers the elements that beat the last of the best so far, and thins them when room runs out.
  void select_few() {
    const auto first = entries_.begin();
    auto end = first;
    std::int32_t position = 0;
    for (; position < count_; ++position) *end++ = {codes_[position], position};
    Code bar = std::max_element(first, end)->code;
    for (; position < std::ssize(codes_); ++position) {
      if (codes_[position] >= bar) continue;
      *end++ = {codes_[position], position};
      if (end != entries_.end()) continue;
      std::nth_element(first, first + count_ - 1, end);
      end = first + count_;
      bar = end[-1].code;
    }
    std::partial_sort(first, first + count_, end);
  }

  /// Those that tie for `last` place are in order already. A mask or a threshold makes many.
  void sort_all(Code last) {
    Entry* ahead = entries_.data();
    Entry* tied = spare_.data();
    std::int32_t position = 0;
    for (const Code code : codes_) {
      *ahead = {code, position};
      *tied = {code, position++};
      ahead += code != last ? 1 : 0;
      tied += code == last ? 1 : 0;
    }
    std::copy(spare_.data(), tied, ahead);
    constexpr std::int64_t kFewestForRadix = 48;
    if (ahead - entries_.data() < kFewestForRadix) return std::sort(entries_.data(), ahead);
    sort_by_radix({entries_.data(), ahead});
  }

  void sort_by_radix(std::span<Entry> from) {
    const auto digit = [](const Entry& entry, size_t byte) { return entry.code >> 8 * byte & 255; };
    std::array<std::array<std::uint32_t, 256>, sizeof(Code)> counts{};
    for (const Entry& entry : from) {
#pragma GCC unroll 8
      for (size_t byte = 0; byte < sizeof(Code); ++byte) ++counts[byte][digit(entry, byte)];
    }
    std::span<Entry> to = std::span(spare_).first(from.size());
    for (size_t byte = 0; byte < sizeof(Code); ++byte) {
      auto& places = counts[byte];
      if (places[digit(from[0], byte)] == from.size()) continue;
      std::uint32_t total = 0;
      for (std::uint32_t& place : places) total += std::exchange(place, total);
      for (const Entry& entry : from) to[places[digit(entry, byte)]++] = entry;
      std::swap(from, to);
    }
    if (from.data() != entries_.data()) std::ranges::copy(from, entries_.begin());
  }

  std::int64_t count_;
  Code flip_;
  std::vector<Code> codes_;
  std::vector<Entry> entries_;
  std::vector<Entry> spare_;
};

}  // namespace dynotune::cpu
