// Layers that read images [N, C, spatial...] at positions computed at run time.
// Give them narrow floats as Widened() values.
#pragma once

#include <cstdint>

#include "compiler/composites/layers/resize.h"
#include "compiler/composites/layers/windows.h"

namespace graft {

enum class GridPadding : uint8_t { kZeros, kBorder, kReflection };

// `grid` is [N, result spatial..., rank], in [-1, 1] with the last axis's position first.
Value GridSample(Value image, Value grid, Interpolation interpolation, GridPadding padding,
                 bool align_corners);
// The grid of size `spatial` under the matrices `theta`, [N, rank, rank + 1].
Value AffineGrid(Value theta, const Shape& spatial, bool align_corners);

struct RoiAlignOptions {
  int64_t height = 1;
  int64_t width = 1;
  // Samples along each side of a bin. With 0, about one for each pixel.
  int64_t samples = 0;
  double scale = 1;
  bool half_pixel = true;
  bool take_max = false;
};
// `boxes` is [R, 4] as x1, y1, x2, y2, and `batch` is [R]. Gives [R, C, height, width].
Value RoiAlign(Value image, Value boxes, Value batch, const RoiAlignOptions& options);
Value RoiMaxPool(Value image, Value boxes, Value batch, int64_t height, int64_t width,
                 double scale);

// `offsets` is [N, offset_groups * taps * rank, result spatial...]. `mask` is the
// same without the factor `rank`, and may be null.
Value DeformableConvolve(Value image, Value filter, Value offsets, Value mask,
                         const SlidingWindow& window, int64_t groups, int64_t offset_groups);

}  // namespace graft
