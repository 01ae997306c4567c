// Which variables are state, and how functions take them once they are compiled.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

// The variables that an exported function assigns, in the module's order.
std::vector<const Variable*> StateVariables(const Module& module);

// Whether `function` may write the state directly: it assigns no strings, and every check that
// can fail it depends on its dimensions alone, and so is made before any work.
bool UpdatesInPlace(const Module& module, const Function& function);

// Returns the exported functions with no calls and no variables. State variables stay as the last
// parameters and results, which become leaves, with donations where a function updates in place.
// The other variables become constants.
absl::StatusOr<Module> LowerVariables(const Module& module);

}  // namespace graft
