#pragma once

#include <set>

#include "region/program.h"

// What the passes over a Program share.
namespace dynotune::passes {

inline int written_by(const PlacedRegion& placed) {
  return placed.buffers[placed.region.kernel.buffer];
}

inline bool is_half_float(Precision precision) {
  return precision == Precision::fp16 || precision == Precision::bf16;
}

/// With those of its further stores.
std::set<int> all_written_by(const PlacedRegion& placed);

/// Whether no run-time value reaches it.
bool is_constant_in(const Region& region, const ir::Expr& expr);

/// Moves the regions that run at load before the others, and returns the first of those others.
std::vector<PlacedRegion>::iterator put_constants_first(Program& program);

/// The addresses of its distinct loads of its own buffer `source`.
std::vector<ir::Expr> addresses_read(Region region, int source);

/// `placed`'s number for the program's buffer `number`, or its count of buffers if it has none.
int own_number(const PlacedRegion& placed, int number);

/// `host`'s number for the program's buffer `number`, which it gains if need be.
int take_buffer(PlacedRegion& host, int number, const ir::Buffer& buffer);

/// `expr` of `from`, with its buffers as `host` numbers them.
ir::Expr moved_into(PlacedRegion& host, const ir::Expr& expr, const PlacedRegion& from);

/// Leaves out the buffers that it no longer uses, so that it waits for none of them.
void drop_unused_buffers(PlacedRegion& placed);

}  // namespace dynotune::passes
