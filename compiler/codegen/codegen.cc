#include "compiler/codegen/codegen.h"

#include "compiler/support/status_macros.h"

namespace graft {

absl::StatusOr<CompiledCode> GenerateCode(const Module&, const CodegenOptions&) {
  return Unsupported("this build has no back end");
}

absl::StatusOr<CodeSummary> SummarizeCode(const Module&, const Target&) {
  return Unsupported("this build has no back end");
}

}  // namespace graft
