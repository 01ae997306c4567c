#include "frontends/stablehlo/windows.h"

#include <utility>

#include "compiler/ir/ops.h"

namespace graft::stablehlo {

std::vector<WindowAxis> MakeWindow(const Extents& strides, const Extents& dilations,
                                   const Shape& padding) {
  std::vector<WindowAxis> window;
  window.reserve(strides.size());
  for (size_t i = 0; i < strides.size(); ++i) {
    window.push_back({strides[i], dilations[i], padding[2 * i], padding[2 * i + 1]});
  }
  return window;
}

Value DilateAndCrop(Value x, Value fill, int first_axis, const Extents& dilations,
                    std::vector<WindowAxis>& window) {
  if (!x.builder().ok()) return x;
  Shape low(x.rank(), 0);
  Shape high(x.rank(), 0);
  Extents interior(x.rank(), 0);
  for (size_t i = 0; i < window.size(); ++i) {
    if (dilations[i] < 1) return x.builder().Fail("a dilation is not positive");
    const size_t axis = first_axis + i;
    interior[axis] = dilations[i] - 1;
    if (ProvablyLessEqual(0, window[i].pad_low) && ProvablyLessEqual(0, window[i].pad_high))
      continue;
    low[axis] = std::exchange(window[i].pad_low, 0);
    high[axis] = std::exchange(window[i].pad_high, 0);
  }
  return Pad(x, fill, low, high, interior);
}

}  // namespace graft::stablehlo
