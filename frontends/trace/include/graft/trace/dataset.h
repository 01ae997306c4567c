// Datasets: pipelines of elements, each a tree, that compile with their reduction into one loop.
// Datasets and iterators are trees themselves, so loops and branches can carry them.
// Functions are recorded at once, as in control.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "graft/trace/control.h"

namespace graft::trace {
namespace detail {

struct Stages;

// A dataset whose elements are flat lists.
struct Pipeline {
  enum class Limit : uint8_t { kTake, kSkip, kRepeat };

  static Pipeline Range(Operand start, Operand stop, Operand step, DType dtype);
  static Pipeline From(const Tensors& tensors, bool is_sliced, Location where);
  static Pipeline Zip(const std::vector<Pipeline>& inputs, Location where);

  Pipeline Scan(const Tensors& initial, const FlatFunction& function, Location where) const;
  Pipeline Filter(const FlatFunction& predicate, bool stops, Location where) const;
  Pipeline Batch(int64_t size, bool drop_remainder, Location where) const;
  Pipeline Unbatch(Location where) const;
  Pipeline Limited(Limit limit, Operand count) const;
  Pipeline Enumerate(Operand start) const;
  Pipeline Concatenate(const Pipeline& next, Location where) const;
  Tensors Reduce(const Tensors& initial, const FlatFunction& function, Location where) const;

  Tensors Start(Location where) const;
  // Gives the element, after whether there is one if `is_optional`.
  Tensors Next(Tensors& state, bool is_optional, Location where) const;
  std::string Tag() const;

  std::shared_ptr<const Stages> stages;
  Tensors leaves;
};

// The same structure, holding no tensor.
template <typename T>
T Hollow(T tree) {
  ForEachLeaf(tree, [](Tensor& leaf) { leaf = Tensor(); });
  return tree;
}

}  // namespace detail

template <typename E>
struct MaybeElement {
  Tensor has_value;  // A bool scalar.
  E value;           // Zeros if there is none.
  GRAFT_FIELDS(has_value, value);
};

// A position in a dataset. Copies advance separately.
template <typename E = Tensor>
class Iterator {
 public:
  Iterator(detail::Pipeline pipeline, E like, Location where)
      : pipeline_(std::move(pipeline)), like_(std::move(like)), state_(pipeline_.Start(where)) {}

  // Past the end, this is an error when it runs.
  E Next(Location where = Location::current()) {
    return trace::Unflatten(like_, pipeline_.Next(state_, false, where));
  }
  MaybeElement<E> TryNext(Location where = Location::current()) {
    return trace::Unflatten(MaybeElement<E>{Tensor(), like_}, pipeline_.Next(state_, true, where));
  }

  auto GraftFields() { return std::tie(pipeline_.leaves, state_); }
  auto GraftFields() const { return std::tie(pipeline_.leaves, state_); }
  static constexpr const char* GraftFieldNames() { return "tensors, state"; }
  std::string GraftTag() const { return pipeline_.Tag(); }

 private:
  detail::Pipeline pipeline_;
  E like_;
  detail::Tensors state_;
};

// Counts are integer scalars. Range, FromTensors, FromSlices and Zip, below, make datasets.
template <typename E = Tensor>
class Dataset {
 public:
  Dataset(detail::Pipeline pipeline, const E& like)
      : pipeline_(std::move(pipeline)), like_(detail::Hollow(like)) {}

  template <typename F>
  auto Map(F f, Location where = Location::current()) const {
    using Result = decltype(detail::CallWith(f, like_));
    std::optional<Result> like;
    const auto flat = [&](const detail::Tensors& x) {
      return trace::Flatten(like.emplace(detail::CallWith(f, trace::Unflatten(like_, x))));
    };
    detail::Pipeline mapped = pipeline_.Scan({}, flat, where);
    return Dataset<Result>(std::move(mapped), *like);
  }

  // f(state, element) gives a pair of the next state and the new element.
  template <typename State, typename F>
  auto Scan(const State& initial, F f, Location where = Location::current()) const {
    using Result = std::tuple_element_t<1, decltype(detail::CallWith(f, like_, initial))>;
    std::optional<Result> like;
    const auto flat = [&](const detail::Tensors& x) {
      const auto [state, element] = trace::Unflatten(std::pair(initial, like_), x);
      const auto [next, result] = detail::CallWith(f, element, state);
      const detail::Tensors leaves = detail::FlattenLike(initial, next, "the next state", where);
      return trace::Flatten(std::tie(leaves, like.emplace(result)));
    };
    detail::Pipeline scanned = pipeline_.Scan(trace::Flatten(initial), flat, where);
    return Dataset<Result>(std::move(scanned), *like);
  }

