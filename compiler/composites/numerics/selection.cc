#include "compiler/composites/numerics/selection.h"

#include "compiler/composites/numerics/float_bits.h"
#include "compiler/ir/ops.h"

namespace graft {

Value SelectAndScatter(Value operand, Value source, Value initial, const Extents& sizes,
                       const std::vector<WindowAxis>& window, const ScalarPairFn& keeps_first,
                       const ScalarPairFn& combine) {
  Builder& builder = operand.builder();
  const Dim count = ElementCount(operand.shape());
  Value places = Reshape(Iota(builder, {DType::kI32, {count}}, 0), operand.shape());
  // Padding has the place -1, is never picked, and is dropped by the scatter.
  const Values inputs = {operand, places, ScalarLike(operand, 0), ScalarLike(places, -1)};
  Block pick = ScalarRegion(builder, {operand.dtype(), DType::kI32}, [&](const Values& v) {
    Value keep = Less(v[3], 0.0) | (GreaterEqual(v[1], 0.0) & keeps_first(v[0], v[2]));
    return Values{Select(keep, v[0], v[2]), Select(keep, v[1], v[3])};
  });
  Value picked = builder.Create(ReduceWindowOp{sizes, window}, inputs, {std::move(pick)})[1];

  if (picked.rank() != source.rank()) return builder.Fail("the source has the wrong rank");
  for (int axis = 0; axis < source.rank(); ++axis) {
    builder.RequireEqual(source.dim(axis), picked.dim(axis),
                         "the source must have one element for each window");
  }
  Value target = BroadcastTo(initial, {count});
  Value updates = Reshape(source, Joined(picked.shape(), {1}));
  Block update = ScalarRegion(builder, {initial.dtype()},
                              [&](const Values& v) { return Values{combine(v[0], v[1])}; });
  return Reshape(builder.Create(ScatterOp{{0}}, {target, picked, updates}, {std::move(update)})[0],
                 operand.shape());
}

Values LargestInTotalOrder(Value x, int axis, const Dim& count) {
  Value indices = Iota(x.builder(), {DType::kI32, x.shape()}, axis);
  const Values sorted = Sort({x, indices}, axis, [](const Values& v) {
    Value first = TotalOrderKey(v[0]);
    return Values{Greater(first, TotalOrderKey(v[2]))};
  });
  return {SliceAxis(sorted[0], axis, 0, count), SliceAxis(sorted[1], axis, 0, count)};
}

}  // namespace graft
