// Reads a model in any of the formats that Graft knows.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/shape_overrides.h"

namespace graft {

struct LoadOptions {
  // The functions that stay exported. Empty means all that the model exports.
  std::vector<std::string> functions;
  ShapeOverrides overrides;
  // The feeds and fetches of a TensorFlow graph. Empty means its own.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

// The suffix gives the format, or else the content does. The module is verified,
// and exports at least one function. Errors start with `path`.
absl::StatusOr<Module> LoadModel(const std::string& path, const LoadOptions& options);

}  // namespace graft
