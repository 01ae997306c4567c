// Trees of tensors: a Tensor, or a group, tuple, pair, array, vector, map or optional of trees.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "graft/trace/tensor.h"

// Makes a struct a group: a tree of these fields, in this order and by these names.
// Other fields, such as a layer's settings, are copied along but are no part of the tree.
//
//   struct Dense {
//     Tensor weights, bias;
//     GRAFT_FIELDS(weights, bias);
//   };
#define GRAFT_FIELDS(...)                                                                     \
  [[maybe_unused]] auto GraftFields() { return ::std::tie(__VA_ARGS__); }                     \
  [[maybe_unused]] auto GraftFields() const { return ::std::tie(__VA_ARGS__); }               \
  [[maybe_unused]] static constexpr const char* GraftFieldNames() { return "" #__VA_ARGS__; } \
  static_assert(true)

namespace graft::trace {

// A tree without its leaves.
struct Structure {
  enum class Kind : uint8_t { kLeaf, kNone, kTuple, kList, kDict, kGroup };

  Kind kind = Kind::kLeaf;
  std::vector<Structure> children = {};
  // One for each child of a dict or a group.
  std::vector<std::string> keys = {};
  // Tells datasets and iterators over different pipelines apart.
  std::string tag = {};

  // Paths such as `layers/0/weights`, in leaf order.
  std::vector<std::string> Paths() const;
  // As in `{weights: *, sizes: [*, *]}`.
  std::string ToString() const;
  friend bool operator==(const Structure&, const Structure&) = default;
};

namespace detail {

template <typename T>
concept Leaf = std::derived_from<std::remove_cvref_t<T>, Tensor>;
template <typename T>
concept Group = requires(T& tree) { tree.GraftFields(); };
template <typename T>
concept Dict = requires { typename T::mapped_type; };
template <typename T>
concept List = requires(T& tree) { tree.begin(); };
template <typename T>
concept Tuple = requires { std::tuple_size<std::remove_const_t<T>>::value; };
template <typename T>
concept Optional = requires(T& tree) {
  tree.has_value();
  *tree;
};

std::vector<std::string> SplitNames(std::string_view names);
void CheckLeafCount(size_t expected, size_t actual, Location where);
// `what` names the second tree in the message.
void CheckStructure(const Structure& expected, const Structure& actual, const char* what,
                    Location where);
bool EqualValues(std::span<const Tensor> a, std::span<const Tensor> b);

// A map's entries, by increasing key.
template <typename T>
auto SortedEntries(T& map) {
  std::vector<decltype(&*map.begin())> entries;
  entries.reserve(map.size());
  for (auto& entry : map) entries.push_back(&entry);
  std::sort(entries.begin(), entries.end(), [](auto* a, auto* b) { return a->first < b->first; });
  return entries;
}

template <typename T, typename Visit>
void ForEachChild(T& tree, const Visit& visit) {
  const auto visit_each = [&](auto&... children) { (visit(children), ...); };
  if constexpr (Group<T>) {
    std::apply(visit_each, tree.GraftFields());
  } else if constexpr (Dict<T>) {
    for (auto* entry : SortedEntries(tree)) visit(entry->second);
  } else if constexpr (List<T>) {
    for (auto& child : tree) visit(child);
  } else if constexpr (Tuple<T>) {
    std::apply(visit_each, tree);
  } else {
    static_assert(Optional<T>, "this is not a tree of tensors; does a struct lack GRAFT_FIELDS?");
    if (tree.has_value()) visit(*tree);
  }
}

template <typename T, typename Visit>
void ForEachLeaf(T& tree, const Visit& visit) {
  if constexpr (Leaf<T>) {
    visit(tree);
  } else {
    ForEachChild(tree, [&](auto& child) -> void { detail::ForEachLeaf(child, visit); });
  }
}

template <typename T>
void AppendLeafTypes(std::vector<DType>& dtypes) {
  if constexpr (Leaf<T>) {
    static_assert(requires { T::kDType; }, "only a TensorOf has a type without an instance");
    dtypes.push_back(T::kDType);
  } else if constexpr (Group<T>) {
    AppendLeafTypes<decltype(std::declval<T&>().GraftFields())>(dtypes);
  } else {
    static_assert(Tuple<T>, "only groups, tuples and arrays have leaves without an instance");
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      (AppendLeafTypes<std::remove_cvref_t<std::tuple_element_t<kIndex, T>>>(dtypes), ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  }
}

// Calls f(first..., tree). If f does not take that, and the tree is a tuple, passes its parts.
template <typename F, typename T, typename... First>
auto CallWith(F& f, T tree, First... first) {
  if constexpr (std::invocable<F&, First..., T>) {
    return f(std::move(first)..., std::move(tree));
  } else {
    return std::apply([&](auto&... parts) { return f(std::move(first)..., parts...); }, tree);
  }
}

}  // namespace detail

// The leaves, depth first. A map's go by increasing key.
template <typename T>
std::vector<Tensor> Flatten(const T& tree) {
  std::vector<Tensor> leaves;
  detail::ForEachLeaf(tree, [&](const Tensor& leaf) { leaves.push_back(leaf); });
  return leaves;
}

// A copy of `like` with these leaves. Their count, and the type of each TensorOf, must match.
template <typename T>
T Unflatten(T like, const std::vector<Tensor>& leaves, Location where = Location::current()) {
  size_t count = 0;
  detail::ForEachLeaf(like, [&](const Tensor&) { ++count; });
  detail::CheckLeafCount(count, leaves.size(), where);
  auto next = leaves.begin();
  detail::ForEachLeaf(like, [&]<typename L>(L& leaf) {
    if constexpr (requires { L::kDType; }) detail::CheckDType(*next, L::kDType, where);
    static_cast<Tensor&>(leaf) = *next++;
  });
  return like;
}

// For a type that says how many leaves it has: one without vectors, maps and optionals.
template <typename T>
T Unflatten(const std::vector<Tensor>& leaves, Location where = Location::current()) {
  return trace::Unflatten(T(), leaves, where);
}

// The element types of the leaves, all of which are TensorOf, without an instance.
template <typename T>
std::vector<DType> LeafTypes() {
  std::vector<DType> dtypes;
  detail::AppendLeafTypes<T>(dtypes);
  return dtypes;
}

template <typename T>
Structure StructureOf(const T& tree) {
  using Kind = Structure::Kind;
  Structure structure;
  if constexpr (!detail::Leaf<T>) {
    detail::ForEachChild(tree, [&](const auto& child) -> void {
      structure.children.push_back(trace::StructureOf(child));
    });
    if constexpr (detail::Group<const T>) {
      structure.kind = Kind::kGroup;
      structure.keys = detail::SplitNames(T::GraftFieldNames());
      if constexpr (requires { tree.GraftTag(); }) structure.tag = tree.GraftTag();
    } else if constexpr (detail::Dict<T>) {
      structure.kind = Kind::kDict;
      for (const auto* entry : detail::SortedEntries(tree)) {
        if constexpr (std::integral<typename T::key_type>) {
          structure.keys.push_back(std::to_string(entry->first));
        } else {
          structure.keys.emplace_back(entry->first);
        }
      }
    } else if constexpr (detail::List<const T>) {
      structure.kind = Kind::kList;
    } else if constexpr (detail::Tuple<T>) {
      structure.kind = Kind::kTuple;
    } else {
      return structure.children.empty() ? Structure{Kind::kNone} : structure.children.front();
    }
  }
  return structure;
}

// A tree like the first, whose leaves are f of the trees' leaves. All have one structure.
template <typename F, typename T, typename... Others>
T TreeMap(F f, const T& tree, const Others&... others) {
  (detail::CheckStructure(StructureOf(tree), StructureOf(others), "another tree", Location()), ...);
  std::vector<Tensor> leaves = trace::Flatten(tree);
  [&](const auto&... other_leaves) {
    for (size_t i = 0; i < leaves.size(); ++i) {
      leaves[i] = f(std::as_const(leaves[i]), other_leaves[i]...);
    }
  }(trace::Flatten(others)...);
  return trace::Unflatten(tree, leaves);
}

// Whether structures, types, shapes and elements are equal, with NaN equal to NaN. Runs what is
// pending.
template <typename A, typename B>
bool TreeEqual(const A& a, const B& b) {
  return StructureOf(a) == StructureOf(b) &&
         detail::EqualValues(trace::Flatten(a), trace::Flatten(b));
}

}  // namespace graft::trace
