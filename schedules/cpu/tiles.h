// Chooses the register tile of a matrix product.
#pragma once

#include <cstdint>
#include <optional>

namespace graft {

struct Target;

// The block of results that one pass over the reduction keeps in registers.
// The right operand is packed in panels of `columns`.
struct Tile {
  int rows = 0;
  int columns = 0;
  // The panels are weights, too many to expect in a cache.
  bool streams_weights = false;
};

// A size that is only known at run time is absent.
Tile ChooseTile(const Target& target, int element_bytes, std::optional<int64_t> rows,
                std::optional<int64_t> columns);

}  // namespace graft
