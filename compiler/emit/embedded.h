// Files from runtime/ that the compiler carries inside itself.
#pragma once

#include <string_view>

namespace graft {

std::string_view CoreHeader();      // graft/core.h
std::string_view RuntimeArchive();  // libgraft_runtime.a, for the host
std::string_view ProgramArchive();  // libgraft_program.a, for the host

}  // namespace graft
