// Reads the text of TensorFlow's TFG dialect. A body there is a graph, in which an op may
// use later ones, so this reads bodies itself and leaves the rest to the MLIR parser.
#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "compiler/ir/limits.h"
#include "compiler/support/status_macros.h"
#include "frontends/mlir/text_parser.h"
#include "frontends/tensorflow/readers.h"

namespace graft::tensorflow {
namespace {

using mlir::TextParser;
using Kind = mlir::Attribute::Kind;

constexpr int kControl = -1;  // In place of an output's index.

TypeAttribute ElementTypeOf(const mlir::Type& type) {
  constexpr std::pair<std::string_view, std::string_view> kReferences[] = {
      {"half", "f16"},    {"bfloat16", "bf16"}, {"bool", "i1"},    {"int8", "i8"},
      {"int16", "i16"},   {"int32", "i32"},     {"int64", "i64"},  {"uint8", "ui8"},
      {"uint16", "ui16"}, {"uint32", "ui32"},   {"uint64", "ui64"}};
  std::string_view name = type.name;
  if (name.starts_with('!')) name.remove_prefix(name.find('.') + 1);
  if (name.ends_with("ref")) name.remove_suffix(3);
  for (const auto& [reference, plain] : kReferences) {
    if (name == reference) name = plain;
  }
  if (name == "string") return {DType::kString};
  return {mlir::DTypeNamed(name), std::string(name)};
}

ShapeAttribute ShapeOf(const mlir::Type& type) {
  return type.kind == mlir::Type::Kind::kTensor ? ShapeAttribute{type.shape} : ShapeAttribute{};
}

bool IsControl(const mlir::Type* type) { return type->name.ends_with(".control"); }

Attributes Converted(const mlir::Dictionary& dictionary, int64_t& budget, int depth = 0);

// Aliases can make a short text stand for a huge or deep attribute, hence the limits.
Attribute Converted(const mlir::Attribute& attribute, int64_t& budget, int depth = 0) {
  if (--budget < 0 || ++depth > kMaxNesting) return {UnreadableAttribute{"it is too large"}};
  switch (attribute.kind) {
    case Kind::kUnit:
      return {true};
    case Kind::kInteger:
      return {attribute.integer};
    case Kind::kFloat:
      return {attribute.real};
    case Kind::kString:
      return {attribute.text};
    case Kind::kType:
      return {ElementTypeOf(*attribute.type)};
    case Kind::kArray: {
      AttributeList items;
      for (const mlir::Attribute* item : attribute.items) {
        items.push_back(Converted(*item, budget, depth));
      }
      return {std::move(items)};
    }
    case Kind::kDense:
      if (!attribute.elements) break;
      return {TensorAttribute{attribute.type->shape, *attribute.elements}};
    case Kind::kStruct:
      if (attribute.type != nullptr) return {ShapeOf(*attribute.type)};
      if (attribute.items.empty()) return {PlaceholderAttribute{attribute.text}};
      return {
          FunctionAttribute{attribute.text, std::make_shared<Attributes>(Converted(
                                                attribute.items.front()->entries, budget, depth))}};
    default:
      break;
  }
  return {UnreadableAttribute{"its form or type is not supported"}};
}

Attributes Converted(const mlir::Dictionary& dictionary, int64_t& budget, int depth) {
  Attributes attributes;
  for (const auto& [name, value] : dictionary) attributes[name] = Converted(*value, budget, depth);
  return attributes;
}

std::string TextOf(const mlir::Dictionary& dictionary, std::string_view key,
                   const std::string& otherwise) {
  const mlir::Attribute* found = mlir::Find(dictionary, key);
  return found == nullptr || found->text.empty() ? otherwise : found->text;
}

class BodyParser {
 public:
  BodyParser(TextParser& parser, Dataflow& body, int64_t& budget)
      : parser_(parser), body_(body), budget_(budget) {}

