// The sliding windows of convolution and pooling.
#pragma once

#include <vector>

#include "compiler/ir/graph.h"

namespace graft::stablehlo {

// `padding` has a low and a high edge for each axis.
std::vector<WindowAxis> MakeWindow(const Extents& strides, const Extents& dilations,
                                   const Shape& padding);

// Spreads the elements of `x` apart by `dilations`, and crops the padding that may be
// negative out of `window`. Both have an item for each axis from `first_axis` on.
Value DilateAndCrop(Value x, Value fill, int first_axis, const Extents& dilations,
                    std::vector<WindowAxis>& window);

}  // namespace graft::stablehlo
