// Branches, loops and datasets. Their recipes hold whole functions, and so are not cached.
#include "graft/trace/control.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "compiler/datasets/dataset.h"
#include "frontends/trace/execution.h"
#include "frontends/trace/plan.h"
#include "frontends/trace/recipe.h"
#include "graft/trace/dataset.h"

namespace graft::trace::detail {

// How to build a pipeline from the values of its leaves, and of no others.
struct Stages {
  std::function<ir::Dataset(Builder&, const Values&)> build;
  std::string key;
};

namespace {

template <typename T>
std::vector<T> Part(const std::vector<T>& items, size_t first, size_t count) {
  const std::span part = std::span(items).subspan(first, count);
  return {part.begin(), part.end()};
}

template <typename T>
std::vector<T> Rest(const std::vector<T>& items, size_t first) {
  return Part(items, first, items.size() - first);
}

Tensors RecordOnce(Call call, const std::string& attributes, Expansion expand) {
  return ResultsOf(call.Record(call.MakeRecipe(attributes, expand)));
}

// A size that an iterator binds inside a function means nothing outside it.
void CheckResultSizes(const ir::Function& function, Location where) {
  std::set<std::string> used;
  for (Value result : function.body.results) {
    for (const Dim& dim : result.shape()) dim.CollectSymbols(used);
  }
  for (const Op* op : function.body.ops) {
    if (const auto* bind = op->As<BindDimOp>(); bind != nullptr && used.contains(bind->symbol)) {
      Throw(where, "a tensor whose size depends on data cannot leave a branch or a loop");
    }
  }
}

void CheckPredicate(Value predicate, const std::string& what) {
  if (predicate.type() != TensorType{ir::DType::kBool, {}}) {
    Refuse(what + " must be a bool scalar, and is " + predicate.type().ToString());
  }
}

void CheckState(const Values& next, const Values& state) {
  for (size_t i = 0; i < state.size(); ++i) {
    const auto may_equal = [](const Dim& a, const Dim& b) { return !ProvablyDifferent(a, b); };
    if (next[i].dtype() != state[i].dtype() ||
        !std::ranges::equal(next[i].shape(), state[i].shape(), may_equal)) {
      Refuse("the body turns " + state[i].type().ToString() + " into " + next[i].type().ToString());
    }
  }
}

Tensor TensorOrDefault(Operand operand, DType dtype) {
  return operand.tensor() != nullptr ? *operand.tensor()
                                     : Tensor(operand.number(), dtype, operand.where());
}

// Also finds what is wrong with the pipeline.
ElementTypes ElementTypesOf(const Pipeline& pipeline, const char* name, Location where) {
  Builder builder;
  Values leaves;
  for (const TensorType& type : TypesOf(pipeline.leaves, where)) {
    leaves.push_back(builder.AddParameter(type));
  }
  const ir::Dataset dataset = pipeline.stages->build(builder, leaves);
  if (!builder.ok()) Throw(where, absl::StrCat(name, ": ", builder.status().message()));
  return dataset.element_types();
}

// The parameters of a function over `state` and an element. Each distinct size that varies gets
// a lone symbol, which splicing replaces. The names repeat, so equal traces have equal keys.
std::vector<TensorType> ParametersFor(const Tensors& state, const Pipeline& pipeline,
                                      Location where) {
  ElementTypes element = ElementTypesOf(pipeline, "a dataset", where);
  std::map<Dim, size_t, Dim::Less> numbers;
  for (TensorType& type : element.types) {
    for (Dim& size : type.shape) {
      if (!element.Varies(size)) continue;
      const size_t number = numbers.try_emplace(size, numbers.size()).first->second;
      size = Dim::Symbol(absl::StrCat("batch'", Scope::Depth(), ".", number));
    }
  }
  return Joined(TypesOf(state, where), element.types);
}

DatasetFunction Callback(const std::shared_ptr<const ir::Function>& function, Values captures) {
  return {[function](Builder& builder, const Values& x) { return Splice(builder, *function, x); },
          std::move(captures)};
}

Pipeline NewPipeline(const char* name, Tensors leaves, const std::string& attributes,
                     std::function<ir::Dataset(Builder&, const Values&)> build, Location where) {
  Stages stages = {std::move(build), name};
  Encode(stages.key, leaves.size());
  Encode(stages.key, attributes);
  Pipeline pipeline = {std::make_shared<const Stages>(std::move(stages)), std::move(leaves)};
  ElementTypesOf(pipeline, name, where);
  return pipeline;
}

// `extend` is given the input's dataset, and the values of `operands`.
Pipeline Extend(const Pipeline& input, const char* name, const Tensors& operands,
                const std::string& attributes,
                const std::function<ir::Dataset(const ir::Dataset&, const Values&)>& extend,
                Location where) {
  const auto build = [extend, stages = input.stages, count = input.leaves.size()](
                         Builder& builder, const Values& leaves) {
    return extend(stages->build(builder, Part(leaves, 0, count)), Rest(leaves, count));
  };
  return NewPipeline(name, Joined(input.leaves, operands), input.stages->key + attributes, build,
                     where);
}

Pipeline Combine(const char* name, const std::vector<Pipeline>& inputs,
                 ir::Dataset (*combine)(Builder&, const std::vector<ir::Dataset>&),
                 Location where) {
  Tensors leaves;
  std::string keys;
  std::vector<std::pair<std::shared_ptr<const Stages>, size_t>> parts;
  for (const Pipeline& input : inputs) {
    leaves = Joined(std::move(leaves), input.leaves);
    keys += input.stages->key;
    parts.emplace_back(input.stages, input.leaves.size());
  }
  const auto build = [parts, combine](Builder& builder, const Values& values) {
    std::vector<ir::Dataset> datasets;
    size_t first = 0;
    for (const auto& [stages, count] : parts) {
      datasets.push_back(stages->build(builder, Part(values, first, count)));
      first += count;
    }
    return combine(builder, datasets);
  };
  return NewPipeline(name, std::move(leaves), keys, build, where);
}

// Gives the sizes that vary names that nothing else has, so that later operations can use them.
Values WithLastingSizes(const ElementTypes& types, Values element) {
  static std::atomic<int64_t> count = 0;
  std::map<Dim, Dim, Dim::Less> names;
  for (size_t i = 0; i < element.size() && element[i].builder().ok(); ++i) {
    ir::Shape shape = element[i].shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim& declared = types.types[i].shape[axis];
      if (!types.Varies(declared)) continue;
      if (!names.contains(declared)) {
        names[declared] = BindDim(DimValue(element[i].builder(), shape[axis]),
                                  absl::StrCat("next'", count++), types.Largest(declared));
      }
      shape[axis] = names[declared];
    }
    element[i] = ir::Reshape(element[i], shape);
  }
  return element;
}

}  // namespace

