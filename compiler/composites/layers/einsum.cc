#include "compiler/composites/layers/einsum.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "compiler/composites/layers/basics.h"
#include "compiler/ir/limits.h"

namespace graft {
namespace {

// One character for each axis. Those that "..." stands for are below any letter,
// and count down to 1 at the last of them.
using Labels = std::string;

struct Labelled {
  Value value;
  Labels labels;
};

bool Has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

std::optional<Labels> ParseTerm(const std::string& term, int ellipsis_rank) {
  Labels labels;
  bool seen_ellipsis = false;
  for (size_t i = 0; i < term.size(); ++i) {
    if (absl::ascii_isalpha(term[i])) {
      labels += term[i];
    } else if (!seen_ellipsis && term.compare(i, 3, "...") == 0) {
      seen_ellipsis = true;
      for (int axis = ellipsis_rank; axis > 0; --axis) labels += static_cast<char>(axis);
      i += 2;
    } else {
      return std::nullopt;
    }
  }
  return labels;
}

// The axes of "...", then the letters that appear once, in alphabetical order.
Labels ImplicitResult(const std::vector<Labelled>& inputs, int ellipsis_rank) {
  std::map<char, int> counts;
  for (const Labelled& input : inputs) {
    for (char label : input.labels) ++counts[label];
  }
  Labels result = *ParseTerm("...", ellipsis_rank);
  for (const auto& [label, count] : counts) {
    if (count == 1 && label > kMaxRank) result += label;
  }
  return result;
}

Labelled TakeDiagonals(Labelled x) {
  for (int second = 1; second < x.labels.size(); ++second) {
    const char label = x.labels[second];
    const int first = static_cast<int>(x.labels.find(label));
    if (first == second) continue;
    Builder& builder = x.value.builder();
    const Value positions = Positions(
        builder, builder.RequireEqual(x.value.dim(first), x.value.dim(second),
                                      "axes with the same label must have the same size"));
    const Shape sizes = WithDim(WithDim(x.value.shape(), first, 1), second, 1);
    x.value = Squeeze(Gather(x.value, {first, second}, {positions, positions}, sizes),
                      {first + 1, second + 1});
    x.labels = label + x.labels.erase(second, 1).erase(first, 1);
    second = 0;
  }
  return x;
}

// Sums over the axes that nothing needs, and drops those of size 1 that broadcast.
Labelled DropAxes(const Labelled& x, const Labels& needed, const Labels& not_unit) {
  Axes dropped;
  Labels kept;
  for (int axis = 0; axis < x.labels.size(); ++axis) {
    const char label = x.labels[axis];
    if (!Has(needed, label) || (x.value.dim(axis) == 1 && Has(not_unit, label))) {
      dropped.push_back(axis);
    } else {
      kept += label;
    }
  }
  return {dropped.empty() ? x.value : Sum(x.value, dropped), kept};
}

Labelled Contract(const Labelled& a, const Labelled& b, const Labels& needed) {
  DotOp dims;
  Labels batch, free;
  for (int axis = 0; axis < a.labels.size(); ++axis) {
    const char label = a.labels[axis];
    const int other = static_cast<int>(b.labels.find(label));
    if (!Has(b.labels, label)) {
      free += label;
    } else if (Has(needed, label)) {
      dims.lhs_batch.push_back(axis);
      dims.rhs_batch.push_back(other);
      batch += label;
    } else {
      dims.lhs_contracting.push_back(axis);
      dims.rhs_contracting.push_back(other);
    }
  }
  for (char label : b.labels) {
    if (!Has(a.labels, label)) free += label;
  }
  return {Dot(a.value, b.value, dims), batch + free};
}

}  // namespace

Value Einsum(const std::string& equation, const Values& operands) {
  Builder& builder = operands.front().builder();
  const auto fail = [&](const std::string& why) {
    return builder.Fail("the equation \"" + equation + "\" " + why);
  };
  std::string compact = equation;
  std::erase(compact, ' ');
  const std::vector<std::string> sides = absl::StrSplit(compact, "->");
  const std::vector<std::string> terms = absl::StrSplit(sides.front(), ',');
  if (sides.size() > 2) return fail("has more than one arrow");
  if (terms.size() != operands.size()) return fail("needs one term for each input");

  std::vector<Labelled> inputs;
  int widest_ellipsis = 0;
  Labels not_unit;
  std::map<char, size_t> last_use;
  for (size_t i = 0; i < terms.size(); ++i) {
    const int letters = static_cast<int>(std::ranges::count_if(terms[i], absl::ascii_isalpha));
    const int ellipsis_rank = operands[i].rank() - letters;
    const std::optional<Labels> labels = ParseTerm(terms[i], ellipsis_rank);
    if (!labels) return fail("is malformed");
    if (labels->size() != operands[i].rank()) {
      return fail("does not fit the input " + operands[i].type().ToString());
    }
    widest_ellipsis = std::max(widest_ellipsis, ellipsis_rank);
    inputs.push_back({operands[i], *labels});
    for (int axis = 0; axis < labels->size(); ++axis) {
      const char label = (*labels)[axis];
      last_use[label] = i;
      if (operands[i].dim(axis) != 1 && !Has(not_unit, label)) not_unit += label;
    }
  }
  const std::optional<Labels> result = sides.size() == 2 ? ParseTerm(sides[1], widest_ellipsis)
                                                         : ImplicitResult(inputs, widest_ellipsis);
  if (!result) return fail("is malformed");

  Labelled product;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Labels needed = *result;
    for (const auto& [label, last] : last_use) {
      if (last > i) needed += label;
    }
    const Labelled next = DropAxes(TakeDiagonals(inputs[i]), needed + product.labels, not_unit);
    product = i == 0 ? next : DropAxes(Contract(product, next, needed), needed, "");
  }
  if (!std::ranges::is_permutation(*result, product.labels)) {
    return fail("has a result label that is repeated or in no input");
  }
  Axes order;
  for (char label : *result) order.push_back(static_cast<int>(product.labels.find(label)));
  return Transpose(product.value, order);
}

}  // namespace graft
