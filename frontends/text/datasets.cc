#include "frontends/text/datasets.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/ops.h"

namespace graft::text {
namespace {

// A region is read once, and copied to wherever the dataset is read.
class RegionCopier {
 public:
  explicit RegionCopier(Builder& builder) : builder_(builder) {}

  // `arguments` are for the parameters, and then for `captured`.
  Values Call(const Block& region, const Values& captured, const Values& arguments) {
    const Values formal = Joined(region.parameters, captured);
    if (formal.size() != arguments.size()) return Failed(region);
    Define(formal, arguments);
    for (Value parameter : region.parameters) {
      for (int axis = 0; axis < parameter.rank(); ++axis) {
        const std::string* symbol = parameter.shape()[axis].AsSymbol();
        if (symbol != nullptr) symbols_.emplace(*symbol, mapped_.at(parameter).dim(axis));
      }
    }
    const std::string outer_origin = builder_.origin();
    Values results = Copy(region);
    builder_.set_origin(outer_origin);
    return results;
  }

 private:
  Values Failed(const Block& block) {
    return Values(block.results.size(), builder_.Fail("a region is given other arguments"));
  }

  void Define(const Values& old, const Values& values) {
    for (size_t i = 0; i < old.size(); ++i) mapped_[old[i]] = values[i];
  }

  Values Mapped(const Values& old) const {
    Values values;
    for (Value value : old) values.push_back(mapped_.at(value));
    return values;
  }

  Values Copy(const Block& block) {
    for (const Op* op : block.ops) {
      if (!builder_.ok()) break;
      Values operands = Mapped(op->operands);
      std::vector<Block> regions;
      for (const Block& region : op->regions) {
        const auto types = TypesOf(op->Is<WhileOp>() ? operands : region.parameters);
        regions.push_back(builder_.BuildRegion(types, [&](const Values& arguments) {
          Define(region.parameters, arguments);
          return Copy(region);
        }));
      }
      builder_.set_origin(op->origin);
      Define(op->results,
             builder_.Create(Renamed(op->primitive), std::move(operands), std::move(regions)));
    }
    return builder_.ok() ? Mapped(block.results) : Failed(block);
  }

  Primitive Renamed(Primitive primitive) {
    ForEachDim(primitive, [&](Dim& dim) {
      dim = dim.Substitute([&](const std::string& name) {
        return symbols_.contains(name) ? std::optional(symbols_.at(name)) : std::nullopt;
      });
    });
    if (auto* bind = std::get_if<BindDimOp>(&primitive)) {
      const std::string fresh = builder_.FreshSymbol(bind->symbol);
      symbols_[std::exchange(bind->symbol, fresh)] = Dim::Symbol(fresh);
    }
    return primitive;
  }

  Builder& builder_;
  absl::flat_hash_map<Value, Value> mapped_;
  std::map<std::string, Dim> symbols_;
};

// An op whose operands have been read and checked.
struct Use {
  Scanner& scanner;
  Builder& builder;
  NestedSyntax& nested;
  Items handles;
  Values tensors;
  bool flag = false;
  DType dtype = DType::kI64;
  std::optional<std::vector<TensorType>> types;

  const Dataset& dataset() const { return std::get<Dataset>(handles[0]); }
  DatasetIterator& iterator() { return std::get<DatasetIterator>(handles[0]); }
  const OptionalElement& optional() const { return std::get<OptionalElement>(handles[0]); }

  Value IntegerOr(size_t index, int64_t fallback) const {
    return index < tensors.size() ? tensors[index] : IntegerScalar(builder, DType::kI64, fallback);
  }

  // Reads the region, whose parameters are the tensor operands and then the element.
  DatasetFunction Function(bool takes_element = true) const {
    std::vector<TensorType> parameters = TypesOf(tensors);
    if (takes_element) parameters = Joined(parameters, ElementParameters());
    Block region;
    scanner.Nested([&] { region = nested.ParseRegion(parameters); });
    if (!scanner.ok()) builder.Fail("a syntax error");
    const Values captured = CapturedValues(Op{.regions = {region}});
    const auto body = [region, captured](Builder& into, const Values& arguments) {
      return RegionCopier(into).Call(region, captured, arguments);
    };
    return {body, captured, parameters.size()};
  }

