#include "frontends/stablehlo/syntax.h"

#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "frontends/mlir/text_parser.h"

namespace graft::stablehlo {
namespace {

using mlir::Attribute;
using mlir::Dictionary;
using mlir::Operation;
using mlir::TextParser;
using mlir::Types;
using Attributes = std::vector<const Attribute*>;

// What `key = value` in an op's own syntax is called in the generic one.
struct Renaming {
  std::string_view op;  // Empty for any op.
  std::string_view key;
  std::string_view name;
};

constexpr Renaming kRenamings[] = {
    {"stablehlo.broadcast", "sizes", "broadcast_sizes"},
    {"stablehlo.broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.dynamic_broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.dynamic_iota", "dim", "iota_dimension"},
    {"stablehlo.iota", "dim", "iota_dimension"},
    {"stablehlo.fft", "length", "fft_length"},
    {"stablehlo.fft", "type", "fft_type"},
    {"stablehlo.rng", "distribution", "rng_distribution"},
    {"stablehlo.rng_bit_generator", "algorithm", "rng_algorithm"},
    {"stablehlo.transpose", "dims", "permutation"},
    {"", "dim", "dimension"},
    {"", "dims", "dimensions"},
    {"", "sizes", "slice_sizes"},
    {"", "low", "edge_padding_low"},
    {"", "high", "edge_padding_high"},
    {"", "interior", "interior_padding"},
    {"", "stride", "window_strides"},
    {"", "pad", "padding"},
    {"", "lhs_dilate", "lhs_dilation"},
    {"", "rhs_dilate", "rhs_dilation"},
    {"", "reverse", "window_reversal"},
};

void AddRenamed(Operation& op, std::string_view key, const Attribute* value) {
  for (const Renaming& renaming : kRenamings) {
    if (renaming.key == key && (renaming.op.empty() || renaming.op == op.name)) {
      return op.attributes.push_back({std::string(renaming.name), value});
    }
  }
  op.attributes.push_back({std::string(key), value});
}

// The value of a field, where words are strings and numbers have no type.
const Attribute* ParseField(TextParser& parser) {
  if (parser.Accept("[")) {
    Attributes items;
    parser.List("]", [&] { items.push_back(ParseField(parser)); });
    return parser.document().AddArray(std::move(items));
  }
  if (parser.Accept("<")) {
    parser.SkipToClose();
    return parser.document().Add(Attribute());
  }
  if (parser.Peek() == '-' || absl::ascii_isdigit(parser.Peek())) return parser.ParseBareNumber();
  const std::string_view word = parser.PeekWord();
  if (word.empty() || word == "true" || word == "false") return parser.ParseAttribute();
  return parser.document().AddString(parser.Word());
}

// One of the three lists in `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`.
void ParseLayout(TextParser& parser, const std::string& tensor, Dictionary& entries) {
  static const std::map<std::string_view, std::string> kRoles = {
      {"b", "_batch"}, {"f", "_feature"}, {"i", "_input_feature"}, {"o", "_output_feature"}};
  const size_t start = parser.position();
  std::map<int64_t, const Attribute*> spatial;
  int64_t count = 0;
  parser.Expect("[");
  parser.List("]", [&] {
    const Attribute* axis = parser.document().AddInteger(count++);
    if (const auto role = kRoles.find(parser.PeekWord()); role != kRoles.end()) {
      parser.Word();
      entries.push_back({tensor + role->second + "_dimension", axis});
    } else {
      spatial[parser.Integer()] = axis;
    }
  });
  Attributes axes;
  for (const auto& [number, axis] : spatial) {
    if (number != std::ssize(axes)) parser.FailAt(start, "spatial axes must count up from 0");
    axes.push_back(axis);
  }
  entries.push_back({tensor + "_spatial_dimensions", parser.document().AddArray(std::move(axes))});
}

void ParseLayouts(TextParser& parser, Dictionary& entries) {
  ParseLayout(parser, "input", entries);
  parser.Expect("x");
  ParseLayout(parser, "kernel", entries);
  parser.Expect("->");
  ParseLayout(parser, "output", entries);
}

// As in `e5m10`.
void ParseFloatFormat(TextParser& parser, Operation& op) {
  parser.Expect("e");
  op.attributes.push_back({"exponent_bits", parser.document().AddInteger(parser.Integer())});
  parser.Expect("m");
  op.attributes.push_back({"mantissa_bits", parser.document().AddInteger(parser.Integer())});
}

// What follows `key =`.
void ParseKeyedValue(TextParser& parser, std::string_view key, Operation& op) {
  if (key == "dim_numbers") {
    ParseLayouts(parser, op.attributes);
  } else if (key == "format") {
    ParseFloatFormat(parser, op);
  } else if (key == "window") {
    for (const auto& [name, value] : ParseField(parser)->entries) AddRenamed(op, name, value);
  } else if (key == "batching_dims" || key == "contracting_dims") {
    const std::string name = std::string(key.substr(0, key.find('_'))) + "_dimensions";
    op.attributes.push_back({"lhs_" + name, ParseField(parser)});
    parser.Expect("x");
    op.attributes.push_back({"rhs_" + name, ParseField(parser)});
  } else {
    AddRenamed(op, key, ParseField(parser));
  }
}

// What follows the bracket in `[0:4, 1:9:2]`.
void ParseSliceRanges(TextParser& parser, Operation& op) {
  mlir::Document& document = parser.document();
  Attributes starts;
  Attributes limits;
  Attributes strides;
  parser.List("]", [&] {
    starts.push_back(document.AddInteger(parser.Integer()));
    parser.Expect(":");
    limits.push_back(document.AddInteger(parser.Integer()));
    strides.push_back(document.AddInteger(parser.Accept(":") ? parser.Integer() : 1));
  });
  op.attributes.push_back({"start_indices", document.AddArray(std::move(starts))});
  op.attributes.push_back({"limit_indices", document.AddArray(std::move(limits))});
  op.attributes.push_back({"strides", document.AddArray(std::move(strides))});
}

// One of the operands, fields and keywords that most ops list before their types.
void ParseClause(TextParser& parser, Operation& op) {
  const char next = parser.Peek();
  if (next == '%') {
    op.operands.push_back(parser.ParseOperand());
  } else if (next == '{') {
    parser.ParseOptionalDictionary(op.attributes);
  } else if (next == '@') {
    op.attributes.push_back({"call_target_name", parser.ParseAttribute()});
  } else if (next == '"') {
    op.attributes.push_back({"name", parser.document().AddString(parser.String())});
  } else if (parser.Accept("<")) {  // A sharding.
    parser.SkipToClose();
  } else if (op.name == "stablehlo.slice" && parser.Accept("[")) {
    ParseSliceRanges(parser, op);
  } else if (op.name == "stablehlo.get_tuple_element" && parser.Accept("[")) {
    op.attributes.push_back({"index", parser.ParseBareNumber()});
    parser.Expect("]");
  } else if (parser.AtWord()) {
    const size_t start = parser.position();
    const std::string_view word = parser.Word();
    if (parser.Accept("=")) return ParseKeyedValue(parser, word, op);
    if (op.name != "stablehlo.compare") parser.FailAt(start, "unexpected word in " + op.name);
    op.attributes.push_back({op.operands.empty() ? "comparison_direction" : "compare_type",
                             parser.document().AddString(word)});
  } else if (!parser.Accept(",") && !parser.Accept("(") && !parser.Accept(")")) {
    parser.FailExpecting("an operand, an attribute or ':' in " + op.name);
  }
}

// A function type, or only the types that differ, with the result's last.
Types ParseOperationTypes(TextParser& parser, const Operation& op) {
  parser.Expect(":");
  Types types = parser.ParseTypes();
  if (types.front()->kind == mlir::Type::Kind::kFunction) return types.front()->results;
  if (parser.Accept("->")) return parser.ParseResultTypes();
  if (op.name == "stablehlo.optimization_barrier") return types;
  return op.name == "sdy.sharding_group" ? Types() : Types{types.back()};
}

Types ParseOrdinary(TextParser& parser, Operation& op) {
  while (parser.ok() && parser.Peek() != ':') ParseClause(parser, op);
  return ParseOperationTypes(parser, op);
}

Types ParseConstant(TextParser& parser, Operation& op) {
  if (parser.Peek() == '(') return ParseOrdinary(parser, op);
  parser.ParseOptionalDictionary(op.attributes);
  const size_t start = parser.position();
  const Attribute* value = parser.ParseAttribute();
  op.attributes.push_back({"value", value});
  if (value->type != nullptr) return {value->type};
  parser.FailAt(start, "expected elements and their type");
  return {};
}

// The region that `applies stablehlo.add` stands for.
mlir::Region AppliedRegion(mlir::Document& document, const Operation& reduce, std::string name) {
  const mlir::Type* scalar = &document.TypeOf(reduce.operands.back());
  const mlir::ValueId a = document.AddValue(scalar);
  const mlir::ValueId b = document.AddValue(scalar);
  const mlir::ValueId result = document.AddValue(scalar);
  return {{{a}, {b}},
          {document.Add(Operation{std::move(name), {a, b}, {result}, {}, {}, {}, reduce.line}),
           document.Add(Operation{"stablehlo.return", {result}})}};
}

Types ParseReduce(TextParser& parser, Operation& op) {
  std::vector<mlir::ValueId> initial;
  do {
    parser.Expect("(");
    op.operands.push_back(parser.ParseOperand());
    parser.ExpectWord("init");
    parser.Expect(":");
    initial.push_back(parser.ParseOperand());
    parser.Expect(")");
  } while (parser.Accept(","));
  op.operands.insert(op.operands.end(), initial.begin(), initial.end());
  const std::string applied(parser.AcceptWord("applies") ? parser.Word() : "");
  parser.ExpectWord("across");
  Types types = ParseOrdinary(parser, op);
  if (!applied.empty() && parser.ok()) {
    op.regions.push_back(AppliedRegion(parser.document(), op, applied));
    return types;
  }
  // The text pairs each accumulator with its element.
  std::vector<TextParser::ArgumentDeclaration> arguments;
  std::vector<TextParser::ArgumentDeclaration> elements;
  parser.ExpectWord("reducer");
  while (parser.Accept("(")) {
    arguments.push_back(parser.ParseArgumentDeclaration());
    parser.Expect(",");
    elements.push_back(parser.ParseArgumentDeclaration());
    parser.Expect(")");
  }
  arguments.insert(arguments.end(), elements.begin(), elements.end());
  op.regions.push_back(parser.ParseRegion(arguments));
  return types;
}

Types ParseWhile(TextParser& parser, Operation& op) {
  std::vector<TextParser::ArgumentDeclaration> state;
  parser.Expect("(");
  parser.List(")", [&] {
    state.push_back({parser.position(), parser.SigilName('%')});
    parser.Expect("=");
    op.operands.push_back(parser.ParseOperand());
  });
  const size_t start = parser.position();
  Types types = parser.Accept(":") ? parser.ParseTypes() : Types();
  if (types.size() != state.size()) {
    parser.FailAt(start, "expected one type for each loop variable");
    return {};
  }
  for (size_t i = 0; i < state.size(); ++i) state[i].type = types[i];
  if (parser.AcceptWord("attributes")) parser.ParseOptionalDictionary(op.attributes);
  for (const char* keyword : {"cond", "do"}) {
    parser.ExpectWord(keyword);
    op.regions.push_back(parser.ParseRegion(state));
  }
  return types;
}

// Shardy's manual and named computations: operands, shardings and a region.
Types ParseComputation(TextParser& parser, Operation& op) {
  const auto skip_shardings = [&] {
    while (parser.AtWord()) ParseClause(parser, op);
  };
  if (parser.Accept("<")) parser.SkipToClose();
  parser.Expect("(");
  parser.ParseOperands(")", op);
  skip_shardings();
  std::vector<TextParser::ArgumentDeclaration> arguments;
  parser.Expect("(");
  parser.List(")", [&] { arguments.push_back(parser.ParseArgumentDeclaration()); });
  op.regions.push_back(parser.ParseRegion(arguments));
  parser.ParseOptionalDictionary(op.attributes);
  return ParseOperationTypes(parser, op);
}

void ParseMesh(TextParser& parser, Operation& op) {
  parser.ParseSymbol();
  parser.Expect("=");
  ParseField(parser);
  parser.ParseOptionalDictionary(op.attributes);
}

class Syntax : public mlir::TextDialect {
 public:
  Types ParseOperation(TextParser& parser, Operation& op) const override {
    const std::string& name = op.name;
    if (name == "stablehlo.constant" || name == "chlo.constant") return ParseConstant(parser, op);
    if (name == "stablehlo.reduce") return ParseReduce(parser, op);
    if (name == "stablehlo.while") return ParseWhile(parser, op);
    if (name == "sdy.manual_computation" || name == "sdy.named_computation") {
      return ParseComputation(parser, op);
    }
    if (name == "stablehlo.return" || name == "sdy.return") {
      parser.ParseReturn(op);
    } else if (name == "sdy.mesh") {
      ParseMesh(parser, op);
    } else if (name != "stablehlo.optimization_barrier" || !parser.Accept("()")) {
      return ParseOrdinary(parser, op);
    }
    return {};
  }

  const Attribute* ParseAttribute(TextParser& parser, std::string_view name) const override {
    if (name == "#stablehlo" || name == "#chlo") {  // As in <comparison_direction EQ>.
      parser.Word();
      const Attribute* value = ParseField(parser);
      parser.Expect(">");
      return value;
    }
    if (name != "#stablehlo.conv" && name != "#stablehlo.dot" && name != "#stablehlo.gather" &&
        name != "#stablehlo.scatter") {
      return nullptr;
    }
    Attribute numbers = {.kind = Attribute::Kind::kStruct};
    if (parser.Peek() == '[') ParseLayouts(parser, numbers.entries);
    parser.AcceptWord("raw");
    parser.List(">", [&] {
      std::string key(parser.Word());
      parser.Expect("=");
      numbers.entries.push_back({std::move(key), ParseField(parser)});
    });
    return parser.document().Add(std::move(numbers));
  }
};

}  // namespace

absl::StatusOr<mlir::Document> ParseText(std::string_view text, const std::string& file_name) {
  return mlir::ParseText(text, file_name, Syntax());
}

}  // namespace graft::stablehlo
