#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "frontends/mlir/document.h"

namespace graft::stablehlo {

// Reads text with the syntax of StableHLO, CHLO and Shardy. Attributes get their generic names.
absl::StatusOr<mlir::Document> ParseText(std::string_view text, const std::string& file_name);

}  // namespace graft::stablehlo
