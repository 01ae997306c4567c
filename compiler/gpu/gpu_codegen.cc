#include "compiler/gpu/gpu_codegen.h"

#include "compiler/support/status_macros.h"

namespace graft {

absl::StatusOr<CompiledCode> GenerateGpuCode(const Module&, const CodegenOptions& options) {
  return Unsupported("the target ", options.target.name, " is not supported");
}

absl::StatusOr<CodeSummary> SummarizeGpuCode(const Module&, const Target& target) {
  return Unsupported("the target ", target.name, " is not supported");
}

}  // namespace graft
