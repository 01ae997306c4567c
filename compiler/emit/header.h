#pragma once

#include <string>

#include "compiler/emit/c_interface.h"

namespace graft {

// The text of a model's C header, which stands alone.
std::string GenerateHeader(const CInterface& interface);

}  // namespace graft
