#include "compiler/plan/packing.h"

#include <algorithm>

#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/kernel/kernel_builder.h"
#include "compiler/plan/weights.h"
#include "compiler/support/status_macros.h"

namespace graft {
namespace {

std::optional<int64_t> IfConstant(const Dim& dim) {
  return dim.is_constant() ? std::optional(dim.constant()) : std::nullopt;
}

// Whether neighbours along the last axis are likely to be neighbours in memory.
bool HasDenseRows(Value value) {
  while (value.op() != nullptr && value.op()->Is<ReshapeOp, TransposeOp, SliceOp, BroadcastOp>()) {
    const auto* transpose = value.DefinedBy<TransposeOp>();
    const auto* slice = value.DefinedBy<SliceOp>();
    if (value.rank() == 0 || value.op()->Is<BroadcastOp>() ||
        (transpose != nullptr && transpose->permutation.back() != value.rank() - 1) ||
        (slice != nullptr && slice->steps.back() != 1)) {
      return false;
    }
    value = value.op()->operands[0];
  }
  return true;
}

class Packer : public Rewriter {
 public:
  Packer(const Target& target, PackedFunction& packed) : target_(target), packed_(packed) {}

 private:
  Values Rewrite(const Op& op, const Values& operands) override {
    weights_.Consider(op);
    if (op.Is<DotOp, ConvolutionOp>() && !weights_.Contains(op.result()) &&
        DeservesTile(op, weights_.Contains(op.operands[1]))) {
      const ProductSizes sizes = SizesOfProduct(op);
      Tile tile = ChooseTile(target_, ByteSize(op.result().dtype()), IfConstant(sizes.rows),
                             IfConstant(sizes.columns));
      constexpr int64_t kCachedWeights = 8192;
      tile.streams_weights = weights_.Contains(op.operands[1]) &&
                             Estimate(sizes.batches * sizes.depth * sizes.columns) > kCachedWeights;
      const Value result = op.Is<DotOp>() ? PackDot(op, operands, sizes, tile)
                                          : PackConvolution(op, operands, sizes, tile);
      packed_.tiles[result.op()] = tile;
      return {Reshape(result, op.result().shape())};
    }
    return Copy(op, operands);
  }

  static bool DeservesTile(const Op& op, bool has_constant_rhs) {
    constexpr int64_t kLeastMultiplies = 256;
    const ProductSizes sizes = SizesOfProduct(op);
    const bool is_depthwise = op.Is<ConvolutionOp>() && sizes.batches != 1 && sizes.columns == 1;
    // Packing a matrix that is read only once would cost more than the product.
    const bool is_matrix_vector =
        op.Is<DotOp>() && (sizes.columns == 1 || (sizes.rows == 1 && !has_constant_rhs));
    return !is_depthwise && !is_matrix_vector && sizes.depth != 1 &&
           Estimate(sizes.rows * sizes.columns * sizes.depth) >= kLeastMultiplies;
  }

  // Takes [batches, depth, columns], and returns a view of that shape.
  Value ThroughPanels(Value matrices, int width) {
    const Dim batches = matrices.dim(0);
    const Dim depth = matrices.dim(1);
    const Dim columns = matrices.dim(2);
    const Dim count = CeilDiv(columns, width);
    const Value padded = PadAxis(matrices, 0.0, 2, 0, count * width - columns);
    const Value panels = builder().CreateOne(TransposeOp{{0, 2, 1, 3}},
                                             {Reshape(padded, {batches, depth, count, width})});
    packed_.panels.insert(panels);
    return SliceAxis(Reshape(Transpose(panels, {0, 2, 1, 3}), padded.shape()), 2, 0, columns);
  }