  // Each argument comes with a control token.
  void ParseArgument() {
    const TextParser::ArgumentDeclaration declared = parser_.ParseArgumentDeclaration();
    if (!parser_.ok()) return;
    const std::string name(declared.name);
    GraphNode node = {.name = TextOf(declared.attributes, "tfg.name", name.substr(1)),
                      .op = "_Arg"};
    const std::string generic = TextOf(declared.attributes, "tfg.type_attr", "");
    node.attributes["dtype"] = generic.empty() ? Attribute{ElementTypeOf(*declared.type)}
                                               : Attribute{PlaceholderAttribute{generic}};
    node.attributes["shape"] = {ShapeOf(*declared.type)};
    const int id = body_.Add(std::move(node));
    body_.arguments.push_back(id);
    Define(declared.position, name, {{id}});
    Define(declared.position, name + ".ctl", {{id, kControl}});
  }

  // Returns whether the body ends in a return.
  bool ParseBody() {
    parser_.Expect("{");
    while (parser_.ok() && !returned_ && parser_.Peek() != '}') ParseOperation();
    parser_.Expect("}");
    for (const auto& [node, uses] : operands_) {
      Connect(uses, body_.nodes[node].inputs, body_.nodes[node].controls);
    }
    if (returned_) Connect(*returned_, body_.results, body_.effects);
    return returned_.has_value();
  }

 private:
  struct Use {
    size_t position;
    std::string name;
    int64_t number;  // The 1 of `%x#1`, or the 2 of `%x:2`.
  };
  using Uses = std::vector<Use>;

  // In a generic function an op has one result, and get_result picks its outputs by name.
  struct Selection {
    Use from;
    std::string argument;
    int index;
  };

  Use ParseUse(std::string_view separator = "#", int64_t otherwise = 0) {
    return {parser_.position(), std::string(parser_.SigilName('%')),
            parser_.Accept(separator) ? parser_.Integer() : otherwise};
  }

  void Define(size_t position, const std::string& name, std::vector<Endpoint> outputs) {
    if (!values_.emplace(name, std::move(outputs)).second) {
      parser_.FailAt(position, name + " is defined twice");
    }
  }

  Endpoint Resolve(const Use& use) {
    const auto found = values_.find(use.name);
    if (found == values_.end()) {
      parser_.FailAt(use.position, use.name + " is not defined");
    } else if (use.number < 0 || use.number >= std::ssize(found->second)) {
      parser_.FailAt(use.position, absl::StrCat(use.name, " has no value number ", use.number));
    }
    return parser_.ok() ? found->second[use.number] : Endpoint();
  }

  void Connect(const Uses& uses, std::vector<Endpoint>& data, std::vector<int>& controls) {
    for (const Use& use : uses) {
      const auto selected = selections_.find(use.name);
      if (selected != selections_.end()) {
        const Selection& selection = selected->second;
        data.push_back({Resolve(selection.from).node, selection.index, selection.argument});
      } else if (const Endpoint source = Resolve(use); source.index == kControl) {
        controls.push_back(source.node);
      } else {
        data.push_back(source);
      }
    }
  }

  // The operands, the controls, and what names and attributes follow them.
  Uses ParseOperands(GraphNode& node, mlir::Dictionary& attributes) {
    Uses uses;
    if (parser_.Accept("(")) parser_.List(")", [&] { uses.push_back(ParseUse()); });
    if (parser_.Accept("[")) {
      parser_.List("]", [&] {
        uses.push_back(ParseUse());
        mlir::Dictionary ignored;
        parser_.ParseOptionalDictionary(ignored);
      });
    }
    for (std::string_view word = parser_.PeekWord();
         word == "name" || word == "device" || word == "assigned_device";
         word = parser_.PeekWord()) {
      parser_.Word();
      parser_.Expect("(");
      std::string text = parser_.String();
      if (word == "name") node.name = std::move(text);
      parser_.Expect(")");
    }
    if (parser_.Accept("<")) {
      parser_.ParseOptionalDictionary(attributes);
      parser_.Expect(">");
    }
    parser_.ParseOptionalDictionary(attributes);
    return uses;
  }

  // Of the results that are not control tokens.
  mlir::Types ParseResultTypes() {
    mlir::Types results;
    if (parser_.Accept(":")) results = parser_.ParseTypes().front()->results;
    std::erase_if(results, IsControl);
    parser_.ParseOptionalLocation();
    return results;
  }

