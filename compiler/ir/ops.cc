#include "compiler/ir/ops.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"

namespace graft {
namespace {

// Reports a bad axis, and then returns false.
bool HasAxes(Builder& builder, int rank, const Axes& axes) {
  for (int axis : axes) {
    if (axis < 0 || axis >= rank || std::ranges::count(axes, axis) > 1) {
      builder.Fail(absl::StrCat("axis ", axis, " is repeated or outside rank ", rank));
      return false;
    }
  }
  return true;
}

bool HasAxes(Value x, const Axes& axes) { return HasAxes(x.builder(), x.rank(), axes); }

void BroadcastTogether(Values& values) {
  if (values.empty()) return;
  Shape shape = values[0].shape();
  for (Value value : values) shape = BroadcastShapes(value.builder(), shape, value.shape());
  for (Value& value : values) value = BroadcastTo(value, shape);
}

std::vector<DType> DTypesOf(const Values& values) {
  std::vector<DType> dtypes;
  for (Value value : values) dtypes.push_back(value.dtype());
  return dtypes;
}

}  // namespace

Value Constant(Builder& builder, Tensor value) {
  return builder.CreateOne(ConstantOp{std::move(value)}, {});
}

Value Scalar(Builder& builder, DType dtype, double value) {
  return Constant(builder, Tensor::FromDoubles(dtype, {}, {&value, 1}));
}

Value IntegerScalar(Builder& builder, DType dtype, int64_t value) {
  return Constant(builder, Tensor::FromIntegers(dtype, {}, {&value, 1}));
}

Value ScalarLike(Value like, double value) { return Scalar(like.builder(), like.dtype(), value); }

Value Full(Builder& builder, const TensorType& type, double value) {
  return BroadcastTo(Scalar(builder, type.dtype, value), type.shape);
}

Tensor IdentityTensor(ScalarFn combiner, DType dtype) {
  Tensor identity(dtype, {});
  if (combiner == ScalarFn::kMul) identity.SetInteger(0, 1);
  if (combiner == ScalarFn::kAnd) identity.SetInteger(0, -1);
  if (combiner != ScalarFn::kMax && combiner != ScalarFn::kMin) return identity;

  const bool is_max = combiner == ScalarFn::kMax;
  if (dtype == DType::kBool || IsInteger(dtype)) {
    identity.SetInteger(0, is_max ? IntegerMin(dtype) : static_cast<int64_t>(IntegerMax(dtype)));
    return identity;
  }
  const FloatFormat format = FormatOf(dtype);
  const double top = format.specials == FloatFormat::Specials::kIeee
                         ? std::numeric_limits<double>::infinity()
                         : LargestFinite(dtype);
  if (!is_max || format.has_sign) identity.SetDouble(0, is_max ? -top : top);
  return identity;
}

Value IdentityOf(Builder& builder, ScalarFn combiner, DType dtype) {
  return Constant(builder, IdentityTensor(combiner, dtype));
}

Value Iota(Builder& builder, const TensorType& type, int axis) {
  return builder.CreateOne(IotaOp{type, axis}, {});
}

Value DimValue(Builder& builder, const Dim& dim, DType dtype) {
  if (dim.is_constant()) return IntegerScalar(builder, dtype, dim.constant());
  return Convert(builder.CreateOne(DimValueOp{dim}, {}), dtype);
}

Dim BindDim(Value size, const std::string& stem, std::optional<Dim> bound) {
  std::string symbol = size.builder().FreshSymbol(stem);
  size.builder().Create(BindDimOp{symbol, std::move(bound)}, {Convert(size, DType::kI64)});
  return Dim::Symbol(std::move(symbol));
}

Shape BroadcastShapes(Builder& builder, const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return BroadcastShapes(builder, b, a);
  Shape shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Dim& size = shape[a.size() - b.size() + i];
    if (size == b[i] || b[i] == 1) continue;
    size = size == 1 ? b[i]
                     : builder.RequireEqual(size, b[i],
                                            absl::StrCat("the shapes ", ToString(a), " and ",
                                                         ToString(b), " do not broadcast"));
  }
  return shape;
}

Value Apply(ScalarFn fn, Values operands) {
  BroadcastTogether(operands);
  Builder& builder = operands.front().builder();
  return builder.CreateOne(ElementwiseOp{fn}, std::move(operands));
}

