#include "compiler/kernel/costs.h"

#include <algorithm>
#include <set>

#include "compiler/ir/primitives.h"

namespace graft {
namespace {

using Kind = Node::Kind;

// The nodes that `roots` need, not counting those inside reductions.
std::vector<const Node*> NodesBehind(const Kernel& kernel, const std::vector<NodeId>& roots) {
  std::vector<bool> is_needed(kernel.nodes.size());
  for (NodeId root : roots) is_needed[root] = true;
  std::set<std::string> symbols;
  std::vector<const Node*> needed;
  for (NodeId id = static_cast<NodeId>(kernel.nodes.size()) - 1; id >= 0; --id) {
    const Node& node = kernel.nodes[id];
    const bool is_used_index = node.kind == Kind::kClampedIndex &&
                               symbols.contains(IndexSymbol(static_cast<int>(node.number)));
    if (!is_needed[id] && !is_used_index) continue;
    needed.push_back(&node);
    node.index.CollectSymbols(symbols);
    for (NodeId operand : node.operands) is_needed[operand] = true;
  }
  return needed;
}

// A rough count.
double InstructionsOf(const Node& node) {
  if (node.kind == Kind::kApply && InfoOf(static_cast<ScalarFn>(node.number)).expensive) return 24;
  return node.kind == Kind::kLiteral ? 0 : node.kind == Kind::kLoad ? 2 : 1;
}

}  // namespace

double InstructionCount(const Kernel& kernel, const std::vector<NodeId>& roots) {
  double count = 1;
  for (const Node* node : NodesBehind(kernel, roots)) count += InstructionsOf(*node);
  return count;
}

double ChainLength(const Kernel& kernel, const std::vector<NodeId>& roots) {
  std::vector<double> lengths;
  for (const Node& node : kernel.nodes) {
    double longest = 0;
    for (NodeId operand : node.operands) longest = std::max(longest, lengths[operand]);
    lengths.push_back(longest + InstructionsOf(node));
  }
  return std::ranges::max(Pick(lengths, roots));
}

int64_t ScatteredLoads(const Kernel& kernel, const std::vector<NodeId>& roots, const Loop& loop) {
  return std::ranges::count_if(NodesBehind(kernel, roots), [&](const Node* node) {
    const std::optional<Dim> stride = StrideOf(node->index, loop.variable);
    return node->kind == Kind::kLoad && stride != Dim(0) && stride != Dim(1);
  });
}

}  // namespace graft
