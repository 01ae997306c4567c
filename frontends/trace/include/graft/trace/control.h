// Branches and loops that depend on tensors' values. Each calls its functions once, at once,
// to record them. They may use any tensor from outside, and cannot read their own arguments.
// A function over a tuple may take its parts as separate parameters.
#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <vector>

#include "graft/trace/tree.h"

namespace graft::trace {
namespace detail {

using Tensors = std::vector<Tensor>;
using FlatFunction = std::function<Tensors(const Tensors&)>;

Tensors Cond(Operand predicate, const FlatFunction& if_true, const FlatFunction& if_false);
Tensors While(const Tensors& initial, const FlatFunction& condition, const FlatFunction& body,
              Location where);
// The body's first argument is the index.
Tensors For(Operand count, const Tensors& initial, const FlatFunction& body);

// The leaves of a tree that must have the structure of `like`.
template <typename T>
Tensors FlattenLike(const T& like, const std::type_identity_t<T>& tree, const char* what,
                    Location where) {
  CheckStructure(StructureOf(like), StructureOf(tree), what, where);
  return trace::Flatten(tree);
}

}  // namespace detail

// Runs only the branch that the bool scalar picks. Both give trees of the same types.
template <typename True, typename False>
auto Cond(Operand predicate, True if_true, False if_false) {
  std::optional<std::decay_t<decltype(if_true())>> like;
  const detail::Tensors results = detail::Cond(
      predicate, [&](const detail::Tensors&) { return trace::Flatten(like.emplace(if_true())); },
      [&](const detail::Tensors&) {
        return detail::FlattenLike(*like, if_false(), "the second branch", predicate.where());
      });
  return trace::Unflatten(*like, results, predicate.where());
}

// state = body(state) for as long as condition(state), a bool scalar. Types never change.
template <typename State, typename Condition, typename Body>
State While(const State& initial, Condition condition, Body body,
            Location where = Location::current()) {
  const auto test = [&](const detail::Tensors& state) {
    return detail::Tensors(1, detail::CallWith(condition, trace::Unflatten(initial, state)));
  };
  const auto step = [&](const detail::Tensors& state) {
    return detail::FlattenLike(initial, detail::CallWith(body, trace::Unflatten(initial, state)),
                               "the loop's next state", where);
  };
  return trace::Unflatten(initial, detail::While(trace::Flatten(initial), test, step, where));
}

// state = body(i, state) for each i below the integer scalar `count`, whose type i has.
template <typename State, typename Body>
State For(Operand count, const State& initial, Body body) {
  const auto step = [&](const detail::Tensors& x) {
    const State state = trace::Unflatten(initial, detail::Tensors(x.begin() + 1, x.end()));
    return detail::FlattenLike(initial, detail::CallWith(body, state, x[0]),
                               "the loop's next state", count.where());
  };
  return trace::Unflatten(initial, detail::For(count, trace::Flatten(initial), step));
}

}  // namespace graft::trace
