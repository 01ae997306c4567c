// Tells build tools which files an output was made from.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace graft {

// The files that hold the model and the data of `bindings`, each of which is PATH=FILE.
std::vector<std::string> SourceFiles(const std::string& model,
                                     const std::vector<std::string>& bindings);

// One rule, in the syntax that Make, Ninja and CMake read.
absl::StatusOr<std::string> DependencyRule(const std::string& output,
                                           const std::vector<std::string>& sources);

}  // namespace graft
