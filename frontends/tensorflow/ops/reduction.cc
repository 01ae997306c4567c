// Reductions, scans, softmax, losses, and the largest elements.
#include "compiler/composites/layers/broadcast.h"
#include "compiler/composites/layers/normalization.h"
#include "compiler/composites/layers/selection.h"
#include "compiler/composites/numerics/linear_algebra.h"
#include "frontends/tensorflow/ops/families.h"

namespace graft::tensorflow {
namespace {

using enum ScalarFn;

Axes ReducedAxes(Node& node) { return node.AxesFrom(node.ConstantInts(1), node.Input(0).rank()); }

template <ScalarFn kCombiner>
Outputs ImportReduce(Node& node) {
  return Reduce(kCombiner, node.Input(0), ReducedAxes(node), node.Flag("keep_dims"));
}

Outputs ImportMean(Node& node) {
  const Value x = node.Input(0);
  const Axes axes = ReducedAxes(node);
  const Value mean = Mean(x, axes, node.Flag("keep_dims"));
  if (!IsInteger(x.dtype())) return mean;
  return Select(Equal(DimValue(node.builder(), ElementCount(x.shape())), 0), 0, mean);
}

Outputs ImportEuclideanNorm(Node& node) {
  const Value x = node.Input(0);
  const Value squares = Sum(x * Conjugate(x), ReducedAxes(node), node.Flag("keep_dims"));
  return Convert(Sqrt(IsInteger(x.dtype()) ? Convert(squares, DType::kF64) : squares), x.dtype());
}

Outputs ImportL2Loss(Node& node) { return ReduceAll(kAdd, node.Input(0) * node.Input(0)) * 0.5; }

template <ScalarFn kExtreme>
Outputs ImportArgExtreme(Node& node) {
  Value x = node.Input(0);
  const int axis = node.Axis(node.ConstantInt(1), x.rank());
  node.builder().RequireLessEqual(1, x.dim(axis), "the axis is empty");
  // NaN never wins a comparison.
  if (IsFloat(x.dtype())) x = Select(IsNan(x), IdentityOf(node.builder(), kExtreme, x.dtype()), x);
  return Convert(ArgExtreme(kExtreme, x, axis), node.Type("output_type", DType::kI64));
}

// Applies the attributes `reverse` and `exclusive` around an inclusive, forward scan.
Value Accumulate(Node& node, double identity, const std::function<Value(Value, int)>& scan) {
  const Value x = node.Input(0);
  const int axis = node.Axis(node.ConstantInt(1), x.rank());
  const Axes reversed = node.Flag("reverse") ? Axes{axis} : Axes{};
  Value y = scan(Reverse(x, reversed), axis);
  if (node.Flag("exclusive")) y = PadAxis(y, identity, axis, 1, -1);
  return Reverse(y, reversed);
}

template <ScalarFn kCombiner>
Outputs ImportCumulative(Node& node) {
  return Accumulate(node, kCombiner == kMul ? 1 : 0,
                    [](Value x, int axis) { return Scan(kCombiner, x, axis); });
}

Outputs ImportCumulativeLogsumexp(Node& node) {
  const auto add_logs = [](const Values& pair) {
    const Value high = Maximum(pair[0], pair[1]), low = Minimum(pair[0], pair[1]);
    return Values{
        Select(Equal(Abs(high), kInfinity), high, high + Apply(kLog1p, {Exp(low - high)}))};
  };
  return Accumulate(node, -LargestFinite(node.Input(0).dtype()), [&](Value x, int axis) {
    Builder& builder = node.builder();
    return builder.Create(ScanOp{axis}, {x}, {ScalarRegion(builder, {x.dtype()}, add_logs)})[0];
  });
}

template <Value (*kFunction)(Value, const Axes&)>
Outputs ImportSoftmax(Node& node) {
  const Value x = node.Input(0);
  return kFunction(x, {node.Axis(-1, x.rank())});
}

Outputs ImportSoftmaxCrossEntropy(Node& node) {
  const Values inputs = Aligned(node.Inputs(0, 2));
  const Value labels = inputs[1];
  const Shape shape = BroadcastShapes(node.builder(), inputs[0].shape(), labels.shape());
  const Value logits = BroadcastTo(inputs[0], shape);
  if (!HasRank(logits, 2, "the logits")) return {};
  return {Sum(labels * -LogSoftmax(logits, {1}), {1}), Softmax(logits, {1}) - labels};
}

// Where each row of `scores` has the class that `labels` gives it.
Value IsLabel(Value scores, Value labels) {
  labels = WithShape(labels, {scores.dim(0)}, "the labels");
  return Equal(PositionsIn(scores, 1, labels.dtype()), ExpandDims(labels, {1}));
}

Outputs ImportSparseSoftmaxCrossEntropy(Node& node) {
  const Value logits = node.Input(0);
  if (!HasRank(logits, 2, "the logits")) return {};
  const Value is_label = IsLabel(logits, CheckedIndices(node, node.Input(1), logits.dim(1)));
  return {Sum(Select(is_label, -LogSoftmax(logits, {1}), 0), {1}),
          Softmax(logits, {1}) - Convert(is_label, logits.dtype())};
}

Value KOf(Node& node, int input) {
  return node.input_count() > input ? Convert(node.ScalarInput(input), DType::kI64)
                                    : IntegerScalar(node.builder(), DType::kI64, node.Int("k"));
}

Outputs ImportTopK(Node& node) {
  const Value x = node.Input(0);
  const Values top = TopK(x, node.Axis(-1, x.rank()), node.Size(KOf(node, 1)), /*largest=*/true);
  return {top[0], Convert(top[1], node.Type("index_type", DType::kI32))};
}

Outputs ImportNthElement(Node& node) {
  const Value x = node.Input(0);
  const int axis = node.Axis(-1, x.rank());
  const Dim n = node.Size(node.Input(1));
  return Index(TopK(x, axis, n + 1, node.Flag("reverse"))[0], axis, n);
}

// Ties are in. A target out of range, or a row that is not finite, is not.
Outputs ImportInTopK(Node& node) {
  const Value scores = node.Input(0);
  if (!HasRank(scores, 2, "the predictions")) return {};
  const Value is_target = IsLabel(scores, Convert(node.IntegerInput(1), DType::kI64));
  const Value own = Sum(Select(is_target, scores, 0), {1}, /*keep_dims=*/true);
  const Value better = Sum(Convert(Greater(scores, own), DType::kI64), {1});
  return Less(better, KOf(node, 2)) & Reduce(kOr, is_target, {1}) &
         Reduce(kAnd, Less(Abs(scores), kInfinity), {1});
}

}  // namespace

OpEntries ReductionOps() {
  using enum Takes;
  return {
      {"All", "output", ImportReduce<kAnd>},
      {"Any", "output", ImportReduce<kOr>},
      {"ArgMax", "output", ImportArgExtreme<kMax>},
      {"ArgMin", "output", ImportArgExtreme<kMin>},
      {"Cumprod", "out", ImportCumulative<kMul>, kNumbers},
      {"Cumsum", "out", ImportCumulative<kAdd>, kNumbers},
      {"CumulativeLogsumexp", "out", ImportCumulativeLogsumexp, kFloats},
      {"EuclideanNorm", "output", ImportEuclideanNorm, kNumbers},
      {"InTopK", "precision", ImportInTopK, kFloats},
      {"InTopKV2", "precision", ImportInTopK, kFloats},
      {"L2Loss", "output", ImportL2Loss, kFloats},
      {"LogSoftmax", "logsoftmax", ImportSoftmax<LogSoftmax>, kFloats},
      {"Max", "output", ImportReduce<kMax>},
      {"Mean", "output", ImportMean, kNumbers},
      {"Min", "output", ImportReduce<kMin>},
      {"NthElement", "values", ImportNthElement, kNumbers},
      {"Prod", "output", ImportReduce<kMul>},
      {"Softmax", "softmax", ImportSoftmax<Softmax>, kFloats},
      {"SoftmaxCrossEntropyWithLogits", "loss backprop", ImportSoftmaxCrossEntropy, kFloats},
      {"SparseSoftmaxCrossEntropyWithLogits", "loss backprop", ImportSparseSoftmaxCrossEntropy,
       kFloats},
      {"Sum", "output", ImportReduce<kAdd>},
      {"TopK", "values indices", ImportTopK, kNumbers},
      {"TopKV2", "values indices", ImportTopK, kNumbers},
  };
}

}  // namespace graft::tensorflow