Tensors Cond(Operand predicate, const FlatFunction& if_true, const FlatFunction& if_false) {
  const Location where = predicate.where();
  const TracedFunction first = Trace({}, if_true, where);
  const TracedFunction second = Trace({}, if_false, where);
  CheckResultSizes(*first.function, where);
  CheckResultSizes(*second.function, where);
  const Tensors operands =
      Joined(Joined({TensorOrDefault(predicate, kBool)}, first.captures), second.captures);
  return RecordOnce({"cond", operands, where}, first.key + second.key, [&](const Inputs& x) {
    CheckPredicate(x[0], "the predicate");
    const size_t count = first.captures.size();
    return If(
        x[0], [&] { return Splice(x.builder, *first.function, Part(x.values, 1, count)); },
        [&] { return Splice(x.builder, *second.function, Rest(x.values, 1 + count)); });
  });
}

Tensors While(const Tensors& initial, const FlatFunction& condition, const FlatFunction& body,
              Location where) {
  const TracedFunction test = Trace(TypesOf(initial, where), condition, where);
  const TracedFunction step = Trace(TypesOf(initial, where), body, where);
  CheckResultSizes(*step.function, where);
  const Tensors operands = Joined(Joined(initial, test.captures), step.captures);
  return RecordOnce({"while", operands, where}, test.key + step.key, [&](const Inputs& x) {
    return ir::While(
        x.builder, Part(x.values, 0, initial.size()),
        [&](const Values& state) {
          const Values captures = Part(x.values, state.size(), test.captures.size());
          const Value goes_on = Splice(x.builder, *test.function, Joined(state, captures))[0];
          CheckPredicate(goes_on, "the condition");
          return goes_on;
        },
        [&](const Values& state) {
          const Values captures = Rest(x.values, state.size() + test.captures.size());
          Values next = Splice(x.builder, *step.function, Joined(state, captures));
          CheckState(next, state);
          return next;
        });
  });
}

