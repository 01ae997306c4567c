// Makes and edits ELF objects, and archives, with LLVM.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "schedules/target.h"

namespace graft {

// The object at `path`, with every symbol that it defines made local, except these.
absl::StatusOr<std::string> LocalizeSymbols(const std::string& path,
                                            const std::vector<std::string>& kept_global);

// Writes an archive of the object at `object_path` and the runtime's members.
absl::Status WriteLibrary(const std::string& path, const std::string& object_path,
                          Target::Arch arch);

}  // namespace graft
