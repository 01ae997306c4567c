#include "compiler/lower/pipeline.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/ops.h"
#include "compiler/kernel/costs.h"
#include "compiler/lower/exact.h"
#include "compiler/lower/scalar_ops.h"
#include "compiler/lower/scope.h"
#include "schedules/cpu/contraction.h"
#include "schedules/cpu/loops.h"
#include "schedules/cpu/plain_pointers.h"
#include "schedules/cpu/prefetch.h"
#include "schedules/cpu/word_products.h"

namespace graft {
namespace {

using Halide::Expr;
using Halide::Func;
using Halide::RDom;
using Halide::Tuple;
using Halide::Var;
using Kind = Node::Kind;

void Define(Halide::FuncRef ref, const Exprs& values) {
  if (values.size() == 1) {
    ref = values[0];
  } else {
    ref = Tuple(values);
  }
}

void DefineUpdate(const Halide::FuncRef& ref, Exprs values, const RDom& domain) {
  // Halide finds an update's domain by its variables, which the values need not use.
  values[0] = Halide::select(domain[0] == domain[0], values[0], values[0]);
  // It stores a tuple's components one by one unless it sees one read another,
  // and it does not look inside calls, which strict float operations are.
  for (size_t i = 1; i < values.size(); ++i) {
    values[i] = Halide::select(exact::OpaqueZero() == 0, values[i],
                               Halide::cast(values[i].type(), Expr(ref[0])));
  }
  Define(ref, values);
}

class PipelineBuilder {
 public:
  PipelineBuilder(const Kernel& kernel, const Target& target)
      : kernel_(kernel), target_(target), sources_{kernel} {
    arguments_.push_back(exact::OpaqueZero());
    for (DType dtype : kernel.inputs) {
      Halide::ImageParam& input = sources_.inputs.emplace_back(
          StoredType(dtype), 1, "in" + std::to_string(sources_.inputs.size()));

      arguments_.push_back(input);
    }
    for (const std::string& symbol : kernel.Symbols()) {
      const Halide::Param<int32_t> size("size" + std::to_string(sources_.symbols.size()));
      sources_.symbols.emplace(symbol, size);
      arguments_.push_back(size);
    }
    for (const Loop& loop : kernel.loops) {
      const Var var("axis" + std::to_string(axes_.size()));
      axes_.push_back({var, Size(loop.extent), Estimate(loop.extent)});
      variables_[loop.variable] = var;
    }
  }

  Halide::Module Build(const std::string& name) {
    switch (kernel_.kind) {
      case Kernel::Kind::kLoops:
        BuildLoops();
        break;
      case Kernel::Kind::kContraction:
        BuildContraction();
        break;
      case Kernel::Kind::kSequential:
        BuildSequential();
        break;
    }
    const Halide::Target halide(target_.halide_target +
                                "-no_runtime-no_asserts-no_bounds_query-user_context");
    Halide::Module module = LowerWithPlainPointers(sources_.output, arguments_, name, halide);
    // Otherwise LLVM may assume that no float anywhere in the kernel is NaN.
    module.set_any_strict_float(true);
    InsertPrefetches(module);
    ExpandWordProducts(module, kernel_.tile.parts, target_);
    return module;
  }

 private:
  Expr Size(const Dim& dim) {
    return Halide::Internal::simplify(Scope(sources_, {}).Position(dim));
  }

  // The variables of the outermost `depth` loops, innermost first as Halide has them.
  std::vector<Var> OuterVars(int depth) const {
    std::vector<Var> vars;
    for (int i = depth - 1; i >= 0; --i) vars.push_back(axes_[i].var);
    return vars;
  }

