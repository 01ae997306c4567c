// Chooses the register tile of a matrix product.
#pragma once

#include <cstdint>
#include <optional>

namespace graft {

struct Target;

// What each 32-bit operand of a product holds. Two words multiply as the sum of
// their parts' products, which is one instruction on many CPUs.
enum class WordParts : uint8_t {
  kWhole,
  kBF16Pair,
  kI16Pair,
  kUnsignedBytes,  // On the left. Those on the right are signed.
  kSignedBytes,
};

inline int PartCount(WordParts parts) {
  return parts == WordParts::kWhole ? 1 : parts <= WordParts::kI16Pair ? 2 : 4;
}

// The block of results that one pass over the reduction keeps in registers.
// The right operand is packed in panels of `columns`.
struct Tile {
  int rows = 0;
  int columns = 0;
  // The panels are weights, too many to expect in a cache.
  bool streams_weights = false;
  WordParts parts = WordParts::kWhole;
};

// A size that is only known at run time is absent.
Tile ChooseTile(const Target& target, int element_bytes, WordParts parts,
                std::optional<int64_t> rows, std::optional<int64_t> columns);

}  // namespace graft
