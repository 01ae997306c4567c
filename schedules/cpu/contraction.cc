#include "schedules/cpu/contraction.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "schedules/cpu/prefetch.h"

namespace graft {
namespace {

using Halide::TailStrategy;
using Halide::Var;
using Halide::VarOrRVar;
using Halide::Internal::as_const_int;

// The panels that stay in the second-level cache while every strip of rows goes
// past them. The next block needs as much again, as it is fetched meanwhile.
constexpr int64_t kBlockBytes = int64_t{200} * 1024;

int64_t CeilDivide(int64_t a, int64_t b) { return (a + b - 1) / b; }

int PanelsInBlock(const Contraction& product) {
  const int64_t panel_bytes = product.depth * product.tile.columns * product.element_bytes;
  const int64_t panels = CeilDivide(product.axes.back().estimate, product.tile.columns);
  const int64_t most = std::max<int64_t>(kBlockBytes / panel_bytes, 1);
  if (!as_const_int(product.axes.back().extent)) return static_cast<int>(most);
  return static_cast<int>(CeilDivide(panels, CeilDivide(panels, most)));
}

// The strips that pass every block before the next ones start. With two or more chunks, a
// thread keeps to its own rows from layer to layer, and they stay in its cache.
int StripsInChunk(const Contraction& product) {
  const LoopAxis& rows = product.axes[product.axes.size() - 2];
  const int64_t columns = product.axes.back().estimate;
  const int64_t strips = CeilDivide(rows.estimate, product.tile.rows);
  // Each chunk reads the weights again, but that is prefetched, while another core's rows are not.
  constexpr int64_t kFewestRows = 96;
  const bool has_heavy_rows =
      3 * rows.estimate * (product.depth + columns) >= product.depth * columns;
  if (!as_const_int(rows.extent) || product.axes.size() > 2 || rows.estimate < kFewestRows ||
      !has_heavy_rows || int64_t{PanelsInBlock(product)} * product.tile.columns >= columns) {
    return static_cast<int>(strips);
  }
  constexpr int64_t kMostStrips = 40;
  return static_cast<int>(CeilDivide(strips, 2 * CeilDivide(strips, 2 * kMostStrips)));
}

int StepsPerIteration(const Contraction& product) {
  // LLVM would regroup the additions of several steps, and run out of registers.
  if (product.tile.parts == WordParts::kI16Pair) return 1;
  const int64_t inner =
      as_const_int(Halide::Internal::simplify(product.domain[0].extent())).value_or(1);
  int steps = 4;
  while (inner % steps != 0) --steps;
  return steps;
}

// Keeps the tile in registers for the whole reduction.
void ScheduleSums(Contraction& product, const Var& row, int lanes) {
  Halide::Func& sums = product.sums;
  sums.bound(product.lane, 0, product.tile.columns)
      .bound_extent(product.panel, 1)
      .bound_extent(row, product.tile.rows);
  sums.vectorize(product.lane, lanes).unroll(product.lane).unroll(row);

  std::vector<VarOrRVar> order = {product.lane, row};
  for (int i = 0; i < product.domain.dimensions(); ++i) order.emplace_back(product.domain[i]);
  Halide::Stage update = sums.update();
  update.reorder(order).vectorize(product.lane, lanes).unroll(product.lane).unroll(row);
  update.unroll(product.domain[0], StepsPerIteration(product));
}

}  // namespace

Halide::Expr FetchAhead(const Contraction& product, const Halide::Expr& weight,
                        const Halide::ImageParam& weights, const Halide::Expr& matrix_start,
                        const Halide::Expr& step) {
  const LoopAxis& rows = product.axes[product.axes.size() - 2];
  const int strips = StripsInChunk(product);
  // A single strip streams the weights in order, which the hardware follows.
  if (strips == 1) return weight;
  const int panel_size = static_cast<int>(product.depth) * product.tile.columns;
  const int block_panels = PanelsInBlock(product);
  const int block_size = block_panels * panel_size;
  Halide::Expr strip = rows.var / product.tile.rows;
  Halide::Expr strip_count = (rows.extent - 1) / product.tile.rows + 1;
  Halide::Expr next_block = product.panel / block_panels + 1;
  if (int64_t{strips} * product.tile.rows < rows.estimate) {
    const auto blocks = static_cast<int>(
        CeilDivide(product.axes.back().estimate, int64_t{block_panels} * product.tile.columns));
    const Halide::Expr is_last_chunk = strip / strips == (strip_count - 1) / strips;
    next_block = Halide::select(is_last_chunk, next_block, next_block % blocks);
    strip = strip % strips;
    strip_count = strips;
  }
  // Each strip fetches its share of the next block, at an even pace.
  const int pace = static_cast<int>(CeilDivide(product.tile.columns, strips));
  const Halide::Expr steps = product.panel % block_panels * static_cast<int>(product.depth) + step;
  const Halide::Expr share = strip * (block_size / strip_count);
  return MarkPrefetch(weight, {Prefetch::Kind::kOncePerLoop, weights.name(),
                               matrix_start + next_block * block_size + share + steps * pace,
                               product.element_bytes, pace * StepsPerIteration(product)});
}

void ScheduleContraction(Contraction& product, const Target& target) {
  const Tile tile = product.tile;
  const int lanes = target.vector_bytes / product.element_bytes;
  const LoopAxis& columns = product.axes.back();
  const LoopAxis& rows = product.axes[product.axes.size() - 2];

  const auto column_tail = [&](int width) {
    const bool divides = as_const_int(columns.extent) && columns.estimate % width == 0;
    return divides ? TailStrategy::RoundUp : TailStrategy::GuardWithIf;
  };

  // A long epilogue is a chain of dependent instructions, so it runs on a whole
  // row of the tile at once, which interleaves several chains. LLVM takes apart
  // vectors whose width is no power of two.
  constexpr double kShortEpilogue = 16;
  const bool is_short = product.epilogue_instructions <= kShortEpilogue;
  const bool is_wide = !is_short && tile.columns <= 4 * lanes &&
                       std::has_single_bit(unsigned(tile.columns)) &&
                       column_tail(tile.columns) == TailStrategy::RoundUp;
  const int width = is_wide ? tile.columns : lanes;
  const int vectors = tile.columns / width;

  const Var panel("panel");
  const Var vector("vector");
  const Var lane("lane");
  const Var strip("strip");
  const Var row("row");
  Halide::Func& output = product.output;
  output.split(columns.var, vector, lane, width, column_tail(width))
      .split(vector, panel, vector, vectors, column_tail(tile.columns))
      .split(rows.var, strip, row, tile.rows,
             as_const_int(rows.extent) ? TailStrategy::ShiftInwards : TailStrategy::GuardWithIf)
      .reorder(lane, vector, row, panel, strip)
      .vectorize(lane);
  // With all of it unrolled, the sums go from registers straight into the epilogue.
  if (is_short || vectors <= 4) output.unroll(vector);
  if (is_short && column_tail(lanes) == TailStrategy::RoundUp) output.unroll(row);

  const int block_panels = PanelsInBlock(product);
  const int64_t strips = CeilDivide(rows.estimate, tile.rows);
  const int64_t panels = CeilDivide(columns.estimate, tile.columns);
  const double tile_cycles = std::max(tile.rows * tile.columns / (2.0 * lanes), 5.0) *
                             (static_cast<double>(product.depth) + product.epilogue_instructions);
  const Var block("block");
  output.split(panel, block, panel, block_panels, TailStrategy::GuardWithIf)
      .reorder(panel, strip, block);
  product.sums.compute_at(output, panel);

  std::vector<Var> task_loops = {strip, block};
  if (const int chunk_strips = StripsInChunk(product); chunk_strips < strips) {
    const Var chunk("chunk");
    output.split(strip, chunk, strip, chunk_strips, TailStrategy::GuardWithIf)
        .reorder(strip, block, chunk);
    task_loops.push_back(chunk);
  }
  const double unit_cycles = tile_cycles * block_panels;
  double total_cycles = tile_cycles * static_cast<double>(strips * panels);
  for (size_t i = product.axes.size() - 2; i > 0; --i) {
    task_loops.push_back(product.axes[i - 1].var);
    total_cycles *= static_cast<double>(product.axes[i - 1].estimate);
  }
  if (total_cycles >= 2 * kCyclesPerTask) {
    const Var units = FuseLoops(output, task_loops);
    const Var task("task");
    const int per_task = static_cast<int>(std::ceil(kCyclesPerTask / unit_cycles));
    output.split(units, task, units, per_task, TailStrategy::GuardWithIf).parallel(task);
  }
  output.never_partition_all();
  ScheduleSums(product, rows.var, lanes);
}

}  // namespace graft
