#include "compiler/codegen/codegen.h"

#include <utility>

#include "compiler/codegen/entry.h"
#include "compiler/codegen/prepare.h"
#include "compiler/codegen/profile.h"
#include "compiler/codegen/summary.h"
#include "compiler/gpu/gpu_codegen.h"
#include "compiler/support/status_macros.h"

namespace graft {

absl::StatusOr<CompiledCode> GenerateCode(const Module& module, const CodegenOptions& options) {
  if (options.target.gpu != Target::Gpu::kNone) return GenerateGpuCode(module, options);
  GRAFT_ASSIGN_OR_RETURN(Program program, PrepareForCpu(module, options.target));
  CompiledCode code;
  GRAFT_ASSIGN_OR_RETURN(code.objects, CompileProgramKernels(program, options));
  GRAFT_ASSIGN_OR_RETURN(code.objects.emplace_back(), CompileEntries(program, options.target));
  for (int number = 0; number < std::ssize(program.functions); ++number) {
    code.functions.push_back(DescribeEntry(program, number));
  }
  code.weights = std::move(program.weights);
  code.weights_size = program.weights_size;
  return code;
}

absl::StatusOr<CodeSummary> SummarizeCode(const Module& module, const Target& target) {
  if (target.gpu != Target::Gpu::kNone) return SummarizeGpuCode(module, target);
  GRAFT_ASSIGN_OR_RETURN(Program program, PrepareForCpu(module, target));
  return SummarizeProgram(program);
}

}  // namespace graft