  // Adds the loops to `variables`. The innermost one runs `inner_extent` times, if that is given.
  RDom DomainOver(const std::vector<Loop>& loops, Bindings& variables,
                  const Expr& inner_extent = Expr()) {
    Halide::Region region;
    for (auto it = loops.rbegin(); it != loops.rend(); ++it)
      region.emplace_back(0, Size(it->extent));
    if (region.empty()) region.emplace_back(0, 1);
    if (inner_extent.defined()) region.front().extent = inner_extent;
    const RDom domain(region);
    for (size_t i = 0; i < loops.size(); ++i) {
      variables[loops[loops.size() - 1 - i].variable] = domain[static_cast<int>(i)];
    }
    return domain;
  }

  Exprs StoredOutputs(Scope& scope) const {
    Exprs values = scope.Values(kernel_.outputs);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = ToStored(kernel_.nodes[kernel_.outputs[i]].dtype, values[i]);
    }
    return values;
  }

  void DefineStridedOutput(const std::vector<Prefetch>& prefetches = {}) {
    Scope scope(sources_, variables_);
    Exprs values = StoredOutputs(scope);
    for (size_t i = 0; i < prefetches.size(); ++i) {
      Expr& carrier = values[i % values.size()];
      carrier = MarkPrefetch(carrier, prefetches[i]);
    }
    const int rank = static_cast<int>(axes_.size());
    Define(sources_.output(OuterVars(rank)), values);
    for (int i = 0; i < rank; ++i) {
      std::vector<Halide::OutputImageParam> buffers = sources_.output.output_buffers();
      buffers[0].dim(rank - 1 - i).set_bounds(0, axes_[i].extent);
      for (Halide::OutputImageParam& buffer : buffers)
        buffer.dim(rank - 1 - i).set_stride(Size(kernel_.loops[i].stride));
    }
  }

  // Adds an update that folds the reduction's element into `accumulator`.
  void Accumulate(const Reduction& reduction, const Halide::FuncRef& accumulator,
                  const Bindings& variables, const RDom& domain,
                  const std::function<Expr(const Expr&)>& mark_right_factor = std::identity()) {
    Scope scope(sources_, variables);
    Exprs values;
    const bool has_words = kernel_.tile.parts != WordParts::kWhole;
    if (reduction.multiply_add || has_words) {
      const Exprs factors = scope.Values(kernel_.nodes[reduction.elements[0]].operands);
      const Expr right = mark_right_factor(factors[1]);
      values = {has_words ? MarkWordProduct(accumulator, factors[0], right)
                          : Expr(accumulator) + factors[0] * right};
    } else {
      Exprs parameters;
      for (size_t i = 0; i < reduction.elements.size(); ++i) {
        parameters.push_back(Component(accumulator, static_cast<int>(i)));
      }
      values = Combine(reduction, Joined(parameters, scope.Values(reduction.elements)));
    }
    DefineUpdate(accumulator, values, domain);
  }

  Exprs Combine(const Reduction& reduction, Exprs parameters) const {
    return Scope(sources_, {}, std::move(parameters)).Values(reduction.combined);
  }

  // Combines `count` values pairwise, which keeps the chain of dependencies short.
  Expr CombineAll(const Reduction& reduction, int count,
                  const std::function<Expr(int)>& value) const {
    Exprs values;
    for (int i = 0; i < count; ++i) values.push_back(value(i));
    for (size_t next = 0; next + 1 < values.size(); next += 2) {
      values.push_back(Combine(reduction, {values[next], values[next + 1]})[0]);
    }
    return values.back();
  }

  void Publish(const Reduction& reduction, const Halide::FuncRef& result) {
    Exprs& values = sources_.reduced.emplace_back();
    for (size_t i = 0; i < reduction.elements.size(); ++i) {
      const Expr value = Component(result, static_cast<int>(i));
      values.push_back(reduction.multiply_add ? exact::Reveal(value) : value);
    }
  }

  int Lanes() const {
    int widest = 1;
    for (const Node& node : kernel_.nodes) {
      widest = std::max(widest, IsFloat(node.dtype) ? 4 : ByteSize(node.dtype));
    }
    return target_.vector_bytes / std::min(widest, 4);
  }

