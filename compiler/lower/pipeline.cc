#include "compiler/lower/pipeline.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/ir/ops.h"
#include "compiler/kernel/costs.h"
#include "compiler/lower/exact.h"
#include "compiler/lower/scalar_ops.h"
#include "schedules/cpu/contraction.h"
#include "schedules/cpu/loops.h"
#include "schedules/cpu/plain_pointers.h"
#include "schedules/cpu/prefetch.h"

namespace graft {
namespace {

using Halide::Expr;
using Halide::Func;
using Halide::RDom;
using Halide::Tuple;
using Halide::Var;
using Halide::Internal::make_const;
using Kind = Node::Kind;
using Exprs = std::vector<Expr>;

Expr Component(const Halide::FuncRef& ref, int position) {
  return ref.size() == 1 ? Expr(ref) : Expr(ref[position]);
}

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

// What the expressions of one kernel refer to.
struct Sources {
  const Kernel& kernel;
  std::vector<Halide::ImageParam> inputs;
  std::map<std::string, Halide::Param<int32_t>> symbols;
  Func output{"out"};
  // The results of each reduction, over the kernel's own variables.
  std::vector<Exprs> reduced;
  // Nodes that are read back from a row, at the position of a loop variable.
  std::map<NodeId, std::function<Expr(const std::map<int, Expr>&)>> kept;
};

// Turns nodes into expressions, for one meaning of the loop variables.
class Scope {
 public:
  Scope(const Sources& sources, std::map<int, Expr> variables, Exprs parameters = {})
      : sources_(sources), variables_(std::move(variables)), parameters_(std::move(parameters)) {}

  Exprs Values(const std::vector<NodeId>& nodes) {
    Exprs values;
    for (NodeId node : nodes) values.push_back(Value(node));
    for (Expr& value : values) value = Close(value);
    return values;
  }

  Expr Position(const Dim& index) { return Close(Integer(index, Halide::Int(32))); }

 private:
  // Puts the definitions of the names that `expr` may use around it.
  Expr Close(Expr expr) const {
    for (auto it = lets_.rbegin(); it != lets_.rend(); ++it) {
      expr = Halide::Internal::Let::make(it->first, it->second, expr);
    }
    return Halide::Internal::common_subexpression_elimination(expr);
  }

  // Values are named, since parts of Halide walk a shared expression once for each use.
  Expr Value(NodeId id) {
    if (const auto known = values_.find(id); known != values_.end()) return known->second;
    const auto kept = sources_.kept.find(id);
    Expr value =
        kept == sources_.kept.end() ? Compute(sources_.kernel.nodes[id]) : kept->second(variables_);
    if (!Halide::Internal::is_const(value)) {
      lets_.emplace_back(Halide::Internal::unique_name('n'), value);
      value = Halide::Internal::Variable::make(value.type(), lets_.back().first);
    }
    return values_[id] = value;
  }

  Expr Compute(const Node& node) {
    Exprs operands;
    for (NodeId operand : node.operands) operands.push_back(Value(operand));
    const DType from =
        operands.empty() ? node.dtype : sources_.kernel.nodes[node.operands.back()].dtype;
    const Halide::Type i32 = Halide::Int(32);
    switch (node.kind) {
      case Kind::kLiteral:
        return LiteralExpr(node.dtype, node.number);
      case Kind::kLoad:
        return FromStored(node.dtype, sources_.inputs[node.number](Integer(node.index, i32)));
      case Kind::kLoadOutput:
        return FromStored(node.dtype, Component(sources_.output(Integer(node.index, i32)),
                                                static_cast<int>(node.number)));
      case Kind::kIndex:
        return Halide::cast(
            StoredType(node.dtype),
            Integer(node.index, HasIndexVariable(node.index) ? i32 : Halide::Int(64)));
      case Kind::kNonNegative:
        return Integer(node.index, i32) >= 0;
      case Kind::kClampedIndex:
        return Clamped(operands[0], Integer(node.index, i32));
      case Kind::kApply:
        return ApplyExpr(static_cast<ScalarFn>(node.number), from, operands);
      case Kind::kConvert:
        return ConvertExpr(from, node.dtype, operands[0]);
      case Kind::kBitcast:
        return FromStored(node.dtype,
                          Halide::reinterpret(StoredType(node.dtype), ToStored(from, operands[0])));
      case Kind::kReduced:
        return sources_.reduced[node.number][node.position];
      case Kind::kParameter:
        break;
    }
    return parameters_[node.number];
  }

