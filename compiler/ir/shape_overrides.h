// The dimensions that the user fixed with --dim and --shape.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "compiler/ir/dim.h"

namespace graft {

struct ShapeOverrides {
  std::map<std::string, int64_t> dims;    // By symbol.
  std::map<std::string, Extents> shapes;  // By argument path.
};

}  // namespace graft