  // Whether the reduction should run in vector lanes itself, not once in each lane.
  bool PrefersOwnLanes(const Reduction& reduction) const {
    const Loop& inner = reduction.loops.back();
    if (!reduction.simple || Estimate(inner.extent) < Lanes()) return false;
    if (reduction.depth == 0 || reduction.depth < std::ssize(axes_)) return true;
    const int64_t own = ScatteredLoads(kernel_, reduction.elements, inner);
    const int64_t across = ScatteredLoads(kernel_, reduction.elements, kernel_.loops.back());
    return own < across || (own == across && axes_.back().estimate < Lanes());
  }

  Fold BuildFold(const Reduction& reduction) {
    const std::vector<Var> outer = OuterVars(reduction.depth);
    Fold fold = {.total = Func("total"), .depth = reduction.depth};
    fold.instructions = InstructionCount(kernel_, Joined(reduction.elements, reduction.combined));
    fold.length = 1;
    for (const Loop& loop : reduction.loops)
      fold.length *= static_cast<double>(Estimate(loop.extent));
    const Exprs initial = Scope(sources_, variables_).Values(reduction.initial);
    Bindings variables = variables_;
    if (!PrefersOwnLanes(reduction)) {
      Define(fold.total(outer), initial);
      fold.domain = DomainOver(reduction.loops, variables);
      Accumulate(reduction, fold.total(outer), variables, fold.domain);
      return fold;
    }

    const int lanes = Lanes();
    const Loop& inner = reduction.loops.back();
    const Expr extent = Size(inner.extent);
    const int vectors =
        PartialSumVectors(extent, lanes, reduction.same_as_element ? 1 : fold.instructions);
    const int width = lanes * vectors;
    const Var lane("lane");
    const auto at = [&](const Expr& position) {
      return Joined(Exprs{position}, Exprs(outer.begin(), outer.end()));
    };
    const DType dtype = kernel_.nodes[reduction.elements[0]].dtype;
    const Tensor identity = IdentityTensor(*reduction.simple, dtype);
    int64_t identity_bytes = 0;
    std::memcpy(&identity_bytes, identity.data(), identity.byte_size());

    Func partial("partial");
    partial(Joined({lane}, outer)) = LiteralExpr(dtype, identity_bytes);
    const RDom steps = DomainOver(reduction.loops, variables, extent / width);
    variables[inner.variable] = steps[0] * width + lane;
    Accumulate(reduction, partial(Joined({lane}, outer)), variables, steps);

    Func merged("merged");
    merged(Joined({lane}, outer)) = CombineAll(reduction, vectors, [&](int i) {
      const Expr value = partial(at(lane + i * lanes));
      return reduction.multiply_add ? exact::Reveal(value) : value;
    });
    const Expr across_lanes =
        CombineAll(reduction, lanes, [&](int i) { return Expr(merged(at(i))); });
    fold.total(outer) = Combine(reduction, {initial[0], across_lanes})[0];
    if (!Halide::Internal::is_const_zero(Halide::Internal::simplify(extent % width))) {
      const RDom rest = DomainOver(reduction.loops, variables, extent % width);
      variables[inner.variable] = extent / width * width + rest[0];
      Accumulate(reduction, fold.total(outer), variables, rest);
    }
    fold.lanes = Fold::Lanes{partial, merged, lane, lanes, width, steps};
    return fold;
  }

  Func KeepRow(const Reduction& reduction) {
    Func row("row");
    const std::vector<Var> vars = OuterVars(reduction.depth + 1);
    row(vars) = Scope(sources_, variables_).Values({*reduction.same_as_element})[0];
    const auto reader = [&](const Loop& loop) {
      return [row, vars, variable = loop.variable](const Bindings& variables) {
        Exprs position(vars.begin(), vars.end());
        position[0] = variables.at(variable);
        return Expr(row(position));
      };
    };
    sources_.kept[reduction.elements[0]] = reader(reduction.loops[0]);
    sources_.kept[*reduction.same_as_element] = reader(kernel_.loops.back());
    return row;
  }

