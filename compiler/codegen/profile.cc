#include "compiler/codegen/profile.h"

#include "compiler/lower/compile_kernels.h"
#include "compiler/support/status_macros.h"

namespace graft {

absl::StatusOr<std::vector<std::string>> CompileProgramKernels(Program& program,
                                                               const CodegenOptions& options) {
  if (options.profile) return Unsupported("--profile is not supported");
  return CompileKernels(program.kernels, options.target, options.progress);
}

}  // namespace graft
