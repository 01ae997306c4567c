#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

// Runs the executables' own main with the evaluator in place of compiled code.
// Returns the exit status.
absl::StatusOr<int> RunReference(const Module& module, const std::vector<const char*>& argv);

}  // namespace graft
