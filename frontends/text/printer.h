#pragma once

#include <string>

#include "compiler/ir/graph.h"

namespace graft {

// Writes `.graft` text that parses back to an equal module.
std::string PrintGraftText(const Module& module);

}  // namespace graft
