// The nested structure of a function's arguments and results.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace graft {

// Structure only: the leaves, taken depth first, stand for a flat list of tensors.
struct Tree {
  // The values equal those of the runtime's graft_node_kind.
  enum class Kind : uint8_t { kLeaf, kNone, kTuple, kList, kDict, kNamedTuple };

  Kind kind = Kind::kLeaf;
  std::vector<Tree> children;
  // One for each child of a dict or named tuple, in leaf order, all different.
  std::vector<std::string> keys;
  // Of a named tuple; may be empty.
  std::string type_name;

  bool has_keys() const { return kind == Kind::kDict || kind == Kind::kNamedTuple; }
  int LeafCount() const;
  friend bool operator==(const Tree&, const Tree&) = default;
};

// A named tuple whose fields are all leaves.
Tree FlatTree(std::vector<std::string> names);

struct Signature {
  // A named tuple with one field for each argument.
  Tree arguments = FlatTree({});
  Tree result;
  // Set for ONNX, where both trees are flat and a leaf's path is its own name.
  bool leaves_by_name = false;

  // The caller may pass one buffer as both of these leaves, which have one type.
  struct Donation {
    int argument;
    int result;
    friend bool operator==(const Donation&, const Donation&) = default;
  };
  std::vector<Donation> donations;

  // Names of the module's variables, each at most once in a list. After its argument leaves, a
  // function has one parameter for each of `reads`: the value when the call starts. After its
  // result leaves it has one result for each of `assigns`: the value if the call succeeds.
  // A call op passes and receives these like any other operands and results.
  std::vector<std::string> reads;
  std::vector<std::string> assigns;

  // Paths such as `params/layers/0/w` and `result/loss`, in leaf order.
  std::vector<std::string> ArgumentPaths() const;
  std::vector<std::string> ResultPaths() const;
  friend bool operator==(const Signature&, const Signature&) = default;
};

// Writes `~` as `~0` and `/` as `~1`.
std::string EscapePathKey(const std::string& key);

}  // namespace graft
