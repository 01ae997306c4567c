#include "schedules/cpu/tiles.h"

#include <algorithm>
#include <limits>

#include "schedules/target.h"

namespace graft {
namespace {

// Each row may need an address register of its own.
constexpr int kMostRows = 8;
constexpr int kMostVectors = 8;

// Current cores start two multiply-adds and two loads in a cycle, and a
// multiply-add takes up to five.
double CyclesPerStep(int rows, int vectors) {
  const double issue = std::max({rows * vectors / 2.0, (rows + vectors) / 2.0, 5.0});
  // Panels stream from the second-level cache, so fewer loads from them break ties.
  return issue + 0.1 * vectors + 0.02 * rows;
}

// How many tiles cover `size`; on average, if it is not known.
double TileCount(std::optional<int64_t> size, int tile) {
  constexpr double kTypicalSize = 96;
  if (!size) return kTypicalSize / tile + 0.5;
  const int64_t count = (*size + tile - 1) / tile;
  return static_cast<double>(count);
}

// One holds the left operand. More are needed where multiplying and adding are separate steps.
int SpareRegisters(const Target& target, WordParts parts) {
  if (!target.has_multiply_add) return parts == WordParts::kBF16Pair ? 6 : 4;
  if (parts == WordParts::kWhole) return 1;
  if (parts == WordParts::kBF16Pair) return target.has_bf16_products ? 1 : 5;
  if (parts != WordParts::kI16Pair) return 1;
  return target.arch == Target::Arch::kAArch64 ? 4 : 2;
}

}  // namespace

Tile ChooseTile(const Target& target, int element_bytes, WordParts parts,
                std::optional<int64_t> rows, std::optional<int64_t> columns) {
  const int lanes = target.vector_bytes / element_bytes;
  const int spare_registers = SpareRegisters(target, parts);
  Tile best = {1, lanes};
  double best_cycles = std::numeric_limits<double>::infinity();
  for (int tile_rows = 1; tile_rows <= std::min<int64_t>(kMostRows, rows.value_or(kMostRows));
       ++tile_rows) {
    for (int vectors = 1; vectors <= kMostVectors; ++vectors) {
      const int operands = tile_rows == 1 ? 0 : vectors;
      if (tile_rows * vectors + operands + spare_registers > target.vector_registers) continue;
      // A partial panel makes the stores slower.
      const bool is_ragged = !columns || *columns % (int64_t{vectors} * lanes) != 0;
      const double cycles = TileCount(rows, tile_rows) * TileCount(columns, vectors * lanes) *
                            CyclesPerStep(tile_rows, vectors) * (is_ragged ? 1.03 : 1.0);
      if (cycles < best_cycles) {
        best_cycles = cycles;
        best = {tile_rows, vectors * lanes};
      }
    }
  }
  best.parts = parts;
  return best;
}

}  // namespace graft
