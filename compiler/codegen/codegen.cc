#include "compiler/codegen/codegen.h"

#include <utility>

#include "compiler/codegen/entry.h"
#include "compiler/ir/verifier.h"
#include "compiler/lower/compile_kernels.h"
#include "compiler/passes/expand_complex.h"
#include "compiler/passes/fold_scales.h"
#include "compiler/passes/inline_calls.h"
#include "compiler/passes/simplify.h"
#include "compiler/plan/layout.h"
#include "compiler/plan/legalize.h"
#include "compiler/plan/planner.h"
#include "compiler/plan/winograd.h"
#include "compiler/support/status_macros.h"

namespace graft {
namespace {

struct Pass {
  const char* name;
  std::function<absl::StatusOr<Function>(const Function&)> run;
};

std::vector<Pass> PassesFor(const Target& target) {
  return {
      {"expand-complex", ExpandComplex},
      // The next two match patterns, which need constants folded and transposes merged.
      {"simplify", Simplify},
      {"fold-scales", FoldScales},
      {"choose-layouts", ChooseLayouts},
      {"simplify", Simplify},
      // Simplifying would undo parts of the rest.
      {"winograd", [&](const Function& function) { return UseWinograd(function, target); }},
      {"legalize", Legalize},
  };
}

absl::Status VerifyAfter(const char* pass, const Function& function) {
  const absl::Status status = Verify({{function}});
  if (status.ok()) return status;
  return absl::InternalError(absl::StrCat("after the ", pass, " pass: ", status.message()));
}

absl::StatusOr<Program> Prepare(const Module& module, const Target& target) {
  GRAFT_ASSIGN_OR_RETURN(Module inlined, InlineCalls(module));
  std::vector<PackedFunction> packed;
  for (Function& function : inlined.functions) {
    for (const Pass& pass : PassesFor(target)) {
      GRAFT_ASSIGN_OR_RETURN(function, pass.run(function));
      GRAFT_RETURN_IF_ERROR(VerifyAfter(pass.name, function));
    }
    GRAFT_ASSIGN_OR_RETURN(packed.emplace_back(), PackProducts(function, target));
    GRAFT_RETURN_IF_ERROR(VerifyAfter("pack-products", packed.back().function));
  }
  return PlanProgram(packed);
}

std::string StoredType(const Kernel& kernel) {
  TensorType type = {kernel.nodes[kernel.outputs[0]].dtype, {}};
  for (const Loop& loop : kernel.loops) type.shape.push_back(loop.extent);
  return type.ToString();
}

}  // namespace

absl::StatusOr<CompiledCode> GenerateCode(const Module& module, const CodegenOptions& options) {
  GRAFT_ASSIGN_OR_RETURN(Program program, Prepare(module, options.target));
  CompiledCode code;
  GRAFT_ASSIGN_OR_RETURN(code.objects,
                         CompileKernels(program.kernels, options.target, options.progress));
  GRAFT_ASSIGN_OR_RETURN(code.objects.emplace_back(), CompileEntries(program, options.target));
  for (int number = 0; number < std::ssize(program.functions); ++number) {
    code.functions.push_back(DescribeEntry(program, number));
  }
  code.weights = std::move(program.weights);
  code.weights_size = program.weights_size;
  return code;
}

absl::StatusOr<CodeSummary> SummarizeCode(const Module& module, const Target& target) {
  GRAFT_ASSIGN_OR_RETURN(Program program, Prepare(module, target));
  CodeSummary summary = {.kernel_count = static_cast<int>(program.kernels.size()),
                         .weights_size = program.weights_size};
  for (int number = 0; number < std::ssize(program.functions); ++number) {
    CodeSummary::FunctionSummary& function = summary.functions.emplace_back();
    function.workspace_size = DescribeEntry(program, number).workspace_size;
    ForEachKernelStep(program.functions[number].steps, [&](const KernelStep& call) {
      const Kernel& kernel = program.kernels[call.kernel];
      function.calls.push_back({call.kernel, kernel.ClassName(), StoredType(kernel), call.origins});
    });
  }
  return summary;
}

}  // namespace graft