Tensors For(Operand count, const Tensors& initial, const FlatFunction& body) {
  const Location where = count.where();
  const Tensors arguments = Joined({TensorOrDefault(count, count.number().dtype())}, initial);
  const TracedFunction step = Trace(TypesOf(arguments, where), body, where);
  CheckResultSizes(*step.function, where);
  const Tensors operands = Joined(arguments, step.captures);
  return RecordOnce({"for", operands, where}, step.key, [&](const Inputs& x) {
    if (x[0].rank() != 0 || !IsInteger(x[0].dtype())) Refuse("the count must be an integer scalar");
    const Values captures = Rest(x.values, arguments.size());
    return ir::For(x[0], Part(x.values, 1, initial.size()), [&](Value i, const Values& state) {
      Values next = Splice(x.builder, *step.function, Joined(Joined({i}, state), captures));
      CheckState(next, state);
      return next;
    });
  });
}

Pipeline Pipeline::Range(Operand start, Operand stop, Operand step, DType dtype) {
  const Tensors bounds = {TensorOrDefault(start, kI64), TensorOrDefault(stop, kI64),
                          TensorOrDefault(step, kI64)};
  if (step.tensor() == nullptr && bounds[2].item<int64_t>() == 0) {
    Throw(step.where(), "range: the step must not be zero");
  }
  const auto build = [dtype](Builder&, const Values& x) {
    return ir::Dataset::Range(x[0], x[1], x[2], ToIr(dtype));
  };
  return NewPipeline("range", bounds, ToString(dtype), build, stop.where());
}

Pipeline Pipeline::From(const Tensors& tensors, bool is_sliced, Location where) {
  if (is_sliced)
    return NewPipeline("from_slices", tensors, "", ir::Dataset::FromTensorSlices, where);
  return NewPipeline("from_tensors", tensors, "", ir::Dataset::FromTensors, where);
}

Pipeline Pipeline::Zip(const std::vector<Pipeline>& inputs, Location where) {
  return Combine("zip", inputs, ir::Dataset::Zip, where);
}

Pipeline Pipeline::Concatenate(const Pipeline& next, Location where) const {
  const auto both = [](Builder&, const std::vector<ir::Dataset>& x) {
    return x[0].Concatenate(x[1]);
  };
  return Combine("concatenate", {*this, next}, both, where);
}

Pipeline Pipeline::Scan(const Tensors& initial, const FlatFunction& function,
                        Location where) const {
  const TracedFunction traced = Trace(ParametersFor(initial, *this, where), function, where);
  const auto extend = [body = traced.function, count = initial.size()](const ir::Dataset& input,
                                                                       const Values& x) {
    const DatasetFunction callback = Callback(body, Rest(x, count));
    return count == 0 ? input.Map(callback) : input.Scan(Part(x, 0, count), callback);
  };
  return Extend(*this, initial.empty() ? "map" : "scan", Joined(initial, traced.captures),
                traced.key, extend, where);
}

Pipeline Pipeline::Filter(const FlatFunction& predicate, bool stops, Location where) const {
  const TracedFunction traced = Trace(ParametersFor({}, *this, where), predicate, where);
  const auto extend = [body = traced.function, stops](const ir::Dataset& input, const Values& x) {
    return stops ? input.TakeWhile(Callback(body, x)) : input.Filter(Callback(body, x));
  };
  return Extend(*this, stops ? "take_while" : "filter", traced.captures, traced.key, extend, where);
}

