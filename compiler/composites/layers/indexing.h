// Indexing and padding in NumPy's terms.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/ir/ops.h"

namespace graft {

// Counts negative indices from the end, and fails the call on any outside
// [-size, size). The result is i32.
Value WrapIndices(Value indices, const Dim& size);

// Counts a negative bound of a slice from the end, and clamps it to [low, high].
Dim SliceBound(const Dim& bound, const Dim& size, const Dim& low, const Dim& high);

// source[indices[0], indices[1], ...], clamped. The indices broadcast together,
// and the source's other axes follow theirs.
Value GatherPoints(Value source, const Values& indices);
// The same places written, or combined with `updates`.
Value ScatterPoints(Value target, const Values& indices, Value updates,
                    std::optional<ScalarFn> combiner = std::nullopt);
// For those two: `indices` along `axis`, and each element's own position on the others.
Values PointsAlongAxis(Value indices, int axis);

// How indices outside an axis map into it, shown for the axis `a b c`.
enum class Boundary : uint8_t {
  kEdge,       // a a | a b c | c c
  kReflect,    // c b | a b c | b a
  kSymmetric,  // b a | a b c | c b
  kWrap,       // b c | a b c | a b
};
Value FoldIndices(Value indices, const Dim& size, Boundary boundary);
// Negative amounts crop, before the other end is padded.
Value PadWithBoundary(Value x, int axis, const Dim& low, const Dim& high, Boundary boundary);

// `repeats` has one count for each axis.
Value Tile(Value x, const Shape& repeats);

}  // namespace graft
