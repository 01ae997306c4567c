// What must hold for every input that a fuzzer makes.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/verifier.h"

namespace graft {

inline constexpr char kFuzzedFile[] = "fuzzed";

inline std::string_view BytesOf(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

inline void Require(bool holds, const char* property, const absl::Status& cause) {
  if (holds) return;
  std::fprintf(stderr, "broken property: %s\n%s\n", property, cause.ToString().c_str());
  std::abort();
}

// Returns whether the module would reach the passes. A refusal must name the file.
inline bool IsAccepted(const absl::StatusOr<Module>& module) {
  if (module.ok()) return Verify(*module).ok();
  Require(std::string(module.status().message()).find(kFuzzedFile) != std::string::npos,
          "an error names its file", module.status());
  return false;
}

}  // namespace graft
