// What a name in `.graft` text stands for: a tensor, a handle, or a tree of tensors.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "compiler/datasets/dataset.h"
#include "frontends/text/scanner.h"

namespace graft::text {

using Item = std::variant<Value, Dataset, DatasetIterator, OptionalElement>;
using Items = std::vector<Item>;

Items AsItems(const Values& values);
// "a tensor", "a dataset", ...
std::string KindName(const Item& item);

// The tensors that carry `items` through a loop or out of a branch.
Values Carried(const Items& items);
// Items like `like`, made of other such tensors.
Items Uncarried(const Items& like, const Values& values);
// Why `items` cannot take the places of `like`, or empty if only the tensors' types can tell.
std::string Mismatch(const Items& like, const Items& items);

// A tree with its leaves in it.
struct Node {
  Tree::Kind kind = Tree::Kind::kLeaf;
  std::string type_name;
  std::vector<Node> children;
  // For containers with keys, each child's place in `children`.
  std::map<std::string, size_t> places;

  TensorType type;  // Of an argument's leaf, until it has a value.
  Item item;        // Inside a container, always a tensor.
  int leaf_index = 0;
};

// Numbers the leaves, appends them to `leaves`, and returns the structure.
Tree Flatten(Node& node, std::vector<Node*>& leaves);
void AppendLeaves(const Node& node, Values& values);
int64_t NodeCount(const Node& node);

Node ParseTree(Scanner& scanner, int depth, const std::function<Node()>& parse_leaf);
// Reads the children of `node`, up to `close`.
void ParseChildren(Scanner& scanner, Node& node, char close, int depth,
                   const std::function<Node()>& parse_leaf);
// Reads a key or an index, and returns that child. Null on failure.
const Node* ParseChild(Scanner& scanner, const Node& node);
// Follows the dots that come next.
const Node* ParseSteps(Scanner& scanner, const Node* node);

}  // namespace graft::text
