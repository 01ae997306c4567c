#pragma once

#include "absl/status/status.h"
#include "cli/options.h"
#include "compiler/ir/graph.h"

namespace graft {

// Prints a module's functions, trees, ops, kernels and memory, and draws them if asked to.
absl::Status Inspect(const Module& module, const Options& options);

}  // namespace graft
