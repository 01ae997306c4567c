#include "compiler/passes/lower_exports.h"

#include <string_view>
#include <vector>

#include "compiler/passes/number_strings.h"
#include "compiler/passes/variables.h"
#include "compiler/support/status_macros.h"

namespace graft {

absl::StatusOr<Module> LowerExports(const Module& module) {
  const std::vector<std::string_view> constants = StringConstants(module);
  GRAFT_ASSIGN_OR_RETURN(Module lowered, LowerVariables(module));
  for (Function& function : lowered.functions) {
    GRAFT_ASSIGN_OR_RETURN(function, NumberStrings(function, constants));
  }
  return lowered;
}

}  // namespace graft