Pipeline Pipeline::Batch(int64_t size, bool drop_remainder, Location where) const {
  const auto extend = [=](const ir::Dataset& input, const Values&) {
    Builder& builder = input.values().front().builder();
    return input.Batch(IntegerScalar(builder, ir::DType::kI64, size), drop_remainder);
  };
  return Extend(*this, "batch", {}, absl::StrCat(size, drop_remainder ? " whole" : ""), extend,
                where);
}

Pipeline Pipeline::Unbatch(Location where) const {
  const auto extend = [](const ir::Dataset& input, const Values&) { return input.Unbatch(); };
  return Extend(*this, "unbatch", {}, "", extend, where);
}

Pipeline Pipeline::Limited(Limit limit, Operand count) const {
  const auto extend = [limit](const ir::Dataset& input, const Values& x) {
    if (limit == Limit::kRepeat) return input.Repeat(x[0]);
    return limit == Limit::kTake ? input.Take(x[0]) : input.Skip(x[0]);
  };
  constexpr std::array kNames = {"take", "skip", "repeat"};
  return Extend(*this, kNames[static_cast<size_t>(limit)], {TensorOrDefault(count, kI64)}, "",
                extend, count.where());
}

Pipeline Pipeline::Enumerate(Operand start) const {
  const auto extend = [](const ir::Dataset& input, const Values& x) {
    return input.Enumerate(x[0]);
  };
  return Extend(*this, "enumerate", {TensorOrDefault(start, kI64)}, "", extend, start.where());
}

Tensors Pipeline::Reduce(const Tensors& initial, const FlatFunction& function,
                         Location where) const {
  const TracedFunction traced = Trace(ParametersFor(initial, *this, where), function, where);
  const Tensors operands = Joined(Joined(leaves, initial), traced.captures);
  return RecordOnce({"reduce", operands, where}, stages->key + traced.key, [&](const Inputs& x) {
    const Values captures = Rest(x.values, leaves.size() + initial.size());
    return stages->build(x.builder, Part(x.values, 0, leaves.size()))
        .Reduce(Part(x.values, leaves.size(), initial.size()), Callback(traced.function, captures));
  });
}

Tensors Pipeline::Start(Location where) const {
  return RecordOnce({"iterate", leaves, where}, stages->key, [&](const Inputs& x) {
    return DatasetIterator(stages->build(x.builder, x.values)).state();
  });
}

Tensors Pipeline::Next(Tensors& state, bool is_optional, Location where) const {
  const Tensors operands = Joined(leaves, state);
  const bool is_traced = Scope::Depth() > 0;
  Call call(is_optional ? "try_next" : "next", operands, where);
  const std::shared_ptr<const Recipe> recipe = call.MakeRecipe(stages->key, [&](const Inputs& x) {
    const ir::Dataset dataset = stages->build(x.builder, Part(x.values, 0, leaves.size()));
    const ElementTypes& types = dataset.element_types();
    DatasetIterator iterator(dataset, Rest(x.values, leaves.size()));
    const Values stored = is_optional ? iterator.GetNextAsOptional().values() : Values();
    Values element =
        is_optional ? LoadElement(x.builder, types, Rest(stored, 1)) : iterator.GetNext();
    if (is_traced) element = WithLastingSizes(types, element);
    return Joined(Joined(iterator.state(), Part(stored, 0, is_optional ? 1 : 0)), element);
  });
  const bool is_fixed = std::ranges::all_of(
      recipe->results, [](const Type& type) { return StaticExtents(type.ir.shape).has_value(); });
  // Outside a traced function every tensor has a fixed shape, so this may have to look now.
  const Tensors results =
      is_fixed || is_traced ? ResultsOf(call.Record(recipe)) : RunNow(*recipe, operands, where);
  state = Part(results, 0, state.size());
  return Rest(results, state.size());
}

std::string Pipeline::Tag() const { return stages->key; }

}  // namespace graft::trace::detail
