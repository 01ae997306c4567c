#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

// Errors from both start with `file_name`. The first also takes the bytecode of a portable
// artifact.
absl::StatusOr<Module> ImportStablehloText(std::string_view text, const std::string& file_name);
absl::StatusOr<Module> ImportJaxExport(std::string_view bytes, const std::string& file_name);

}  // namespace graft