  // A store to a line that another core has read waits for that core, unless it was asked ahead.
  std::vector<Prefetch> PrefetchesForStores() const {
    constexpr int64_t kManyElements = 16384;
    constexpr int kBytesAhead = 512;
    const int64_t count =
        Estimate(ElementCount(kernel_.StoredType().shape)) * std::ssize(kernel_.outputs);
    if (count < kManyElements || kernel_.loops.empty() || kernel_.loops.back().stride != 1)
      return {};
    const Expr address = Scope(sources_, variables_).Position(kernel_.StridedAddress());
    std::vector<Prefetch> prefetches;
    for (size_t i = 0; i < kernel_.outputs.size(); ++i) {
      const int bytes = ByteSize(kernel_.nodes[kernel_.outputs[i]].dtype);
      const std::string buffer =
          sources_.output.name() + (kernel_.outputs.size() > 1 ? "." + std::to_string(i) : "");
      prefetches.push_back({Prefetch::Kind::kWrite, buffer, address + kBytesAhead / bytes, bytes});
    }
    return prefetches;
  }

  void BuildLoops() {
    LoopNest nest = {.output = sources_.output, .axes = axes_, .lanes = Lanes()};
    nest.instructions = InstructionCount(kernel_, kernel_.outputs);
    nest.longest_chain = ChainLength(kernel_, kernel_.outputs);
    nest.in_place = kernel_.in_place;
    nest.slides_window = SlidesWindow(kernel_);
    for (const Reduction& reduction : kernel_.reductions) {
      if (reduction.same_as_element) nest.kept_rows.push_back(KeepRow(reduction));
      const Fold& fold = nest.folds.emplace_back(BuildFold(reduction));
      Publish(reduction, fold.total(OuterVars(reduction.depth)));
    }
    DefineStridedOutput(PrefetchesForStores());
    ScheduleLoops(nest);
  }

  Expr WithPrefetch(const Contraction& product, Bindings variables, const Expr& weight) {
    const Reduction& reduction = kernel_.reductions.front();
    const Node& load = kernel_.nodes[kernel_.nodes[reduction.elements[0]].operands[1]];
    if (load.kind != Kind::kLoad) return weight;
    Expr step = 0;
    for (const Loop& loop : reduction.loops) {
      step = step * Size(loop.extent) + std::exchange(variables[loop.variable], 0);
    }
    variables[kernel_.loops.back().variable] = 0;
    const Expr matrix_start = Scope(sources_, variables).Position(load.index);
    return FetchAhead(product, weight, sources_.inputs[load.number], matrix_start, step);
  }

  // Evenly spaced rows are constant offsets from the first. Others each need their start.
  void SeparateRowStarts() {
    const Reduction& reduction = kernel_.reductions.front();
    const Loop& rows = kernel_.loops[kernel_.loops.size() - 2];
    const Node& left = kernel_.nodes[kernel_.nodes[reduction.elements[0]].operands[0]];
    const std::optional<Dim> spacing = StrideOf(left.index, rows.variable);
    if (left.kind != Kind::kLoad ||
        (rows.extent.is_constant() && spacing && spacing->is_constant()))
      return;
    sources_.row_load = &left;
    sources_.row_start = left.index;
    for (const Loop& loop : reduction.loops)
      sources_.row_start = WithVariable(sources_.row_start, loop.variable, 0);
  }

