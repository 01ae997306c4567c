// When and how recorded operations run.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <tuple>

#include "graft/trace/tree.h"

namespace graft::trace {
namespace detail {

void Eval(std::span<const Tensor> tensors);
Tensor MakeConcrete(const Tensor& tensor, bool is_materialized);
bool SuggestCompiler(const char* path);

template <typename T>
auto MakeAllConcrete(const T& value, bool is_materialized) {
  if constexpr (!Leaf<T> && std::is_constructible_v<Tensor, const T&>) {
    return MakeConcrete(Tensor(value), is_materialized);
  } else {
    Eval(trace::Flatten(value));
    return TreeMap([=](const Tensor& leaf) { return MakeConcrete(leaf, is_materialized); }, value);
  }
}

// The CMake target defines this as the path of the `graft` that came with the library.
#ifdef GRAFT_TRACE_COMPILER
inline const bool kKnowsCompiler = SuggestCompiler(GRAFT_TRACE_COMPILER);
#endif

}  // namespace detail

// Runs, as one trace, what the trees' leaves depend on. Reading a tensor does the same for it.
template <typename... Trees>
void Eval(const Trees&... trees) {
  detail::Eval(trace::Flatten(std::tie(trees...)));
}

// These take a number, a string, a list of either, or any tree, datasets and iterators included.
// They run what is pending, and give concrete handles. A constant is part of each program
// that uses it, and can be folded. Traces that differ only in inputs share one program.
template <typename T>
auto Constant(const T& value) {
  return detail::MakeAllConcrete(value, false);
}
template <typename T>
auto Input(const T& value) {
  return detail::MakeAllConcrete(value, true);
}

enum class Execution : uint8_t {
  // A trace uses the evaluator until its runs add up to about the work of compiling it.
  kAutomatic,
  kEvaluator,
  kCompiled,
};
// For all threads. Traces that hold strings always use the evaluator.
void SetExecution(Execution execution);

// The `graft` executable that compiles traces and modules. By default it is $GRAFT, or else the
// one that came with this library, or else the one on PATH. An empty path restores that.
void SetCompiler(const std::string& path);

// Counts for all threads, since the process began.
struct Statistics {
  int64_t programs = 0;  // Traces that were unlike all those remembered.
  int64_t compilations = 0;
  int64_t evaluator_runs = 0;
  int64_t compiled_runs = 0;
};
Statistics GetStatistics();

}  // namespace graft::trace