Value Convert(Value x, DType to) {
  return x.dtype() == to ? x : x.builder().CreateOne(ConvertOp{to}, {x});
}

Value Bitcast(Value x, DType to) {
  return x.dtype() == to ? x : x.builder().CreateOne(BitcastOp{to}, {x});
}

Value Binary(ScalarFn fn, Operand a, Operand b) {
  return Apply(fn, {a.TypedLike(b.value()), b.TypedLike(a.value())});
}

Value Select(Value condition, Operand if_true, Operand if_false) {
  if (!if_true.value() && !if_false.value()) {
    return condition.builder().Fail("a select between two numbers has no type");
  }
  return Apply(ScalarFn::kSelect, {condition, if_true.TypedLike(if_false.value()),
                                   if_false.TypedLike(if_true.value())});
}

Value Reshape(Value x, const Shape& shape) {
  return x.shape() == shape ? x : x.builder().CreateOne(ReshapeOp{shape}, {x});
}

Value ExpandDims(Value x, const Axes& axes) {
  const int rank = x.rank() + static_cast<int>(axes.size());
  if (!HasAxes(x.builder(), rank, axes)) return x;
  Shape shape(rank, 1);
  const Axes kept = OtherAxes(rank, axes);
  for (int i = 0; i < x.rank(); ++i) shape[kept[i]] = x.dim(i);
  return Reshape(x, shape);
}

Value Squeeze(Value x, const Axes& axes) {
  if (!HasAxes(x, axes)) return x;
  for (int axis : axes) {
    if (x.dim(axis) == 1) continue;
    x.builder().RequireEqual(x.dim(axis), 1,
                             absl::StrCat("axis ", axis, " of ", x.type().ToString(), " is not 1"));
  }
  return Reshape(x, Pick(x.shape(), OtherAxes(x.rank(), axes)));
}

Value Transpose(Value x, const Axes& permutation) {
  if (permutation == AllAxes(x.rank())) return x;
  return x.builder().CreateOne(TransposeOp{permutation}, {x});
}

Value MoveAxis(Value x, int from, int to) {
  if (!HasAxes(x, {from}) || !HasAxes(x, {to})) return x;
  Axes permutation = OtherAxes(x.rank(), {from});
  permutation.insert(permutation.begin() + to, from);
  return Transpose(x, permutation);
}

Value BroadcastInDim(Value x, const Shape& shape, const Axes& axes) {
  if (x.shape() == shape && axes == AllAxes(x.rank())) return x;
  return x.builder().CreateOne(BroadcastOp{shape, axes}, {x});
}

Value BroadcastTo(Value x, const Shape& shape) {
  const int added = static_cast<int>(shape.size()) - x.rank();
  if (added < 0) {
    return x.builder().Fail(
        absl::StrCat("cannot broadcast ", x.type().ToString(), " to ", ToString(shape)));
  }
  Axes axes = AllAxes(x.rank());
  for (int& axis : axes) axis += added;
  return BroadcastInDim(x, shape, axes);
}

Value Slice(Value x, const Shape& starts, const Shape& sizes, const Extents& steps) {
  if (sizes == x.shape() && starts == Shape(x.rank(), 0) && steps == Extents(x.rank(), 1)) return x;
  return x.builder().CreateOne(SliceOp{starts, sizes, steps}, {x});
}

Value SliceAxis(Value x, int axis, const Dim& start, const Dim& size, int64_t step) {
  if (!HasAxes(x, {axis})) return x;
  SliceOp slice{Shape(x.rank(), 0), x.shape(), Extents(x.rank(), 1)};
  slice.starts[axis] = start;
  slice.sizes[axis] = size;
  slice.steps[axis] = step;
  return Slice(x, slice.starts, slice.sizes, slice.steps);
}

Value Reverse(Value x, const Axes& axes) {
  if (!HasAxes(x, axes)) return x;
  Shape starts(x.rank(), 0);
  Extents steps(x.rank(), 1);
  for (int axis : axes) {
    starts[axis] = x.dim(axis) - 1;
    steps[axis] = -1;
  }
  return Slice(x, starts, x.shape(), steps);
}

