#pragma once

#include "absl/status/status.h"
#include "compiler/ir/graph.h"

namespace graft {

// Checks scopes of values and symbols, types, signatures, calls and limits.
absl::Status Verify(const Module& module);

}  // namespace graft
