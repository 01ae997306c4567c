#include "compiler/kernel/kernel.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/limits.h"

namespace graft {
namespace {

void AppendLoops(std::string& text, const std::vector<Loop>& loops) {
  for (const Loop& loop : loops) {
    absl::StrAppend(&text, "for ", loop.variable, " ", loop.extent.ToString(), " by ",
                    loop.stride.ToString(), "\n");
  }
}

}  // namespace

std::string IndexSymbol(int variable) { return kIndexSymbolMark + std::to_string(variable); }

std::optional<int> IndexVariable(const std::string& symbol) {
  if (!symbol.starts_with(kIndexSymbolMark)) return std::nullopt;
  int variable = 0;
  for (char digit : symbol.substr(1)) variable = variable * 10 + (digit - '0');
  return variable;
}

bool HasIndexVariable(const Dim& dim) {
  for (const Dim::Term& term : dim.terms()) {
    for (const Dim::AtomRef& atom : term.factors) {
      if (atom->name.starts_with(kIndexSymbolMark) || HasIndexVariable(atom->lhs) ||
          HasIndexVariable(atom->rhs)) {
        return true;
      }
    }
  }
  return false;
}

int64_t Estimate(const Dim& dim) {
  constexpr int64_t kTypicalSymbol = 96;
  const Dim typical = dim.Substitute([](const std::string&) { return Dim(kTypicalSymbol); });
  return std::clamp<int64_t>(typical.constant(), 1, kMaxElements);
}

Dim WithVariable(const Dim& index, int variable, const Dim& value) {
  const std::string symbol = IndexSymbol(variable);
  return index.Substitute([&](const std::string& name) {
    return name == symbol ? std::optional(value) : std::nullopt;
  });
}

std::optional<Dim> StrideOf(const Dim& index, int variable) {
  Dim stride = WithVariable(index, variable, Dim::Symbol(IndexSymbol(variable)) + 1) - index;
  if (HasIndexVariable(stride)) return std::nullopt;
  return stride;
}

std::vector<std::string> Kernel::Symbols() const {
  std::set<std::string> symbols;
  const auto collect = [&](const std::vector<Loop>& nest) {
    for (const Loop& loop : nest) {
      loop.extent.CollectSymbols(symbols);
      loop.stride.CollectSymbols(symbols);
    }
  };
  collect(loops);
  for (const Reduction& reduction : reductions) collect(reduction.loops);
  for (const Node& node : nodes) node.index.CollectSymbols(symbols);
  store_address.CollectSymbols(symbols);
  std::erase_if(symbols, [](const std::string& name) { return IndexVariable(name).has_value(); });
  return {symbols.begin(), symbols.end()};
}

std::string Kernel::Fingerprint() const {
  std::string text =
      absl::StrCat(static_cast<int>(kind), " ", in_place, " ", independent_lanes, " ", tile.rows,
                   "x", tile.columns, " ", tile.streams_weights, " ", static_cast<int>(tile.parts),
                   " ", store_address.ToString(), " if ", store_condition.value_or(-1), "\n");
  AppendLoops(text, loops);
  for (const Node& node : nodes) {
    absl::StrAppend(&text, static_cast<int>(node.kind), " ", static_cast<int>(node.dtype), " ",
                    node.number, " ", node.position, " (", absl::StrJoin(node.operands, ","), ") ",
                    node.index.ToString(), "\n");
  }
  for (const Reduction& reduction : reductions) {
    AppendLoops(text, reduction.loops);
    absl::StrAppend(&text, "reduce ", absl::StrJoin(reduction.initial, ","), " ",
                    absl::StrJoin(reduction.elements, ","), " ",
                    absl::StrJoin(reduction.combined, ","), " ", reduction.multiply_add, "\n");
  }
  return absl::StrCat(text, "store ", absl::StrJoin(outputs, ","));
}

Dim Kernel::StridedAddress() const {
  Dim address = 0;
  for (const Loop& loop : loops) address += Dim::Symbol(IndexSymbol(loop.variable)) * loop.stride;
  return address;
}

TensorType Kernel::StoredType() const {
  TensorType type = {nodes[outputs[0]].dtype, {}};
  for (const Loop& loop : loops) type.shape.push_back(loop.extent);
  return type;
}

std::string Kernel::ClassName() const {
  if (kind == Kind::kContraction) return "contraction";
  if (kind == Kind::kSequential) return "sequential";
  if (std::ranges::any_of(reductions, [&](const Reduction& reduction) {
        return reduction.depth < std::ssize(loops);
      })) {
    return "rows";
  }
  if (!reductions.empty()) return "reduction";
  const bool is_indexed = std::ranges::any_of(
      nodes, [](const Node& node) { return node.kind == Node::Kind::kClampedIndex; });
  return is_indexed ? "indexed" : "pointwise";
}

}  // namespace graft
