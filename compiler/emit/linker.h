// Runs ld.lld, and finds the C library's files for it, so that no C compiler is needed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/emit/staging.h"
#include "schedules/target.h"

namespace graft {

// All but the first take in the runtime. For wasm32, an executable is a standalone module.
enum class LinkKind : uint8_t { kRelocatable, kSharedLibrary, kExecutable, kStaticExecutable };

// Whether the linker, and the system's files that `kind` needs, are there.
absl::Status CheckCanLink(LinkKind kind, Target::Arch arch);

absl::Status Link(LinkKind kind, Target::Arch arch, const std::vector<std::string>& objects,
                  const std::string& output, const Staging& staging,
                  const std::string& soname = "");

}  // namespace graft
