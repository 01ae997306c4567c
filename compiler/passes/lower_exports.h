#pragma once

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

// The first step of every back end. Returns the exported functions of a verified module with no
// calls, no variables and no strings, in the form that runtime/src/adapter.h calls.
absl::StatusOr<Module> LowerExports(const Module& module);

}  // namespace graft