  static Expr Clamped(Expr index, const Expr& last) {
    if (index.type().bits() < 32) index = Halide::cast<int32_t>(index);
    index = Halide::clamp(index, make_const(index.type(), 0), Halide::cast(index.type(), last));
    // The simplifier drops bounds that it can prove, even where bounds inference cannot.
    const Expr zero = Halide::cast<int32_t>(exact::OpaqueZero());
    return Halide::unsafe_promise_clamped(Halide::cast<int32_t>(index), zero, last + zero);
  }

  Expr Integer(const Dim& dim, Halide::Type type) {
    // An address is in range even if a coefficient is not, as the step of a one-element slice.
    const auto number = [&](int64_t value) {
      return make_const(type, type.bits() == 32 ? int64_t{static_cast<int32_t>(value)} : value);
    };
    Expr sum = number(dim.constant());
    for (const Dim::Term& term : dim.terms()) {
      Expr fixed = number(term.coefficient);
      Expr changing = number(1);
      for (const Dim::AtomRef& factor : term.factors) {
        if (HasIndexVariable(Dim::FromAtom(factor))) {
          changing = AtomValue(*factor, type);
        } else {
          fixed *= Halide::cast(type, AtomValue(*factor, Halide::Int(64)));
        }
      }
      sum += changing * fixed;
    }
    return sum;
  }

  Expr AtomValue(const Dim::Atom& atom, Halide::Type type) {
    if (atom.kind == Dim::Atom::Kind::kSymbol) {
      const std::optional<int> variable = IndexVariable(atom.name);
      return Halide::cast(type,
                          variable ? Variable(*variable) : Expr(sources_.symbols.at(atom.name)));
    }
    const Expr a = Integer(atom.lhs, type);
    const Expr b = Integer(atom.rhs, type);
    if (atom.kind == Dim::Atom::Kind::kMin) return Halide::min(a, b);
    if (atom.kind == Dim::Atom::Kind::kMax) return Halide::max(a, b);
    // Halide's division rounds down only for a positive divisor.
    if (type.bits() == 32 || ProvablyLessEqual(0, atom.rhs)) return a / b;
    return Halide::select(b < 0, -a / -b, a / b);
  }

  Expr Variable(int variable) {
    if (const auto known = variables_.find(variable); known != variables_.end())
      return known->second;
    const std::vector<Node>& nodes = sources_.kernel.nodes;
    const auto definition = std::ranges::find_if(nodes, [&](const Node& node) {
      return node.kind == Kind::kClampedIndex && node.number == variable;
    });
    return Value(static_cast<NodeId>(definition - nodes.begin()));
  }

