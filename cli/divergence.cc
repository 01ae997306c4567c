#include "cli/divergence.h"

#include <algorithm>

#include "cli/origins.h"
#include "compiler/passes/inline_calls.h"
#include "compiler/support/status_macros.h"

namespace graft {
namespace {

Values InputsOf(const Op& op) {
  Values inputs = CapturedValues(op);
  inputs.insert(inputs.end(), op.operands.begin(), op.operands.end());
  return inputs;
}

// The places at which a function can be cut short.
class Cuts {
 public:
  Cuts(const Function& function, const std::vector<int>& results)
      : function_(function), last_use_(function.value_count(), -1) {
    const std::vector<const Op*>& ops = function.body.ops;
    for (int result : results) last_use_[function.body.results[result].id()] = ops.size();
    for (int place = std::ssize(ops) - 1; place >= 0; --place) {
      if (!IsNeeded(*ops[place]) && !HasEffects(*ops[place])) continue;
      for (Value input : InputsOf(*ops[place])) {
        last_use_[input.id()] = std::max(last_use_[input.id()], place);
      }
    }
    // What follows from constants alone is folded by the evaluator itself.
    std::vector<bool> is_folded(function.value_count());
    for (int place = 0; place < std::ssize(ops); ++place) {
      const Op& op = *ops[place];
      const Values inputs = InputsOf(op);
      const bool folds = op.Is<ConstantOp>() ||
                         (!inputs.empty() &&
                          std::ranges::all_of(inputs, [&](Value v) { return is_folded[v.id()]; }));
      for (Value result : op.results) is_folded[result.id()] = folds;
      if (!folds && IsNeeded(op)) places_.push_back(place);
    }
  }

  int count() const { return static_cast<int>(places_.size()); }
  const Op& OpAt(int cut) const { return *function_.body.ops[places_[cut]]; }

  // The function up to and including the op at `cut`, which returns the values needed later.
  Function Before(int cut) const {
    Function shortened = function_;
    shortened.body.ops.resize(places_[cut] + 1);
    shortened.body.results.clear();
    std::vector<std::string> names;
    for (int earlier = cut; earlier >= 0; --earlier) {
      for (Value value : OpAt(earlier).results) {
        if (last_use_[value.id()] <= places_[cut]) continue;
        names.push_back(absl::StrCat("value", names.size()));
        shortened.body.results.push_back(value);
      }
    }
    shortened.signature.result = FlatTree(std::move(names));
    shortened.signature.donations.clear();
    shortened.signature.assigns.clear();
    return shortened;
  }

 private:
  bool IsNeeded(const Op& op) const {
    return std::ranges::any_of(op.results, [&](Value v) { return last_use_[v.id()] >= 0; });
  }

  const Function& function_;
  std::vector<int> last_use_;  // By value: a place among the ops, or -1.
  std::vector<int> places_;
};

// Takes the marks off, and returns the calls that had one.
std::vector<int> MarkedCalls(CodeSummary::FunctionSummary& function) {
  std::vector<int> marked;
  for (int index = 0; index < std::ssize(function.calls); ++index) {
    size_t marks = 0;
    for (std::string& origin : function.calls[index].origins) {
      marks += std::erase(origin, kOriginMark);
    }
    if (marks > 0) marked.push_back(index);
  }
  return marked;
}

}  // namespace

absl::StatusOr<std::optional<Divergence>> FindDivergence(const Module& module,
                                                         const std::string& function,
                                                         const std::vector<int>& differing,
                                                         const Target& target, const Trial& trial) {
  GRAFT_ASSIGN_OR_RETURN(const Module inlined, InlineCalls(module));
  const Cuts cuts(*inlined.Find(function), differing);
  Module shortened = inlined;
  Divergence found;
  int low = 0, high = cuts.count();
  while (low < high) {
    const int middle = low + (high - low) / 2;
    shortened.functions = {cuts.Before(middle)};
    GRAFT_ASSIGN_OR_RETURN(const std::optional<std::string> difference, trial(shortened));
    if (difference) {
      high = middle;
      found.difference = *difference;
    } else {
      low = middle + 1;
    }
  }
  if (low == cuts.count()) return std::nullopt;

  found.op = OriginOf(cuts.OpAt(low));
  GRAFT_ASSIGN_OR_RETURN(CodeSummary summary,
                         SummarizeWithOrigins(inlined, target, &cuts.OpAt(low)));
  found.function = std::move(summary.functions[inlined.Find(function) - inlined.functions.data()]);
  found.calls = MarkedCalls(found.function);
  return found;
}

}  // namespace graft
