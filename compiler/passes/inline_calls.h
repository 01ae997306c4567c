#pragma once

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

// Returns the exported functions of a verified module, with no call ops left.
absl::StatusOr<Module> InlineCalls(const Module& module);

// Visits the ops of `roots` and of the functions that they call, each function once.
void ForEachReachedOp(const Module& module, std::vector<const Function*> roots,
                      const std::function<void(const Op&)>& visit);

}  // namespace graft
