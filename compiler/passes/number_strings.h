// Strings as numbers. No op makes a new string, so kernels need never see their bytes.
#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

// The strings that the exported functions can hold as constants, each once and in byte order.
// The empty string is always the first.
std::vector<std::string_view> StringConstants(const Module& module);

// Turns string tensors into i32 ones, where a constant is its index in `constants`. The caller
// numbers the arguments' strings likewise. Requires a function with no calls and no variables.
absl::StatusOr<Function> NumberStrings(const Function& function,
                                       const std::vector<std::string_view>& constants);

}  // namespace graft
