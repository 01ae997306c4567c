#pragma once

#include "compiler/codegen/codegen.h"
#include "compiler/plan/planner.h"

namespace graft {

// Calls are listed in the order of ForEachKernelStep.
CodeSummary SummarizeProgram(Program& program);

}  // namespace graft
