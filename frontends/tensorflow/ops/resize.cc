// Resizing of [N, height, width, C] images. As in TensorFlow, positions are computed in f32,
// which decides the samples that are read at exact boundaries.
#include "compiler/composites/layers/resize.h"

#include <limits>
#include <numbers>

#include "frontends/tensorflow/ops/families.h"

namespace graft::tensorflow {
namespace {

// The steps of TensorFlow's table of cubic weights.
constexpr double kCubicSteps = 1024;

using AxisResizer = Value (*)(Node&, Value x, int axis, const Dim& size);

Value Real(Node& node, const Dim& size) { return DimValue(node.builder(), size, DType::kF32); }

// Input positions for each of the result's.
Value Scale(Node& node, const Dim& from, const Dim& to) {
  const Dim corner = node.Flag("align_corners") ? Clamp(to - 1, 0, 1) : 0;
  return Real(node, from - corner) / Real(node, to - corner);
}

Value Centres(Node& node, const Dim& from, const Dim& to) {
  const Value x = Positions(node.builder(), to, DType::kF32);
  return (node.Flag("half_pixel_centers") ? x + 0.5 : x) * Scale(node, from, to);
}

Value Nearest(Node& node, Value x, int axis, const Dim& size) {
  const std::optional<Dim> times = DivideExactly(size, x.dim(axis));
  if (times && times->is_constant() && node.Flag("half_pixel_centers")) {
    return RepeatEach(x, axis, *times);
  }
  const ScalarFn round = node.Flag("align_corners") ? ScalarFn::kRoundAway : ScalarFn::kFloor;
  return Take(x, axis, Convert(Apply(round, {Centres(node, x.dim(axis), size)}), DType::kI32));
}

template <Interpolation kInterpolation>
Value Interpolated(Node& node, Value x, int axis, const Dim& size) {
  if (size == x.dim(axis)) return x;
  const bool half_pixel = node.Flag("half_pixel_centers");
  Value positions = Centres(node, x.dim(axis), size);
  positions = Convert(half_pixel ? positions - 0.5 : positions, DType::kF64);
  ResizeOptions options = {.interpolation = kInterpolation};
  if (kInterpolation == Interpolation::kCubic) {
    positions = RoundEven(positions * kCubicSteps) / kCubicSteps;
    options.cubic_a = half_pixel ? -0.5 : -0.75;
    options.exclude_outside = half_pixel;
  }
  return InterpolateAt(x, axis, positions, options);
}

Value Area(Node& node, Value x, int axis, const Dim& size) {
  const Value scale = Scale(node, x.dim(axis), size);
  const Value place = ExpandDims(Positions(node.builder(), size, DType::kF32), {1});
  const Dim taps = CeilDiv(x.dim(axis), node.Flag("align_corners") ? Max(size - 1, 1) : size) + 1;
  const Value begin = place * scale, end = (place + 1) * scale;
  const Value samples = Floor(begin) + Positions(node.builder(), taps, DType::kF32);
  const Value overlap = Maximum(Minimum(samples + 1, end) - Maximum(samples, begin), 0);
  return WeightedTake(x, axis, samples, overlap / scale);
}

// Gives two sizes, even on failure.
Shape NewSize(Node& node) {
  Shape size = node.Sizes(WithShape(node.Input(1), {2}, "the size"));
  size.resize(2, 1);
  for (const Dim& side : size)
    node.builder().RequireLessEqual(1, side, "the size must be positive");
  if (node.Flag("align_corners") && node.Flag("half_pixel_centers")) {
    node.Fail("align_corners and half_pixel_centers exclude each other");
  }
  return size;
}

template <AxisResizer kResize, bool kToFloat = true>
Outputs ImportResize(Node& node) {
  Value x = node.Input(0);
  const Shape size = NewSize(node);
  if (!HasRank(x, 4, "the images")) return {};
  node.builder().RequireLessEqual(1, Min(x.dim(1), x.dim(2)), "the images are empty");
  if (kToFloat) x = Convert(x, DType::kF32);
  return kResize(node, kResize(node, x, 1, size[0]), 2, size[1]);
}

// A resize is linear, so resizing the identity gives its matrix.
template <AxisResizer kResize, bool kTakesImages>
Outputs ImportResizeGrad(Node& node) {
  Value dy = node.Input(0);
  const Shape size = kTakesImages ? SubShape(node.Input(1).shape(), 1, 3) : NewSize(node);
  if (!HasRank(dy, 4, "grads") || (kTakesImages && !HasRank(node.Input(1), 4, "the images"))) {
    return {};
  }
  for (int axis : {1, 2}) {
    const Value steps = Positions(node.builder(), size[axis - 1]);
    const Value identity = Convert(Equal(ExpandDims(steps, {1}), steps), dy.dtype());
    const Value matrix = kResize(node, identity, 0, dy.dim(axis));
    dy = MoveAxis(Dot(dy, matrix, {{}, {}, {axis}, {0}}), 3, axis);
  }
  return Convert(dy, node.Input(kTakesImages ? 1 : 0).dtype());
}

// Resampling with a choice of kernels.

struct Kernel {
  double radius;
  Value (*weight)(Value distance);
};

template <int kRadius>
Value Lanczos(Value distance) {
  const Value angle = distance * std::numbers::pi;
  const Value waves = Apply(ScalarFn::kSin, {angle}) * Apply(ScalarFn::kSin, {angle / kRadius});
  return Select(LessEqual(distance, 1e-3), 1, waves * kRadius / (angle * angle));
}

// In the order of the names below.
constexpr Kernel kKernels[] = {
    {3, Lanczos<3>},
    {1, Lanczos<1>},
    {5, Lanczos<5>},
    {1.5, [](Value d) { return Exp(d * d * -2); }},
    {1, [](Value d) { return (1 - Apply(ScalarFn::kSign, {d - 0.5})) * 0.5; }},
    {1, [](Value d) { return InterpolationWeight(d, Interpolation::kLinear, 0); }},
    {2, [](Value d) { return InterpolationWeight(d, Interpolation::kCubic, -0.5); }},
    {2,
     [](Value d) {
       const Value far = (2 - d) * (2 - d) * (8 - d * 7) / 18;
       return Select(Less(d, 1), (d * d * (d * 21 - 36) + 16) / 18, far);
     }},
};

Outputs ImportScaleAndTranslate(Node& node) {
  Builder& builder = node.builder();
  const Kernel& kernel =
      kKernels[node.Choice("kernel_type", {"lanczos3", "lanczos1", "lanczos5", "gaussian", "box",
                                           "triangle", "keyscubic", "mitchellcubic"})];
  Value x = Convert(node.Input(0), DType::kF32);
  const Shape size = NewSize(node);
  const Value scales = WithShape(node.Input(2), {2}, "the scale");
  const Value shifts = WithShape(node.Input(3), {2}, "the translation");
  if (!HasRank(x, 4, "the images")) return {};
  Assert(Greater(scales, 0), "the scale must be positive");
  for (int axis : {1, 2}) {
    const Value step = 1 / Index(scales, 0, axis - 1), extent = Real(node, x.dim(axis));
    const Value stretch = node.Flag("antialias", true) ? Maximum(step, 1) : ScalarLike(step, 1);
    const Value reach = stretch * kernel.radius;
    const Dim taps = node.Size(Convert(Minimum(Ceil(reach) * 2 + 1, extent), DType::kI64));
    const Value centre =
        ExpandDims(Positions(builder, size[axis - 1], DType::kF32) + 0.5, {1}) * step -
        step * Index(shifts, 0, axis - 1);
    const Value samples =
        Maximum(Ceil(centre - reach - 0.5), 0) + Positions(builder, taps, DType::kF32);
    const Value distance = Abs((samples + 0.5 - centre) * (1 / stretch));
    const Value weights =
        Select(Less(samples, extent) & Less(distance, kernel.radius), kernel.weight(distance), 0);
    const Value total = Sum(weights, {1}, /*keep_dims=*/true);
    const Value has_source = GreaterEqual(centre, 0) & LessEqual(centre, extent) &
                             Greater(Abs(total), 1000 * std::numeric_limits<float>::min());
    x = WeightedTake(x, axis, samples, Select(has_source, weights / total, 0));
  }
  return x;
}

}  // namespace

OpEntries ResizeOps() {
  using enum Interpolation;
  return {
      {"ResizeArea", "resized_images", ImportResize<Area>},
      {"ResizeBicubic", "resized_images", ImportResize<Interpolated<kCubic>>},
      {"ResizeBicubicGrad", "output", ImportResizeGrad<Interpolated<kCubic>, true>},
      {"ResizeBilinear", "resized_images", ImportResize<Interpolated<kLinear>>},
      {"ResizeBilinearGrad", "output", ImportResizeGrad<Interpolated<kLinear>, true>},
      {"ResizeNearestNeighbor", "resized_images", ImportResize<Nearest, false>},
      {"ResizeNearestNeighborGrad", "output", ImportResizeGrad<Nearest, false>},
      {"ScaleAndTranslate", "resized_images", ImportScaleAndTranslate},
  };
}

}  // namespace graft::tensorflow
