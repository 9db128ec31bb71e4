#pragma once

#include <list>

#include "plan/tactic_choice.h"

namespace dynotune {

/// Lets two products in a row compete as one kernel with their own two. A pair is one more class
/// of regions, at the site of its first product. Whichever form loses leaves its classes.
/// A mean that only the first product reads can be part of the pair.
class ProductPairs {
 public:
  struct Pair {
    /// The numbers of its regions: any reduction that feeds it, then the two products.
    std::vector<size_t> parts;
    /// Both have all the buffers of both.
    Region first;
    PlacedRegion second;
    /// Of its class.
    std::string signature;
    std::optional<bool> is_joined;

    size_t first_number() const { return parts.end()[-2]; }
    size_t second_number() const { return parts.back(); }
  };

  /// Adds to `classes` the pairs that the back end has kernels for, unless the route parts them.
  ProductPairs(const Program& program, std::vector<RegionClass>& classes, Backend& backend,
               Choices& choices);

  /// Where the route left it open, takes the faster form. With no timings a pair stays apart.
  void settle(TimingCache* timings);

  /// A joined pair runs in the place of its second region. Null if none does in that of `number`.
  const Pair* ending_at(size_t number) const;
  /// Whether region `number` is an earlier part of a joined pair.
  bool runs_later(size_t number) const;

 private:
  /// Whether the back end has a kernel for it. `first` stands for all `parts` but the last.
  bool enter(std::vector<size_t> parts, const PlacedRegion& first, bool keeps_hidden,
             Backend& backend);
  RegionClass& class_of(const Pair& pair) const;
  /// Among the classes of single regions.
  RegionClass& class_of(size_t number) const;
  std::optional<bool> wish_of_route(const Pair& pair) const;
  /// Whether none of its parts is in a joined pair.
  bool is_free(const Pair& pair) const;
  void decide(Pair& pair, bool is_joined);
  void drop_empty_classes();

  const Program& program_;
  std::vector<RegionClass>& classes_;
  Choices& choices_;
  /// Classes and tactics refer to these.
  std::list<Pair> pairs_;
};

}  // namespace dynotune
