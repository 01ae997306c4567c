#include "frontends/stablehlo/import.h"

#include "compiler/support/status_macros.h"

namespace graft {

absl::StatusOr<Module> ImportStablehloText(std::string_view, const std::string&) {
  return Unsupported("not in this build");
}
absl::StatusOr<Module> ImportJaxExport(std::string_view, const std::string&) {
  return Unsupported("not in this build");
}

}  // namespace graft
