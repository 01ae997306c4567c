#pragma once

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

// Folds constants, merges equal ops and applies rules that change no value.
// Requires that there are no calls.
absl::StatusOr<Function> Simplify(const Function& function);

}  // namespace graft
