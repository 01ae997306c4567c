// Running pending operations.
#pragma once

#include <span>
#include <vector>

#include "frontends/trace/node.h"

namespace graft::trace::detail {

// Makes the tensors concrete.
void RunPending(std::span<const Tensor> tensors, Location where);

// Applies a recipe at once, so that its results may have sizes that depend on data.
std::vector<Tensor> RunNow(const Recipe& recipe, const std::vector<Tensor>& operands,
                           Location where);

}  // namespace graft::trace::detail
