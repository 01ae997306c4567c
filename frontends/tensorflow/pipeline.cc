#include "frontends/tensorflow/pipeline.h"

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "compiler/support/status_macros.h"
#include "frontends/tensorflow/prepare.h"

namespace graft::tensorflow {
namespace {

using Kind = Item::Kind;

// Past this many, deferring would only use up the stack.
constexpr size_t kMaxDeferredStages = 64;

bool IsTensor(const Item& item) { return item.is(Kind::kTensor); }
Items ItemsOf(const Values& values) { return {values.begin(), values.end()}; }

// Whether a function or anything that it calls has a random op.
bool DrawsRandomNumbers(const Library& library, const std::string& function) {
  std::set<std::string> seen = {function};
  std::vector<std::string> stack = {function};
  const auto visit = [&](const std::string& name) {
    if (library.contains(name) && seen.insert(name).second) stack.push_back(name);
  };
  while (!stack.empty()) {
    const auto found = library.find(stack.back());
    stack.pop_back();
    if (found == library.end()) continue;
    for (const GraphNode& node : found->second.body.nodes) {
      if (IsRandom(node.op) && IsBuiltIn(node.op)) return true;
      for (const std::string& callee : CalleesOf(node)) visit(callee);
    }
  }
  return false;
}

// Adds the mutable resources that `items` lead to.
void CollectMutable(Importer& importer, const Items& items, Contents& contents) {
  for (const Item& item : items) {
    if (item.is_handle() && importer.IsMutable(item.resource)) {
      contents[item.resource] = importer.ContentsOf(item);
    }
    if (item.pipeline == nullptr) continue;
    for (const auto& [id, held] : item.pipeline->assumed) contents.emplace(id, held);
    for (const Stage& stage : item.pipeline->deferred) {
      CollectMutable(importer, stage.captures, contents);
    }
  }
}

// TensorFlow leaves a size of the state open if the function changes it.
bool MayResizeState(Importer& importer, const Stage& stage) {
  const Dataflow* body = importer.Body(stage.function.name);
  if (body == nullptr) return false;
  for (size_t i = 0; i < std::min(stage.state.size(), body->arguments.size()); ++i) {
    const Attributes& notes = body->nodes[body->arguments[i]].attributes;
    const auto* shape = FindAttribute<ShapeAttribute>(notes, "shape");
    const auto* listed = FindAttribute<AttributeList>(notes, "_output_shapes");
    if (listed != nullptr && !listed->empty()) shape = listed->front().As<ShapeAttribute>();
    const Extents sizes = shape == nullptr ? Extents() : shape->extents.value_or(Extents());
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; })) return true;
  }
  return false;
}

bool IsPlain(Importer& importer, const Stage& stage) {
  Contents touched;
  CollectMutable(importer, stage.captures, touched);
  return touched.empty() && std::ranges::all_of(stage.state, IsTensor) &&
         !MayResizeState(importer, stage) &&
         !DrawsRandomNumbers(importer.program().library, stage.function.name);
}

// Calls a stage's function for the compiler's datasets, with resources as they are now.
// If it `is_numbered`, its first argument is the element's number, for random ops.
template <typename Result>
DatasetCallback<Result> Callback(Importer& importer, const Stage& stage, Contents& assumed,
                                 bool is_numbered, std::function<Result(const Items&)> finish) {
  DatasetCallback<Result> callback;
  for (const Item& capture : stage.captures) {
    if (IsTensor(capture)) callback.captures.push_back(capture.parts.front());
  }
  const Dataflow* body = importer.Body(stage.function.name);
  if (body != nullptr && body->arguments.size() >= stage.captures.size()) {
    callback.arity = body->arguments.size() - stage.captures.size() + (is_numbered ? 1 : 0);
  }
  Contents snapshot;
  CollectMutable(importer, stage.captures, snapshot);
  assumed.insert(snapshot.begin(), snapshot.end());

  callback.body = [&importer, stage, snapshot, is_numbered, finish,
                   captured = std::ssize(callback.captures)](Builder& builder,
                                                             const Values& values) {
    if (!builder.ok()) return finish({});
    auto capture = values.end() - captured;
    Items arguments(values.begin() + (is_numbered ? 1 : 0), capture);
    for (const Item& item : stage.captures) arguments.push_back(IsTensor(item) ? *capture++ : item);

    Contents& contents = importer.flow().contents();
    const Contents outside = contents;
    for (const auto& [id, item] : snapshot) contents[id] = item;
    const Context::Region region(importer.context(), is_numbered ? values.front() : Value());
    Result result = finish(importer.Call(stage.function, arguments));
    for (const auto& [id, item] : snapshot) {
      if (contents[id] == item) continue;
      builder.Fail(
          Unsupported("a dataset's function changes a variable or an iterator; only map, "
                      "filter, scan, take_while and reduce can follow such a stage"));
    }
    contents = outside;
    return result;
  };
  return callback;
}