  // An epilogue touches a few lines in each of several rows, a pattern that the hardware does not
  // follow. Its lines may be in the last-level cache, or in another core's.
  std::vector<Prefetch> PrefetchesForNextStrip() const {
    const Loop& rows = kernel_.loops[kernel_.loops.size() - 2];
    if (Estimate(rows.extent) <= 2 * kernel_.tile.rows) return {};
    std::vector<Prefetch> prefetches;
    const auto add = [&](Prefetch::Kind kind, const std::string& buffer, DType dtype,
                         const Dim& index) {
      const Dim next_row = Dim::Symbol(IndexSymbol(rows.variable)) + kernel_.tile.rows;
      const Expr position =
          Scope(sources_, variables_).Position(WithVariable(index, rows.variable, next_row));
      prefetches.push_back({kind, buffer, position, ByteSize(dtype)});
    };
    add(Prefetch::Kind::kWrite, sources_.output.name(), kernel_.nodes[kernel_.outputs[0]].dtype,
        kernel_.StridedAddress());
    for (const Node* load : EpilogueRowLoads(kernel_)) {
      add(Prefetch::Kind::kRead, sources_.inputs[load->number].name(), load->dtype, load->index);
    }
    return prefetches;
  }

  void BuildContraction() {
    const Reduction& reduction = kernel_.reductions.front();
    const int rank = static_cast<int>(axes_.size());
    const LoopAxis& rows = axes_[rank - 2];
    const LoopAxis& columns = axes_[rank - 1];
    Contraction product = {.output = sources_.output, .axes = axes_, .tile = kernel_.tile};

    product.element_bytes = ByteSize(kernel_.nodes[reduction.elements[0]].dtype);
    product.depth = 1;
    for (const Loop& loop : reduction.loops) product.depth *= Estimate(loop.extent);
    product.epilogue_instructions = InstructionCount(kernel_, kernel_.outputs);
    product.group_tiles = TilesInGroup(product, target_);
    const int width = product.group_columns();

    // Whole tiles are computed: past the last column are a panel's zeros, and
    // past the last row that row again.
    Bindings variables = variables_;
    variables[kernel_.loops[rank - 1].variable] = product.group * width + product.lane;
    if (!Halide::Internal::is_const(rows.extent)) {
      variables[kernel_.loops[rank - 2].variable] = Halide::min(rows.var, rows.extent - 1);
    }
    SeparateRowStarts();
    const std::vector<Var> outer = OuterVars(rank - 1);
    const Halide::FuncRef sum = product.sums(Joined({product.lane, product.group}, outer));
    Define(sum, Scope(sources_, {}).Values(reduction.initial));
    product.domain = DomainOver(reduction.loops, variables);
    Accumulate(reduction, product.sums(Joined({product.lane, product.group}, outer)), variables,
               product.domain, [&](const Expr& weight) {
                 return kernel_.tile.streams_weights ? WithPrefetch(product, variables, weight)
                                                     : weight;
               });
    Publish(reduction, product.sums(Joined(Exprs{columns.var % width, columns.var / width},
                                           Exprs(outer.begin(), outer.end()))));
    DefineStridedOutput(PrefetchesForNextStrip());
    ScheduleContraction(product, target_);
  }

  void BuildSequential() {
    Func& output = sources_.output;
    Exprs untouched;
    for (NodeId node : kernel_.outputs)
      untouched.push_back(Halide::undef(StoredType(kernel_.nodes[node].dtype)));
    Define(output(Var("position")), untouched);

    Bindings variables;
    RDom domain = DomainOver(kernel_.loops, variables);
    Scope scope(sources_, variables);
    if (kernel_.store_condition) domain.where(scope.Values({*kernel_.store_condition})[0]);
    const Expr address = scope.Position(kernel_.store_address);
    Exprs values = StoredOutputs(scope);
    DefineUpdate(output(address), values, domain);

    ScheduleSequential(output, domain, kernel_.independent_lanes ? Lanes() : 1);
  }

  const Kernel& kernel_;
  const Target& target_;
  Sources sources_;
  std::vector<Halide::Argument> arguments_;
  std::vector<LoopAxis> axes_;
  Bindings variables_;
};

}  // namespace

Halide::Module LowerKernel(const Kernel& kernel, const std::string& name, const Target& target) {
  return PipelineBuilder(kernel, target).Build(name);
}

}  // namespace graft