Value Pad(Value x, Operand fill, const Shape& low, const Shape& high, Extents interior) {
  if (interior.empty()) interior.resize(x.rank());
  if (low == Shape(x.rank(), 0) && high == low && interior == Extents(x.rank(), 0)) return x;
  return x.builder().CreateOne(PadOp{low, high, std::move(interior)}, {x, fill.TypedLike(x)});
}

Value PadAxis(Value x, Operand fill, int axis, const Dim& low, const Dim& high) {
  if (!HasAxes(x, {axis})) return x;
  Shape lows(x.rank(), 0);
  Shape highs = lows;
  lows[axis] = low;
  highs[axis] = high;
  return Pad(x, fill, lows, highs);
}

Value Concat(const Values& parts, int axis) {
  if (parts.size() == 1 && HasAxes(parts[0], {axis})) return parts[0];
  return parts.front().builder().CreateOne(ConcatOp{axis}, parts);
}

Value Gather(Value source, const Axes& axes, Values indices, const Shape& sizes) {
  BroadcastTogether(indices);
  return source.builder().CreateOne(GatherOp{axes, sizes}, Joined({source}, indices));
}

Value Take(Value source, int axis, Value indices) {
  if (!HasAxes(source, {axis})) return source;
  Shape sizes = source.shape();
  sizes[axis] = 1;
  const int count = indices.rank();
  const Value rows = Squeeze(Gather(source, {axis}, {indices}, sizes), {count + axis});
  if (!source.builder().ok()) return rows;
  Axes permutation = AllAxes(rows.rank());
  std::rotate(permutation.begin(), permutation.begin() + count, permutation.begin() + count + axis);
  return Transpose(rows, permutation);
}

Value Scatter(Value target, const Axes& axes, Values indices, Value updates,
              std::optional<ScalarFn> combiner) {
  Builder& builder = target.builder();
  BroadcastTogether(indices);
  Block region = ScalarRegion(builder, {target.dtype()}, [&](const Values& pair) {
    return Values{combiner ? Apply(*combiner, pair) : pair[1]};
  });
  return builder
      .Create(ScatterOp{axes}, Joined(Joined({target}, indices), {updates}), {std::move(region)})
      .front();
}

Value DynamicSlice(Value source, const Axes& axes, const Values& starts, const Shape& sizes) {
  return Gather(source, axes, starts, sizes);
}

Value DynamicUpdateSlice(Value target, const Axes& axes, const Values& starts, Value update) {
  Builder& builder = target.builder();
  if (axes.size() != starts.size()) return builder.Fail("each axis needs one start");
  for (int axis = 0; axis < target.rank(); ++axis) {
    if (ProvablyLessEqual(update.dim(axis), target.dim(axis))) continue;
    builder.RequireLessEqual(update.dim(axis), target.dim(axis),
                             absl::StrCat("an update of ", update.type().ToString(),
                                          " does not fit ", target.type().ToString()));
  }
  Values clamped;
  for (size_t i = 0; i < axes.size(); ++i) {
    const DType wide = starts[i].dtype() == DType::kU64 ? DType::kU64 : DType::kI64;
    const Value last = DimValue(builder, target.dim(axes[i]) - update.dim(axes[i]), wide);
    clamped.push_back(Clip(Convert(starts[i], wide), 0.0, last));
  }
  return Scatter(target, axes, clamped, update);
}

Block ScalarRegion(Builder& builder, const std::vector<DType>& dtypes, const RegionFn& body) {
  std::vector<TensorType> scalars;
  scalars.reserve(dtypes.size());
  for (DType dtype : dtypes) scalars.push_back({dtype, {}});
  return builder.BuildRegion(Joined(scalars, scalars), body);
}

Block CombinerRegion(Builder& builder, ScalarFn combiner, DType dtype) {
  return ScalarRegion(builder, {dtype},
                      [&](const Values& pair) { return Values{Apply(combiner, pair)}; });
}

Value Reduce(ScalarFn combiner, Value x, Axes axes, bool keep_dims) {
  if (axes.empty()) return x;
  const Value reduced =
      Reduce({x}, {IdentityOf(x.builder(), combiner, x.dtype())}, axes, [&](const Values& pair) {
        return Values{Apply(combiner, pair)};
      }).front();
  return keep_dims ? ExpandDims(reduced, axes) : reduced;
}