  // A predicate gives a bool scalar.
  template <typename F>
  Dataset Filter(F predicate, Location where = Location::current()) const {
    return {pipeline_.Filter(FlatPredicate(predicate), false, where), like_};
  }
  template <typename F>
  Dataset TakeWhile(F predicate, Location where = Location::current()) const {
    return {pipeline_.Filter(FlatPredicate(predicate), true, where), like_};
  }

  // Where the last batch may be partial, functions see a first axis that is not fixed.
  Dataset Batch(int64_t size, bool drop_remainder = false,
                Location where = Location::current()) const {
    return {pipeline_.Batch(size, drop_remainder, where), like_};
  }
  Dataset Unbatch(Location where = Location::current()) const {
    return {pipeline_.Unbatch(where), like_};
  }

  // A negative count takes all, skips all, or repeats forever.
  Dataset Take(Operand count) const { return Limited(detail::Pipeline::Limit::kTake, count); }
  Dataset Skip(Operand count) const { return Limited(detail::Pipeline::Limit::kSkip, count); }
  Dataset Repeat(Operand count = -1) const {
    return Limited(detail::Pipeline::Limit::kRepeat, count);
  }

  // Pairs each element with an i64 index.
  Dataset<std::pair<Tensor, E>> Enumerate(Operand start = 0) const {
    return {pipeline_.Enumerate(start), {Tensor(), like_}};
  }
  Dataset Concatenate(const Dataset& next, Location where = Location::current()) const {
    detail::CheckStructure(StructureOf(like_), StructureOf(next.like_), "the next element", where);
    return {pipeline_.Concatenate(next.pipeline_, where), like_};
  }

  // Folds f(state, element), or f(state), over the elements. If its result does not suit the
  // state, that is an error only where there is an element.
  template <typename State, typename F>
  State Reduce(const State& initial, F f, Location where = Location::current()) const {
    const auto flat = [&](const detail::Tensors& x) {
      const auto [state, element] = trace::Unflatten(std::pair(initial, like_), x);
      const auto next = [&](const State& s, const E& e) {
        if constexpr (std::invocable<F&, State>) {
          return f(s);
        } else {
          return detail::CallWith(f, e, s);
        }
      }(state, element);
      if constexpr (std::same_as<decltype(next), const State>) {
        detail::CheckStructure(StructureOf(initial), StructureOf(next), "the next state", where);
      }
      return trace::Flatten(next);
    };
    return trace::Unflatten(initial, pipeline_.Reduce(trace::Flatten(initial), flat, where));
  }

  Iterator<E> Iterate(Location where = Location::current()) const {
    return {pipeline_, like_, where};
  }

  auto GraftFields() { return std::tie(pipeline_.leaves); }
  auto GraftFields() const { return std::tie(pipeline_.leaves); }
  static constexpr const char* GraftFieldNames() { return "tensors"; }
  std::string GraftTag() const { return pipeline_.Tag(); }

 private:
  template <typename... Elements>
  friend Dataset<std::tuple<Elements...>> Zip(const Dataset<Elements>&... inputs);

  template <typename F>
  detail::FlatFunction FlatPredicate(F& predicate) const {
    return [&](const detail::Tensors& x) {
      return detail::Tensors(1, detail::CallWith(predicate, trace::Unflatten(like_, x)));
    };
  }
  Dataset Limited(detail::Pipeline::Limit limit, Operand count) const {
    return {pipeline_.Limited(limit, count), like_};
  }

  detail::Pipeline pipeline_;
  E like_;
};

// start, start + step, ... short of stop. A zero step is an error.
inline Dataset<> Range(Operand start, Operand stop, Operand step = 1, DType dtype = kI64) {
  return {detail::Pipeline::Range(start, stop, step, dtype), Tensor()};
}
inline Dataset<> Range(Operand stop) { return Range(Operand(0, stop.where()), stop); }

// One element.
template <typename E>
Dataset<E> FromTensors(const E& tree, Location where = Location::current()) {
  return {detail::Pipeline::From(trace::Flatten(tree), false, where), tree};
}

// The slices of the leaves along their first axis.
template <typename E>
Dataset<E> FromSlices(const E& tree, Location where = Location::current()) {
  return {detail::Pipeline::From(trace::Flatten(tree), true, where), tree};
}

// Ends with the shortest input.
template <typename... Elements>
Dataset<std::tuple<Elements...>> Zip(const Dataset<Elements>&... inputs) {
  return {detail::Pipeline::Zip({inputs.pipeline_...}, Location()),
          std::tuple<Elements...>(inputs.like_...)};
}

}  // namespace graft::trace
