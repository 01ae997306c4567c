#pragma once

#include "absl/status/status.h"
#include "compiler/emit/c_interface.h"

namespace graft {

// Lays out the module's state, appends its initial values to the weights, and gives an adapter to
// each function that has strings or variables. Changes nothing for a module with neither.
absl::Status PlanAdapters(const Module& module, CompiledCode& code, CInterface& interface);

}  // namespace graft