  void ParseSelection(const Uses& names) {
    parser_.Expect("(");
    Selection selection = {.from = ParseUse()};
    parser_.Expect(")");
    selection.argument = parser_.String();
    parser_.Expect(":");
    selection.index = static_cast<int>(std::clamp<int64_t>(parser_.Integer(), 0, 1 << 24));
    mlir::Dictionary ignored;
    parser_.ParseOptionalDictionary(ignored);
    parser_.ParseOptionalLocation();
    for (const Use& name : names) {
      Define(name.position, name.name, {});
      selections_[name.name] = selection;
    }
  }

  void ParseOperation() {
    const size_t start = parser_.position();
    Uses names;
    if (parser_.Peek() == '%') parser_.List("=", [&] { names.push_back(ParseUse(":", 1)); });
    GraphNode node = {.op = parser_.Peek() == '"' ? parser_.String() : std::string(parser_.Word())};
    if (node.op.starts_with("tfg.")) node.op.erase(0, node.op.find('.') + 1);
    if (node.op == "get_result") return ParseSelection(names);
    if (node.op.ends_with("Region")) {
      parser_.FailAt(start, node.op + " is not supported; use the form that calls functions");
    }
    mlir::Dictionary attributes;
    Uses operands = ParseOperands(node, attributes);
    const mlir::Types types = ParseResultTypes();
    if (node.op == "return") {
      returned_ = std::move(operands);
      return;
    }
    if (node.name.empty()) {
      const std::string own = names.empty() ? absl::StrCat("%", start) : names.front().name;
      node.name = TextOf(attributes, "_mlir_name", own.substr(std::min<size_t>(own.size(), 1)));
    }
    node.attributes = Converted(attributes, budget_);
    if (budget_ < 0) parser_.FailAt(start, "these attributes are too large");
    NoteTypes(types, node);
    const int id = body_.Add(std::move(node));
    operands_[id] = std::move(operands);
    NameResults(start, names, id, static_cast<int>(types.size()));
  }

  // Any node may be fed, and then these give its type.
  static void NoteTypes(const mlir::Types& types, GraphNode& node) {
    AttributeList dtypes, shapes;
    for (const mlir::Type* type : types) {
      dtypes.push_back({ElementTypeOf(*type)});
      shapes.push_back({ShapeOf(*type)});
    }
    node.attributes["_output_types"] = {std::move(dtypes)};
    if (std::ranges::any_of(
            types, [](const mlir::Type* type) { return ShapeOf(*type).extents.has_value(); })) {
      node.attributes["_output_shapes"] = {std::move(shapes)};
    }
  }

  // The control token comes after the op's `count` outputs.
  void NameResults(size_t position, const Uses& names, int node, int count) {
    int next = 0;
    for (const Use& name : names) {
      if (name.number < 1 || name.number > count + 1 - next) {
        next = -1;
        break;
      }
      std::vector<Endpoint> outputs;
      for (; std::ssize(outputs) < name.number; ++next) {
        outputs.push_back({node, next < count ? next : kControl});
      }
      Define(name.position, name.name, std::move(outputs));
    }
    if (!names.empty() && next != count + 1) {
      parser_.FailAt(position, absl::StrCat("the op has ", count,
                                            " results and a control token, and each needs a name"));
    }
  }

  TextParser& parser_;
  Dataflow& body_;
  int64_t& budget_;
  std::map<std::string, std::vector<Endpoint>> values_;
  std::map<std::string, Selection> selections_;
  std::map<int, Uses> operands_;
  std::optional<Uses> returned_;
};

class TfgDialect : public mlir::TextDialect {
 public:
  TfgDialect(GraphFile& file, int64_t& budget) : file_(file), budget_(budget) {}

  mlir::Types ParseOperation(TextParser& parser, mlir::Operation& op) const override {
    if (op.name == "tfg.graph") {
      ParseGraph(parser);
    } else if (op.name == "tfg.func") {
      ParseFunction(parser);
    } else {
      parser.Fail("expected tfg.graph or tfg.func, not " + op.name);
    }
    return {};
  }

