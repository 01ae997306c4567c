#pragma once

#include "absl/status/status.h"
#include "compiler/ir/graph.h"
#include "schedules/target.h"

namespace graft {

// Prints the exported functions' trees, ops, kernels and memory. A model that
// cannot be compiled still shows its trees and ops, and why.
absl::Status Inspect(const Module& module, const Target& target, bool as_json);

}  // namespace graft
