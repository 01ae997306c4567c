#include "compiler/passes/inline_calls.h"

#include <map>
#include <string>

#include "compiler/passes/instantiate.h"
#include "compiler/support/status_macros.h"

namespace graft {

absl::StatusOr<Module> InlineCalls(const Module& module) {
  Module inlined = {.variables = module.variables};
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

void ForEachReachedOp(const Module& module, std::vector<const Function*> roots,
                      const std::function<void(const Op&)>& visit) {
  std::map<std::string, const Function*> unseen;
  for (const Function& function : module.functions) unseen[function.name] = &function;
  for (const Function* root : roots) unseen.erase(root->name);
  for (size_t i = 0; i < roots.size(); ++i) {
    ForEachOp(roots[i]->body, [&](const Op& op) {
      visit(op);
      if (!op.Is<CallOp>()) return;
      if (const auto callee = unseen.extract(op.As<CallOp>()->callee)) {
        roots.push_back(callee.mapped());
      }
    });
  }
}

}  // namespace graft
