// Reads TensorFlow's formats. Errors start with the path.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/shape_overrides.h"

namespace graft {

struct TensorFlowOptions {
  // Empty means all that the model exports.
  std::vector<std::string> functions;
  // The feeds and fetches of a graph. Empty means its placeholders, and the nodes that nothing
  // uses.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  ShapeOverrides overrides;
};

// The saved_model.pb or saved_model.pbtxt that `path` is, or that it holds.
std::optional<std::string> FindSavedModel(const std::string& path);

absl::StatusOr<Module> ImportSavedModel(const std::string& path, const TensorFlowOptions& options);

// Takes the binary or the text form.
absl::StatusOr<Module> ImportGraphDef(std::string_view bytes, const std::string& path,
                                      const TensorFlowOptions& options);

absl::StatusOr<Module> ImportTfg(std::string_view text, const std::string& path,
                                 const TensorFlowOptions& options);

}  // namespace graft
