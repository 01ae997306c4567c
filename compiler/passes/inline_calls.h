#pragma once

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

// Returns the exported functions of a verified module, with no call ops left.
absl::StatusOr<Module> InlineCalls(const Module& module);

}  // namespace graft
