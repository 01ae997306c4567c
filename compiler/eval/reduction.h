// Ops that apply a scalar region. Their results have elements, and `extents` is theirs.
#pragma once

#include <vector>

#include "compiler/ir/graph.h"

namespace graft::eval {

using Tensors = std::vector<Tensor>;

Tensors Reduce(const ReduceOp& op, const Block& region, Tensors operands, const Extents& extents);
Tensors ReduceWindow(const ReduceWindowOp& op, const Block& region, Tensors operands,
                     const Extents& extents);
Tensors Scan(const ScanOp& op, const Block& region, Tensors operands);
Tensors Sort(const SortOp& op, const Block& region, Tensors operands);
// Updates in place each target whose bytes nothing shares.
Tensors Scatter(const ScatterOp& op, const Block& region, Tensors operands);

}  // namespace graft::eval
