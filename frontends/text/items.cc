#include "frontends/text/items.h"

#include <array>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/limits.h"
#include "compiler/support/overloaded.h"

namespace graft::text {
namespace {

using Kind = Tree::Kind;

void SortByKey(Node& dict) {
  std::vector<Node> sorted;
  for (auto& [key, place] : dict.places) {
    sorted.push_back(std::move(dict.children[place]));
    place = sorted.size() - 1;
  }
  dict.children = std::move(sorted);
}

// A dataset never changes, so nothing of it need be carried.
Values CarriedBy(const Item& item) {
  return std::visit(Overloaded{
                        [](Value value) { return Values{value}; },
                        [](const Dataset&) { return Values(); },
                        [](const DatasetIterator& iterator) { return iterator.state(); },
                        [](const OptionalElement& optional) { return optional.values(); },
                    },
                    item);
}

const Dataset* DatasetOf(const Item& item) {
  const auto* iterator = std::get_if<DatasetIterator>(&item);
  return iterator != nullptr ? &iterator->dataset() : std::get_if<Dataset>(&item);
}

}  // namespace

Items AsItems(const Values& values) { return {values.begin(), values.end()}; }

std::string KindName(const Item& item) {
  static constexpr std::array kNames = {"a tensor", "a dataset", "an iterator", "an optional"};
  return kNames[item.index()];
}

Values Carried(const Items& items) {
  Values values;
  for (const Item& item : items) values = Joined(std::move(values), CarriedBy(item));
  return values;
}

Items Uncarried(const Items& like, const Values& values) {
  Items items;
  auto next = values.begin();
  for (const Item& model : like) {
    const Values own(next, next + std::ssize(CarriedBy(model)));
    next += std::ssize(own);
    std::visit(Overloaded{
                   [&](Value) { items.emplace_back(own.front()); },
                   [&](const Dataset& dataset) { items.emplace_back(dataset); },
                   [&](const DatasetIterator& old) { items.emplace_back(old.WithState(own)); },
                   [&](const OptionalElement& old) { items.emplace_back(old.WithValues(own)); },
               },
               model);
  }
  return items;
}

std::string Mismatch(const Items& like, const Items& items) {
  for (size_t i = 0; i < std::min(like.size(), items.size()); ++i) {
    const std::string which = absl::StrCat("value ", i + 1, " is ", KindName(items[i]));
    if (like[i].index() != items[i].index()) return which + ", not " + KindName(like[i]);
    const Dataset* dataset = DatasetOf(like[i]);
    if (dataset != nullptr && !dataset->SamePipeline(*DatasetOf(items[i]))) {
      return which + " of another pipeline";
    }
    const auto* optional = std::get_if<OptionalElement>(&like[i]);
    if (optional != nullptr && optional->element_types().types !=
                                   std::get<OptionalElement>(items[i]).element_types().types) {
      return which + " of other types";
    }
  }
  if (like.size() == items.size() || Carried(like).size() != Carried(items).size()) return "";
  return absl::StrCat("there are ", items.size(), " values, not ", like.size());
}

Tree Flatten(Node& node, std::vector<Node*>& leaves) {
  Tree tree{node.kind, {}, std::vector<std::string>(node.places.size()), node.type_name};
  for (const auto& [key, place] : node.places) tree.keys[place] = key;
  if (node.kind == Kind::kLeaf) {
    node.leaf_index = static_cast<int>(leaves.size());
    leaves.push_back(&node);
  }
  for (Node& child : node.children) tree.children.push_back(Flatten(child, leaves));
  return tree;
}

void AppendLeaves(const Node& node, Values& values) {
  if (node.kind == Kind::kLeaf) values.push_back(std::get<Value>(node.item));
  for (const Node& child : node.children) AppendLeaves(child, values);
}

int64_t NodeCount(const Node& node) {
  int64_t count = 1;
  for (const Node& child : node.children) count += NodeCount(child);
  return count;
}

Node ParseTree(Scanner& scanner, int depth, const std::function<Node()>& parse_leaf) {
  Node node{.kind = Kind::kNone};
  if (depth > kMaxNesting) {
    scanner.FailAt(scanner.Position(),
                   absl::StrCat("the tree nests deeper than the limit of ", kMaxNesting));
  } else if (scanner.Accept('(')) {
    node.kind = Kind::kTuple;
    ParseChildren(scanner, node, ')', depth, parse_leaf);
  } else if (scanner.Accept('[')) {
    node.kind = Kind::kList;
    ParseChildren(scanner, node, ']', depth, parse_leaf);
  } else if (scanner.AcceptWord("named")) {
    node.kind = Kind::kNamedTuple;
    if (scanner.Peek() != '(') node.type_name = scanner.Name();
    scanner.Expect('(');
    ParseChildren(scanner, node, ')', depth, parse_leaf);
  } else if (const bool ordered = scanner.AcceptWord("ordered"); ordered || scanner.Peek() == '{') {
    node.kind = Kind::kDict;
    scanner.Expect('{');
    ParseChildren(scanner, node, '}', depth, parse_leaf);
    if (!ordered) SortByKey(node);
  } else if (!scanner.AcceptWord("none")) {
    return parse_leaf();
  }
  return node;
}

void ParseChildren(Scanner& scanner, Node& node, char close, int depth,
                   const std::function<Node()>& parse_leaf) {
  scanner.List(close, [&] {
    if (node.kind == Kind::kDict || node.kind == Kind::kNamedTuple) {
      const size_t start = scanner.Position();
      const std::string key = scanner.Key();
      if (!node.places.emplace(key, node.children.size()).second) {
        return scanner.FailAt(start, "the key " + Spelled(key) + " is repeated");
      }
      scanner.Expect(':');
    }
    node.children.push_back(ParseTree(scanner, depth + 1, parse_leaf));
  });
}

const Node* ParseChild(Scanner& scanner, const Node& node) {
  const size_t start = scanner.Position();
  const std::string key = scanner.Key();
  if (const auto found = node.places.find(key); found != node.places.end()) {
    return &node.children[found->second];
  }
  size_t index = 0;
  if (node.places.empty() && absl::SimpleAtoi(key, &index) && index < node.children.size()) {
    return &node.children[index];
  }
  scanner.FailAt(start, "there is nothing named " + Spelled(key) + " here");
  return nullptr;
}

const Node* ParseSteps(Scanner& scanner, const Node* node) {
  while (node != nullptr && scanner.Accept('.')) node = ParseChild(scanner, *node);
  return node;
}

}  // namespace graft::text
