#pragma once

#include <set>

#include "region/program.h"

// What the passes over a Program share.
namespace dynotune::passes {

inline int written_by(const PlacedRegion& placed) {
  return placed.buffers[placed.region.kernel.buffer];
}

/// With those of its further stores.
std::set<int> all_written_by(const PlacedRegion& placed);

/// Whether no run-time value reaches it.
bool is_constant_in(const Region& region, const ir::Expr& expr);

/// Moves the regions that run at load before the others, and returns the first of those others.
std::vector<PlacedRegion>::iterator put_constants_first(Program& program);

/// `host`'s number for the program's buffer `number`, which it gains if need be.
int take_buffer(PlacedRegion& host, int number, const ir::Buffer& buffer);

/// `expr` of `from`, with its buffers as `host` numbers them.
ir::Expr moved_into(PlacedRegion& host, const ir::Expr& expr, const PlacedRegion& from);

/// Leaves out the buffers that it no longer uses, so that it waits for none of them.
void drop_unused_buffers(PlacedRegion& placed);

}  // namespace dynotune::passes
