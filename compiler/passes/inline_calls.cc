#include "compiler/passes/inline_calls.h"

#include "compiler/passes/instantiate.h"
#include "compiler/support/status_macros.h"

namespace graft {

absl::StatusOr<Module> InlineCalls(const Module& module) {
  Module inlined;
  for (const Function& function : module.functions) {
    if (!function.exported) continue;
    bool has_calls = false;
    ForEachOp(function.body, [&](const Op& op) { has_calls = has_calls || op.Is<CallOp>(); });
    inlined.functions.push_back(function);
    if (has_calls) {
      GRAFT_ASSIGN_OR_RETURN(inlined.functions.back(), Instantiate(module, function, {}));
    }
  }
  return inlined;
}

}  // namespace graft
