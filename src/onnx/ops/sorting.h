#pragma once

#include "ir/sort.h"
#include "onnx/node.h"

namespace dynotune::onnx {

/// [row, rank], as int32: the positions of the first `count` elements in a stable sort of `keys`
/// along `axis`. Its other axes, flattened, are the rows.
Value sorted_rows(ir::Graph& graph, Value keys, int axis, std::int64_t count, bool is_descending);

/// The same as int64, with the axes of `keys`.
Value sorted_positions(ir::Graph& graph, Value keys, int axis, std::int64_t count,
                       bool is_descending);

}  // namespace dynotune::onnx
