// For tests that state graphs and tensors as `.graft` text.
#pragma once

#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

// For steps that only set a test up.
template <typename T>
T OrDie(absl::StatusOr<T> result) {
  if (result.ok()) return *std::move(result);
  std::cerr << result.status().message() << "\n";
  std::abort();
}

template <typename T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  return std::string(result.status().message());
}

// `functions` has no header line.
Module ModuleOf(const std::string& functions);
// `text` is what follows a function's name, as in `(x: f32[]) { return x }`.
Function FunctionOf(const std::string& text);
std::string TextOf(const Function& function);

// Evaluates a list of values, such as `f32[2] [1, 2], neg(3)`.
std::vector<Tensor> TensorsOf(const std::string& values);
// Types and elements, with every NaN spelled alike.
std::string TextOf(const std::vector<Tensor>& tensors);

// The first difference, or an empty string. NaN matches NaN, and the zeros match each
// other. Floats may differ by `tolerance` times the larger of `floor` and their size.
std::string Difference(const Tensor& actual, const Tensor& expected, double tolerance = 0,
                       double floor = 0);

}  // namespace graft
