#pragma once

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

// Computes with real and imaginary parts. Afterwards the only complex values are
// parameters that are bitcast to real, and results that are bitcast from real.
// Requires that there are no calls.
absl::StatusOr<Function> ExpandComplex(const Function& function);

}  // namespace graft