  // A shape has a type, a function has a dictionary, and a placeholder has neither.
  const mlir::Attribute* ParseAttribute(TextParser& parser, std::string_view name) const override {
    mlir::Attribute attribute = {.kind = Kind::kStruct};
    if (name.ends_with(".shape")) {
      attribute.type = parser.document().Add(ParseShape(parser));
    } else if (name.ends_with(".placeholder")) {
      attribute.text = parser.String();
    } else if (name.ends_with(".func")) {
      attribute.text = parser.Peek() == '"' ? parser.String() : parser.ParseSymbol();
      parser.Expect(",");
      attribute.items = {parser.ParseAttribute()};
    } else {
      return nullptr;
    }
    parser.Expect(">");
    return parser.document().Add(std::move(attribute));
  }

 private:
  static mlir::Type ParseShape(TextParser& parser) {
    if (parser.Accept("*")) return {.kind = mlir::Type::Kind::kUnrankedTensor};
    mlir::Type type = {.kind = mlir::Type::Kind::kTensor};
    if (parser.Peek() == '>') return type;
    do {
      type.shape.push_back(parser.Accept("?") ? mlir::kDynamicSize : parser.Integer());
    } while (parser.Accept("x"));
    return type;
  }

  void ParseGraph(TextParser& parser) const {
    if (!file_.graph.nodes.empty()) parser.Fail("a file can hold only one graph");
    if (parser.Peek() == '#') parser.ParseAttribute();  // Its version.
    mlir::Dictionary ignored;
    if (parser.AcceptWord("attributes")) parser.ParseOptionalDictionary(ignored);
    const size_t start = parser.position();
    if (BodyParser(parser, file_.graph, budget_).ParseBody()) {
      parser.FailAt(start, "a graph cannot return; use _Retval nodes");
    }
  }

  void ParseFunction(TextParser& parser) const {
    const size_t start = parser.position();
    LibraryFunction function = {.is_private = parser.AcceptWord("private")};
    parser.AcceptWord("public");
    const bool is_generic = parser.AcceptWord("generic");
    const std::string name = parser.ParseSymbol();
    BodyParser body(parser, function.body, budget_);
    parser.Expect("(");
    parser.List(")", [&] { body.ParseArgument(); });
    if (parser.Accept("->")) {
      parser.Expect("(");
      parser.List(")", [&] {
        parser.ParseType();
        mlir::Dictionary attributes;
        parser.ParseOptionalDictionary(attributes);
        const std::string numbered = absl::StrCat("result_", function.result_names.size());
        function.result_names.push_back(TextOf(attributes, "tfg.name", numbered));
      });
    }
    mlir::Dictionary attributes;
    if (parser.AcceptWord("attributes")) parser.ParseOptionalDictionary(attributes);
    if (const mlir::Attribute* declared = mlir::Find(attributes, "tfg.func_attrs")) {
      for (const auto& [key, facts] : declared->entries) {
        const mlir::Attribute* value = mlir::Find(facts->entries, "default_value");
        if (value != nullptr) function.defaults[key] = Converted(*value, budget_);
      }
    }
    function.is_private |= is_generic || TextOf(attributes, "sym_visibility", "") == "private";
    if (!body.ParseBody() || function.body.results.size() != function.result_names.size()) {
      parser.FailAt(start, absl::StrCat("this function must return ", function.result_names.size(),
                                        " values"));
    }
    if (!file_.library.emplace(name, std::move(function)).second) {
      parser.FailAt(start, "two functions are named " + Quoted(name));
    }
  }

  GraphFile& file_;
  int64_t& budget_;
};

}  // namespace

absl::StatusOr<GraphFile> ParseTfg(std::string_view text, const std::string& file_name) {
  GraphFile file;
  int64_t budget = std::ssize(text) + (1 << 20);
  GRAFT_RETURN_IF_ERROR(mlir::ParseText(text, file_name, TfgDialect(file, budget)).status());
  return file;
}

}  // namespace graft::tensorflow