Values Reduce(const Values& inputs, const Values& initial, Axes axes, const RegionFn& combine) {
  Builder& builder = inputs.front().builder();
  std::ranges::sort(axes);
  return builder.Create(ReduceOp{std::move(axes)}, Joined(inputs, initial),
                        {ScalarRegion(builder, DTypesOf(inputs), combine)});
}

Value ReduceWindow(ScalarFn combiner, Value x, const Extents& sizes,
                   const std::vector<WindowAxis>& window) {
  Builder& builder = x.builder();
  const Value identity = IdentityOf(builder, combiner, x.dtype());
  return builder
      .Create(ReduceWindowOp{sizes, window}, {x, identity},
              {CombinerRegion(builder, combiner, x.dtype())})
      .front();
}

Value Scan(ScalarFn combiner, Value x, int axis) {
  Builder& builder = x.builder();
  return builder.Create(ScanOp{axis}, {x}, {CombinerRegion(builder, combiner, x.dtype())}).front();
}

Values Sort(const Values& inputs, int axis, const RegionFn& goes_before) {
  Builder& builder = inputs.front().builder();
  return builder.Create(SortOp{axis}, inputs,
                        {ScalarRegion(builder, DTypesOf(inputs), goes_before)});
}

Value Dot(Value lhs, Value rhs, DotOp dims, std::optional<DType> result) {
  dims.result = result.value_or(lhs.dtype());
  return lhs.builder().CreateOne(std::move(dims), {lhs, rhs});
}

Value MatMul(Value lhs, Value rhs, std::optional<DType> result) {
  if (lhs.rank() == 0 || rhs.rank() == 0) return lhs.builder().Fail("matmul takes no scalars");
  const int rhs_inner = std::max(rhs.rank() - 2, 0);
  if (rhs.rank() <= 2 || lhs.rank() == 1) {
    return Dot(lhs, rhs, {{}, {}, {lhs.rank() - 1}, {rhs_inner}}, result);
  }
  const auto batch_of = [](Value x) { return Shape(x.shape().begin(), x.shape().end() - 2); };
  const Shape batch = BroadcastShapes(lhs.builder(), batch_of(lhs), batch_of(rhs));
  const auto stretch = [&](Value x) {
    return BroadcastTo(x, Joined(batch, {x.dim(-2), x.dim(-1)}));
  };
  const int count = static_cast<int>(batch.size());
  const Value left = stretch(lhs);
  return Dot(left, stretch(rhs), {AllAxes(count), AllAxes(count), {count + 1}, {count}}, result);
}

Values While(Builder& builder, const Values& initial,
             const std::function<Value(const Values&)>& condition, const RegionFn& body) {
  const std::vector<TensorType> types = TypesOf(initial);
  Block test =
      builder.BuildRegion(types, [&](const Values& state) { return Values{condition(state)}; });
  Block step = builder.BuildRegion(types, body);
  return builder.Create(WhileOp{}, initial, {std::move(test), std::move(step)});
}

Values For(Value count, const Values& initial,
           const std::function<Values(Value, const Values&)>& body) {
  Values results = While(
      count.builder(), Joined({ScalarLike(count, 0)}, initial),
      [&](const Values& state) { return Less(state[0], count); },
      [&](const Values& state) {
        const Values next = body(state[0], {state.begin() + 1, state.end()});
        return Joined({state[0] + 1.0}, next);
      });
  results.erase(results.begin());
  return results;
}

Values If(Value condition, const std::function<Values()>& if_true,
          const std::function<Values()>& if_false) {
  Builder& builder = condition.builder();
  const Value index = Convert(Convert(condition, DType::kBool), DType::kI32);
  Block taken = builder.BuildRegion({}, [&](const Values&) { return if_true(); });
  Block skipped = builder.BuildRegion({}, [&](const Values&) { return if_false(); });
  return builder.Create(CaseOp{}, {index}, {std::move(skipped), std::move(taken)});
}

void Assert(Value condition, std::string message) {
  const Value all = Reduce(ScalarFn::kAnd, condition, AllAxes(condition.rank()));
  condition.builder().Create(AssertOp{std::move(message)}, {all});
}

}  // namespace graft
