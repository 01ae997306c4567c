#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/codegen/codegen.h"
#include "compiler/plan/planner.h"

namespace graft {

// Objects that define every kernel's symbol, with timers around them if `options` asks.
absl::StatusOr<std::vector<std::string>> CompileProgramKernels(Program& program,
                                                               const CodegenOptions& options);

}  // namespace graft
