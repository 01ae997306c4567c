#include "cli/origins.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/inline_calls.h"
#include "compiler/support/status_macros.h"
#include "llvm/Support/JSON.h"

namespace graft {
namespace {

class OriginNamer : public Rewriter {
 public:
  explicit OriginNamer(const Op* marked) : marked_(marked) {}

 private:
  Values Rewrite(const Op& op, const Values& operands) override {
    const bool outer = in_marked_;
    in_marked_ |= &op == marked_;
    builder().set_origin(in_marked_ ? OriginOf(op) + kOriginMark : OriginOf(op));
    Values results = Copy(op, operands);
    in_marked_ = outer;
    return results;
  }

  const Op* marked_;
  bool in_marked_ = false;
};

}  // namespace

absl::StatusOr<CodeSummary> SummarizeWithOrigins(const Module& module, const Target& target,
                                                 const Op* marked) {
  GRAFT_ASSIGN_OR_RETURN(Module named, InlineCalls(module));
  for (Function& function : named.functions) {
    GRAFT_ASSIGN_OR_RETURN(function, OriginNamer(marked).Run(function));
  }
  return SummarizeCode(named, target);
}

std::string OriginOf(const Op& op) {
  return op.origin.empty() ? PrimitiveName(op.primitive) : op.origin;
}

std::string ListOrigins(const CodeSummary::KernelCall& call, size_t most) {
  const size_t shown = std::min(call.origins.size(), most);
  std::string list = absl::StrJoin(call.origins.begin(), call.origins.begin() + shown, ", ");
  if (shown < call.origins.size()) {
    absl::StrAppend(&list, " and ", call.origins.size() - shown, " more");
  }
  // A model chooses these bytes, and they go to a terminal.
  std::ranges::replace_if(list, [](unsigned char c) { return c < ' '; }, '?');
  return llvm::json::isUTF8(list) ? list : llvm::json::fixUTF8(list);
}

}  // namespace graft