  // Each size that varies becomes a lone symbol, which a copy can replace.
  std::vector<TensorType> ElementParameters() const {
    const ElementTypes& element = dataset().element_types();
    std::vector<TensorType> parameters = element.types;
    std::map<Dim, std::string, Dim::Less> names;
    for (TensorType& type : parameters) {
      for (Dim& dim : type.shape) {
        if (!element.Varies(dim)) continue;
        if (!names.contains(dim)) names[dim] = builder.FreshSymbol("element size");
        dim = Dim::Symbol(names.at(dim));
      }
    }
    return parameters;
  }
};

Items Range(Use& use) {
  if (use.tensors.size() == 1)
    use.tensors = {IntegerScalar(use.builder, DType::kI64, 0), use.tensors[0]};
  return {Dataset::Range(use.tensors[0], use.tensors[1], use.IntegerOr(2, 1), use.dtype)};
}

Items Zip(Use& use) {
  std::vector<Dataset> inputs;
  for (const Item& handle : use.handles) inputs.push_back(std::get<Dataset>(handle));
  return {Dataset::Zip(use.builder, inputs)};
}

Items Concatenate(Use& use) {
  Dataset all = use.dataset();
  for (size_t i = 1; i < use.handles.size(); ++i) {
    all = all.Concatenate(std::get<Dataset>(use.handles[i]));
  }
  return {all};
}

Items ReduceDataset(Use& use) {
  const bool takes_element = use.nested.CountParameters() != use.tensors.size();
  return AsItems(use.dataset().Reduce(use.tensors, use.Function(takes_element)));
}

Items GetNext(Use& use) {
  const Items element = AsItems(use.iterator().GetNext());
  return Joined(Items{use.iterator()}, element);
}

Items GetNextAsOptional(Use& use) {
  const OptionalElement element = use.iterator().GetNextAsOptional();
  return {use.iterator(), element};
}

Items NoValue(Use& use) {
  if (!use.types) return {use.builder.Fail("no_value needs the attribute types")};
  return {OptionalElement::None(use.builder, {*use.types})};
}

// The first operands of an op. All but the last equal indices in an Item.
enum class Takes : uint8_t { kNoHandle, kDataset, kIterator, kOptional, kDatasets };
constexpr size_t kAny = std::numeric_limits<size_t>::max();

struct Rule {
  std::string_view name;
  Takes handles;
  size_t fewest_tensors;
  size_t most_tensors;
  Items (*create)(Use&);
  std::string_view attribute;
};

using enum Takes;
constexpr Rule kRules[] = {
    {"range", kNoHandle, 1, 3, Range, "to"},
    {"from_tensors", kNoHandle, 1, kAny,
     [](Use& u) { return Items{Dataset::FromTensors(u.builder, u.tensors)}; }},
    {"from_tensor_slices", kNoHandle, 1, kAny,
     [](Use& u) { return Items{Dataset::FromTensorSlices(u.builder, u.tensors)}; }},
    {"zip", kDatasets, 0, 0, Zip},
    {"concatenate", kDatasets, 0, 0, Concatenate},
    {"map", kDataset, 0, 0, [](Use& u) { return Items{u.dataset().Map(u.Function())}; }},
    {"filter", kDataset, 0, 0, [](Use& u) { return Items{u.dataset().Filter(u.Function())}; }},
    {"take_while", kDataset, 0, 0,
     [](Use& u) { return Items{u.dataset().TakeWhile(u.Function())}; }},
    {"scan_dataset", kDataset, 1, kAny,
     [](Use& u) { return Items{u.dataset().Scan(u.tensors, u.Function())}; }},
    {"batch", kDataset, 1, 1, [](Use& u) { return Items{u.dataset().Batch(u.tensors[0], u.flag)}; },
     "drop_remainder"},
    {"unbatch", kDataset, 0, 0, [](Use& u) { return Items{u.dataset().Unbatch()}; }},
    {"take", kDataset, 1, 1, [](Use& u) { return Items{u.dataset().Take(u.tensors[0])}; }},
    {"skip", kDataset, 1, 1, [](Use& u) { return Items{u.dataset().Skip(u.tensors[0])}; }},
    {"repeat", kDataset, 0, 1,
     [](Use& u) { return Items{u.dataset().Repeat(u.IntegerOr(0, -1))}; }},
    {"enumerate", kDataset, 0, 1,
     [](Use& u) { return Items{u.dataset().Enumerate(u.IntegerOr(0, 0))}; }},
    {"prefetch", kDataset, 0, 1, [](Use& u) { return u.handles; }},
    {"cache", kDataset, 0, 0, [](Use& u) { return u.handles; }},
    {"reduce_dataset", kDataset, 1, kAny, ReduceDataset, "use_inter_op_parallelism"},
    {"iterator", kDataset, 0, 0, [](Use& u) { return Items{DatasetIterator(u.dataset())}; }},
    {"get_next", kIterator, 0, 0, GetNext},
    {"get_next_as_optional", kIterator, 0, 0, GetNextAsOptional},
    {"optional", kNoHandle, 1, kAny,
     [](Use& u) { return Items{OptionalElement::Of(u.builder, u.tensors)}; }},
    {"no_value", kNoHandle, 0, 0, NoValue, "types"},
    {"has_value", kOptional, 0, 0, [](Use& u) { return Items{u.optional().has_value()}; }},
    {"get_value", kOptional, 0, 0, [](Use& u) { return AsItems(u.optional().Get()); }},
};

const Rule* FindRule(std::string_view name) {
  const Rule* found = std::ranges::find(kRules, name, &Rule::name);
  return found == std::end(kRules) ? nullptr : found;
}

void ParseAttribute(const Rule& rule, Use& use) {
  Scanner& scanner = use.scanner;
  const size_t start = scanner.Position();
  const std::string name = scanner.Name();
  scanner.Expect('=');
  if (name != rule.attribute || name.empty()) {
    scanner.FailAt(start, std::string(rule.name) + " has no attribute " + Spelled(name));
  } else if (name == "to") {
    use.dtype = scanner.ParseElementType();
  } else if (name == "types") {
    use.types.emplace();
    scanner.Expect('[');
    scanner.List(']', [&] { use.types->push_back(scanner.ParseType()); });
  } else {
    use.flag = scanner.AcceptWord("true");
    if (!use.flag && !scanner.AcceptWord("false")) scanner.FailExpected("true or false");
  }
}

std::string HandleName(const Rule& rule) {
  return rule.handles == kIterator   ? "an iterator"
         : rule.handles == kOptional ? "an optional"
                                     : "a dataset";
}

void ParseOperand(const Rule& rule, Use& use) {
  const size_t start = use.scanner.Position();
  const Item item = use.nested.ParseItem(DType::kI64);
  Takes wanted = use.handles.empty() ? rule.handles : kNoHandle;
  if (rule.handles == kDatasets) wanted = kDataset;
  if (item.index() != static_cast<size_t>(wanted)) {
    use.scanner.FailAt(
        start, absl::StrCat("this is ", KindName(item), ", and ",
                            wanted == kNoHandle ? "a tensor" : HandleName(rule), " is needed"));
  } else if (wanted == kNoHandle) {
    use.tensors.push_back(std::get<Value>(item));
  } else {
    use.handles.push_back(item);
  }
}

}  // namespace

bool IsDatasetOp(const std::string& name) { return FindRule(name) != nullptr; }

Items ParseDatasetOp(const std::string& name, size_t position, Scanner& scanner, Builder& builder,
                     NestedSyntax& nested) {
  const Rule& rule = *FindRule(name);
  Use use = {scanner, builder, nested};
  scanner.Expect('(');
  scanner.List(')', [&] {
    if (scanner.AfterName() == '=') return ParseAttribute(rule, use);
    ParseOperand(rule, use);
  });
  const size_t count = use.tensors.size();
  if (rule.handles != kNoHandle && use.handles.empty()) {
    scanner.FailAt(position, name + " needs " + HandleName(rule));
  } else if (count < rule.fewest_tensors || count > rule.most_tensors) {
    const bool is_few = count < rule.fewest_tensors;
    scanner.FailAt(position, absl::StrCat(name, " takes at ", is_few ? "least " : "most ",
                                          is_few ? rule.fewest_tensors : rule.most_tensors,
                                          " tensor operands, not ", count));
  }
  return scanner.ok() ? rule.create(use) : Items();
}

}  // namespace graft::text
