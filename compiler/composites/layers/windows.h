// Convolutions and pooling over [N, C, spatial...], unless they say otherwise.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/ops.h"

namespace graft {

// One size and one WindowAxis for each spatial axis.
struct SlidingWindow {
  Extents sizes;
  std::vector<WindowAxis> axes;

  int rank() const { return static_cast<int>(sizes.size()); }
  // From the first element that the window covers to the last.
  int64_t Span(int axis) const { return (sizes[axis] - 1) * axes[axis].dilation + 1; }
};

// Shares `total` between the two ends of an axis.
void SplitPadding(const Dim& total, bool odd_one_at_end, WindowAxis& axis);
// The padding with which an axis of `extent` has ceil(extent / stride) windows.
Dim SamePadding(const Dim& extent, int64_t span, int64_t stride);
// Pads further, so that a last window may overhang, unless it would start past the input.
SlidingWindow WithOverhang(SlidingWindow window);

// `filter` is [O, C / groups, spatial...].
Value ConvolveChannelsFirst(Value x, Value filter, const SlidingWindow& window, int64_t groups,
                            std::optional<DType> result = std::nullopt);
// `filter` is [C, O / groups, spatial...]. The window's padding crops the result.
Value ConvolveTransposed(Value x, Value filter, const SlidingWindow& window, int64_t groups);

// The gradient of a channels-last convolution of `x` with respect to its filter,
// [spatial..., C / groups, O], given that with respect to its result.
Value FilterGradient(Value x, Value gradient, const SlidingWindow& window, int64_t groups);

// The windows of a channels-last `x`, as [N, windows..., window elements..., C].
Value ExtractPatches(Value x, const SlidingWindow& window, Operand fill);

Value Pool(ScalarFn combiner, Value x, const SlidingWindow& window);
// How many elements that are not padding each window has along an axis of `extent`.
// The counts have `like`'s element type, and broadcast along its `axis`.
Value WindowCoverage(Value like, int axis, const Dim& extent, int64_t size,
                     const WindowAxis& window);
// Overhang never counts toward the divisor. Padding does with `count_padding`.
Value AveragePool(Value x, const SlidingWindow& window, bool overhang, bool count_padding);
// The element of `labels`, an integer tensor of x's shape, at each window's first maximum.
Value ArgMaxPool(Value x, Value labels, const SlidingWindow& window);

// Adds up [N, C * window elements, window positions] into [N, C, image...].
Value ColumnsToImage(Value columns, const Shape& image, const SlidingWindow& window);

}  // namespace graft
