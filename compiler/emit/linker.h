// Runs ld.lld, and finds the C library's files for it, so that no C compiler is needed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/emit/staging.h"
#include "schedules/target.h"

namespace graft {

// All but the first are for the host, and take in the runtime.
enum class LinkKind : uint8_t { kRelocatable, kSharedLibrary, kExecutable, kStaticExecutable };

// Whether the linker, and the system's files that `kind` needs, are there.
absl::Status CheckCanLink(LinkKind kind);

absl::Status Link(LinkKind kind, const std::vector<std::string>& objects, const std::string& output,
                  const Staging& staging, const std::string& soname = "");

}  // namespace graft