DatasetFunction OnTensors(Importer& importer, const Stage& stage, Contents& assumed,
                          bool is_numbered = false) {
  return Callback<Values>(importer, stage, assumed, is_numbered,
                          [&importer](const Items& items) { return importer.TensorsOf(items); });
}

void Absorb(Importer& importer, const Stage& stage, Pipeline& pipeline) {
  Builder& builder = importer.builder();
  Dataset& source = pipeline.source;
  const bool is_random = DrawsRandomNumbers(importer.program().library, stage.function.name);
  if (is_random && stage.kind != Stage::Kind::kMap) {
    builder.Fail(Unsupported("random ops are supported in a map, or in the last stages of a loop"));
  }
  if (is_random) source = source.Enumerate(IntegerScalar(builder, DType::kI64, 0));
  const DatasetFunction function = OnTensors(importer, stage, pipeline.assumed, is_random);
  const auto inner = [&importer](const Items& items) {
    if (!importer.Expect(items.size() == 1 ? items.front() : Item(), Kind::kDataset)) {
      return Dataset::FromTensors(importer.builder(), {});
    }
    return Settled(importer, *items.front().pipeline).source;
  };
  switch (stage.kind) {
    case Stage::Kind::kMap:
      source = source.Map(function);
      break;
    case Stage::Kind::kFilter:
      source = source.Filter(function);
      break;
    case Stage::Kind::kTakeWhile:
      source = source.TakeWhile(function);
      break;
    case Stage::Kind::kScan:
      source = source.Scan(importer.TensorsOf(stage.state), function);
      break;
    default:
      source = source.FlatMap(Callback<Dataset>(importer, stage, pipeline.assumed, false, inner));
  }
}

// The loop's items are whether it goes on, the iterator's position, and each stage's state.
class DeferredReduction {
 public:
  DeferredReduction(Importer& importer, const Pipeline& pipeline, const Stage& reduction)
      : importer_(importer),
        builder_(importer.builder()),
        pipeline_(pipeline),
        stages_(Joined(pipeline.deferred, {reduction})),
        start_(pipeline.source) {}

  Items Run() {
    Loop loop = {
        .initial = Joined({Item(Scalar(builder_, DType::kBool, 1))}, ItemsOf(start_.state())),
        .condition = [&](const Items& items) { return importer_.TensorOf(items.front()); },
        .body = [&](const Items& items) { return Advance(items); }};
    for (const Stage& stage : stages_) {
      offsets_.push_back(std::ssize(loop.initial));
      loop.initial = Joined(std::move(loop.initial), stage.state);
    }
    const Items final = importer_.flow().Repeat(loop);
    return {final.begin() + offsets_.back(), final.end()};
  }

 private:
  Items Advance(Items items) {
    CheckAssumptions(importer_, pipeline_);
    DatasetIterator iterator = start_.WithState(
        importer_.TensorsOf({items.begin() + 1, items.begin() + offsets_.front()}));
    const Item next = NextOptional(builder_, iterator);
    if (!builder_.ok()) return items;
    std::ranges::copy(iterator.state(), items.begin() + 1);
    items.front() = next.parts.front();
    return When(next.parts.front(), items, [&] { return Feed(0, next.children, items); });
  }

  Items When(Value condition, const Items& otherwise, const std::function<Items()>& then) {
    return importer_.flow().Choose(Convert(condition, DType::kI32), 2,
                                   [&](int side) { return side == 1 ? then() : otherwise; });
  }