  // Returns the operand with its batch axes, its contracting axes, and one axis for the rest.
  // Being one, that axis keeps the lanes past its end inside their panel.
  Value PackOperand(Value operand, const Axes& shared, const ProductSizes& sizes, const Dim& free,
                    int width) {
    const Value ordered = Transpose(operand, Joined(shared, OtherAxes(operand.rank(), shared)));
    const Value view = ThroughPanels(Reshape(ordered, {sizes.batches, sizes.depth, free}), width);
    return Reshape(view, Joined(Pick(operand.shape(), shared), {free}));
  }

  Value PackDot(const Op& op, const Values& operands, const ProductSizes& sizes, Tile tile) {
    constexpr int64_t kFewUses = 32;
    constexpr int64_t kSmallMatrix = 4096;
    DotOp dot = *op.As<DotOp>();
    Value lhs = operands[0];
    Value rhs = operands[1];
    const Axes lhs_shared = Joined(dot.lhs_batch, dot.lhs_contracting);
    const Axes rhs_shared = Joined(dot.rhs_batch, dot.rhs_contracting);
    const Axes packed_batch = AllAxes(static_cast<int>(dot.rhs_batch.size()));
    const Axes packed_contracting = OtherAxes(static_cast<int>(rhs_shared.size()), packed_batch);

    // Walking down the columns of a large left operand would miss the cache at each step.
    const bool walks_rows =
        std::ranges::count(dot.lhs_contracting, lhs.rank() - 1) > 0 && HasDenseRows(lhs);
    if (!walks_rows && Estimate(sizes.columns) > kFewUses && Estimate(sizes.rows) > kFewUses &&
        Estimate(sizes.depth * sizes.rows) > kSmallMatrix) {
      constexpr int kStripRows = 8;
      lhs = PackOperand(lhs, lhs_shared, sizes, sizes.rows, kStripRows);
      dot.lhs_batch = packed_batch;
      dot.lhs_contracting = packed_contracting;
    }
    const bool reads_well_as_it_is =
        !weights_.Contains(op.operands[1]) &&
        OtherAxes(rhs.rank(), rhs_shared) == Axes{rhs.rank() - 1} &&
        Mod(sizes.columns, tile.columns) == 0 && HasDenseRows(rhs) &&
        (Estimate(sizes.rows) <= kFewUses || Estimate(sizes.depth * sizes.columns) <= kSmallMatrix);
    if (!reads_well_as_it_is) {
      rhs = PackOperand(rhs, rhs_shared, sizes, sizes.columns, tile.columns);
      dot.rhs_batch = packed_batch;
      dot.rhs_contracting = packed_contracting;
    }
    return builder().CreateOne(dot, {lhs, rhs});
  }

  Value PackConvolution(const Op& op, const Values& operands, const ProductSizes& sizes,
                        Tile tile) {
    ConvolutionOp convolution = *op.As<ConvolutionOp>();
    // A padded copy of the input keeps tests out of the inner loop.
    Shape low(operands[0].rank(), 0);
    Shape high = low;
    for (size_t i = 0; i < convolution.window.size(); ++i) {
      WindowAxis& window = convolution.window[i];
      low[i + 1] = Max(window.pad_low, 0);
      high[i + 1] = Max(window.pad_high, 0);
      window.pad_low += -low[i + 1];
      window.pad_high += -high[i + 1];
    }
    const Value input = Pad(operands[0], 0.0, low, high);

    const Value filter = operands[1];
    const Value by_group =
        Transpose(Reshape(filter, {sizes.depth, sizes.batches, sizes.columns}), {1, 0, 2});
    const Value view = Transpose(ThroughPanels(by_group, tile.columns), {1, 0, 2});
    return builder().CreateOne(convolution, {input, Reshape(view, filter.shape())});
  }

  const Target& target_;
  PackedFunction& packed_;
  WeightValues weights_;
};

}  // namespace

absl::StatusOr<PackedFunction> PackProducts(const Function& function, const Target& target) {
  PackedFunction packed;
  GRAFT_ASSIGN_OR_RETURN(packed.function, Packer(target, packed).Run(function));
  return packed;
}

}  // namespace graft