  const Sources& sources_;
  std::map<int, Expr> variables_;
  Exprs parameters_;
  std::map<NodeId, Expr> values_;
  std::vector<std::pair<std::string, Expr>> lets_;
};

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
  RDom DomainOver(const std::vector<Loop>& loops, std::map<int, Expr>& variables,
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

  void DefineStridedOutput() {
    Scope scope(sources_, variables_);
    const int rank = static_cast<int>(axes_.size());
    Define(sources_.output(OuterVars(rank)), StoredOutputs(scope));
    for (int i = 0; i < rank; ++i) {
      std::vector<Halide::OutputImageParam> buffers = sources_.output.output_buffers();
      buffers[0].dim(rank - 1 - i).set_bounds(0, axes_[i].extent);
      for (Halide::OutputImageParam& buffer : buffers)
        buffer.dim(rank - 1 - i).set_stride(Size(kernel_.loops[i].stride));
    }
  }

  // Adds an update that folds the reduction's element into `accumulator`.
  void Accumulate(const Reduction& reduction, const Halide::FuncRef& accumulator,
                  const std::map<int, Expr>& variables, const RDom& domain,
                  const std::function<Expr(const Expr&)>& mark_right_factor = std::identity()) {
    Scope scope(sources_, variables);
    Exprs values;
    if (reduction.multiply_add) {
      const Exprs factors = scope.Values(kernel_.nodes[reduction.elements[0]].operands);
      values = {Expr(accumulator) + factors[0] * mark_right_factor(factors[1])};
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
    std::map<int, Expr> variables = variables_;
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
      return [row, vars, variable = loop.variable](const std::map<int, Expr>& variables) {
        Exprs position(vars.begin(), vars.end());
        position[0] = variables.at(variable);
        return Expr(row(position));
      };
    };
    sources_.kept[reduction.elements[0]] = reader(reduction.loops[0]);
    sources_.kept[*reduction.same_as_element] = reader(kernel_.loops.back());
    return row;
  }

  void BuildLoops() {
    LoopNest nest = {.output = sources_.output, .axes = axes_, .lanes = Lanes()};
    nest.instructions = InstructionCount(kernel_, kernel_.outputs);
    nest.longest_chain = ChainLength(kernel_, kernel_.outputs);
    nest.in_place = kernel_.in_place;
    for (const Reduction& reduction : kernel_.reductions) {
      if (reduction.same_as_element) nest.kept_rows.push_back(KeepRow(reduction));
      const Fold& fold = nest.folds.emplace_back(BuildFold(reduction));
      Publish(reduction, fold.total(OuterVars(reduction.depth)));
    }
    DefineStridedOutput();
    ScheduleLoops(nest);
  }

  Expr WithPrefetch(const Contraction& product, std::map<int, Expr> variables, const Expr& weight) {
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

  void BuildContraction() {
    const Reduction& reduction = kernel_.reductions.front();
    const int rank = static_cast<int>(axes_.size());
    const LoopAxis& rows = axes_[rank - 2];
    const LoopAxis& columns = axes_[rank - 1];
    const int width = kernel_.tile.columns;
    Contraction product = {.output = sources_.output, .axes = axes_, .tile = kernel_.tile};

    product.element_bytes = ByteSize(kernel_.nodes[reduction.elements[0]].dtype);
    product.depth = 1;
    for (const Loop& loop : reduction.loops) product.depth *= Estimate(loop.extent);

    // Whole tiles are computed: past the last column are a panel's zeros, and
    // past the last row that row again.
    std::map<int, Expr> variables = variables_;
    variables[kernel_.loops[rank - 1].variable] = product.panel * width + product.lane;
    if (!Halide::Internal::is_const(rows.extent)) {
      variables[kernel_.loops[rank - 2].variable] = Halide::min(rows.var, rows.extent - 1);
    }
    const std::vector<Var> outer = OuterVars(rank - 1);
    const Halide::FuncRef sum = product.sums(Joined({product.lane, product.panel}, outer));
    Define(sum, Scope(sources_, {}).Values(reduction.initial));
    product.domain = DomainOver(reduction.loops, variables);
    Accumulate(reduction, product.sums(Joined({product.lane, product.panel}, outer)), variables,
               product.domain, [&](const Expr& weight) {
                 return kernel_.tile.streams_weights ? WithPrefetch(product, variables, weight)
                                                     : weight;
               });
    Publish(reduction, product.sums(Joined(Exprs{columns.var % width, columns.var / width},
                                           Exprs(outer.begin(), outer.end()))));
    DefineStridedOutput();

    product.epilogue_instructions = InstructionCount(kernel_, kernel_.outputs);
    ScheduleContraction(product, target_);
  }

  void BuildSequential() {
    Func& output = sources_.output;
    Exprs untouched;
    for (NodeId node : kernel_.outputs)
      untouched.push_back(Halide::undef(StoredType(kernel_.nodes[node].dtype)));
    Define(output(Var("position")), untouched);

    std::map<int, Expr> variables;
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
  std::map<int, Expr> variables_;
};

}  // namespace

Halide::Module LowerKernel(const Kernel& kernel, const std::string& name, const Target& target) {
  return PipelineBuilder(kernel, target).Build(name);
}

}  // namespace graft