  // Passes an element through the stages from `position` on.
  Items Feed(size_t position, const Items& element, Items items) {
    const Stage& stage = stages_[position];
    const auto state = items.begin() + offsets_[position];
    const auto count = std::ssize(stage.state);
    const Dataflow* body = importer_.Body(stage.function.name);
    if (body == nullptr) return items;
    const bool is_last = stage.kind == Stage::Kind::kReduce;
    const bool omits_element = is_last && body->arguments.size() == count + stage.captures.size();
    const Items arguments = Joined(Items(state, state + count), omits_element ? Items() : element);
    const Items results = importer_.Call(stage.function, Joined(arguments, stage.captures));
    if (!builder_.ok()) return items;

    if (stage.kind == Stage::Kind::kFilter || stage.kind == Stage::Kind::kTakeWhile) {
      const Value keeps = importer_.TensorOf(results.size() == 1 ? results.front() : Item());
      if (keeps.type() != TensorType{DType::kBool, {}})
        builder_.Fail("a predicate must give a bool");
      if (stage.kind == Stage::Kind::kTakeWhile) items.front() = keeps;
      return When(keeps, items, [&] { return Feed(position + 1, element, items); });
    }
    if (is_last ? results.size() != count : results.size() < count) {
      Assert(Scalar(builder_, DType::kBool, 0), "a function's results do not match its state");
      return items;
    }
    std::copy_n(results.begin(), count, state);
    return is_last ? items : Feed(position + 1, {results.begin() + count, results.end()}, items);
  }

  Importer& importer_;
  Builder& builder_;
  const Pipeline& pipeline_;
  const std::vector<Stage> stages_;
  const DatasetIterator start_;
  std::vector<ptrdiff_t> offsets_;  // Of each stage's state among the items.
};

}  // namespace

Item DatasetItem(Importer& importer, Pipeline pipeline) {
  Item item = Item::Of(Kind::kDataset);
  item.pipeline = std::make_shared<Pipeline>(std::move(pipeline));
  item.birth = importer.flow().Now();
  return item;
}

Pipeline WithStage(Importer& importer, Pipeline pipeline, Stage stage) {
  const bool can_wait =
      stage.kind != Stage::Kind::kFlatMap && pipeline.deferred.size() < kMaxDeferredStages;
  const bool must_wait = !pipeline.deferred.empty() || !IsPlain(importer, stage);
  pipeline.deferred.push_back(std::move(stage));
  return can_wait && must_wait ? pipeline : Settled(importer, std::move(pipeline));
}

Pipeline Settled(Importer& importer, Pipeline pipeline) {
  CheckAssumptions(importer, pipeline);
  for (const Stage& stage : std::exchange(pipeline.deferred, {})) Absorb(importer, stage, pipeline);
  return pipeline;
}

void CheckAssumptions(Importer& importer, const Pipeline& pipeline) {
  const Contents& contents = importer.flow().contents();
  for (const auto& [id, item] : pipeline.assumed) {
    if (contents.contains(id) && contents.at(id) == item) continue;
    importer.builder().Fail(
        Unsupported("a variable that a dataset's function reads changes while the dataset is in "
                    "use; that is supported only in the last stages of a loop or a reduction"));
  }
}

Items Reduced(Importer& importer, const Pipeline& pipeline, const Stage& reduction) {
  CheckAssumptions(importer, pipeline);
  if (!pipeline.deferred.empty() || !IsPlain(importer, reduction)) {
    return DeferredReduction(importer, pipeline, reduction).Run();
  }
  Contents none;
  return ItemsOf(pipeline.source.Reduce(importer.TensorsOf(reduction.state),
                                        OnTensors(importer, reduction, none)));
}

Item NextOptional(Builder& builder, DatasetIterator& iterator) {
  const OptionalElement next = iterator.GetNextAsOptional();
  if (!builder.ok()) return {};
  Item optional = Item::Of(Kind::kOptional);
  optional.parts = {next.has_value()};
  optional.children = ItemsOf(
      LoadElement(builder, next.element_types(), {next.values().begin() + 1, next.values().end()}));
  return optional;
}

}  // namespace graft::tensorflow
