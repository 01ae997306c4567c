// Ops and regions. Types and attributes are in text_attributes.cc.
#include "frontends/mlir/text_parser.h"

#include <utility>

#include "compiler/support/status_macros.h"

namespace graft::mlir {

absl::StatusOr<Document> ParseText(std::string_view text, const std::string& file_name,
                                   const TextDialect& dialect) {
  return TextParser(text, file_name, dialect).ParseFile();
}

TextParser::TextParser(std::string_view text, std::string file_name, const TextDialect& dialect)
    : Scanner(text, std::move(file_name)), dialect_(dialect) {}

absl::StatusOr<Document> TextParser::ParseFile() {
  while (!AtEnd()) {
    if (Peek() == '#' || Peek() == '!') {
      ParseAlias();
    } else if (Accept("{-#")) {
      List("#-}", [&] { ParseResource(); });
    } else {
      document_.top_level().operations.push_back(ParseOperation());
    }
  }
  GRAFT_RETURN_IF_ERROR(status());
  return std::move(document_);
}

void TextParser::ParseAlias() {
  const std::string_view name = SigilName(Peek());
  Expect("=");
  if (name.starts_with('!')) {
    type_aliases_[name] = ParseType();
  } else if (const Attribute* location = ParseOptionalLocation()) {
    Attribute*& alias = location_aliases_[name];
    if (alias == nullptr) alias = document_.Add(Attribute());
    *alias = *location;
  } else {
    attribute_aliases_[name] = ParseAttribute();
  }
}

void TextParser::Define(size_t position, std::string_view name, ValueRange values) {
  if (values_.try_emplace(name, values).second) {
    defined_.push_back(name);
  } else {
    FailAt(position, std::string(name) + " is defined twice");
  }
}

ValueId TextParser::ParseOperand() {
  const size_t start = position();
  const std::string_view name = SigilName('%');
  const int64_t index = Accept("#") ? Integer() : 0;
  const auto values = values_.find(name);
  if (values == values_.end()) {
    FailAt(start, std::string(name) + " is not defined");
  } else if (index < 0 || index >= values->second.count) {
    FailAt(start, absl::StrCat(std::string(name), " has no value number ", index));
  }
  return ok() ? values->second.first + static_cast<ValueId>(index) : 0;
}

void TextParser::ParseOperands(std::string_view close, Operation& op) {
  List(close, [&] { op.operands.push_back(ParseOperand()); });
}

const Operation* TextParser::ParseOperation() {
  struct ResultName {
    size_t position;
    std::string_view name;
    int64_t count;
  };
  const size_t start = position();
  Operation* op = document_.Add(Operation{.line = Line()});
  std::vector<ResultName> names;
  int64_t named = 0;
  if (Peek() == '%') {
    List("=", [&] {
      names.push_back({position(), SigilName('%'), Accept(":") ? Integer() : 1});
      if (names.back().count < 1 || __builtin_add_overflow(named, names.back().count, &named)) {
        FailAt(names.back().position, "this count of results is out of range");
      }
    });
  }
  if (Peek() != '"' && !AtWord()) FailExpecting("an op");
  const Types types = Peek() == '"' ? ParseGenericOperation(*op) : ParseCustomOperation(*op);
  op->location = ParseOptionalLocation();
  if (!names.empty() && named != std::ssize(types)) {
    FailAt(start, absl::StrCat(named, " results are named, but the op has ", types.size()));
  }
  if (!ok()) return op;

  for (const Type* type : types) op->results.push_back(document_.AddValue(type));
  int64_t next = 0;
  for (const ResultName& result : names) {
    Define(result.position, result.name, {op->results[next], result.count});
    next += result.count;
  }
  return op;
}

Types TextParser::ParseSignature(const Operation& op) {
  Expect(":");
  const size_t start = position();
  const Type* type = ParseType();
  if (type->kind != Type::Kind::kFunction || type->items.size() != op.operands.size()) {
    FailAt(start, absl::StrCat("expected a function type with ", op.operands.size(), " inputs"));
  }
  return type->results;
}

Types TextParser::ParseGenericOperation(Operation& op) {
  op.name = String();
  Expect("(");
  ParseOperands(")", op);
  if (Accept("<")) {
    ParseOptionalDictionary(op.attributes);
    Expect(">");
  }
  if (Accept("(")) {
    do {
      op.regions.push_back(ParseRegion());
    } while (Accept(","));
    Expect(")");
  }
  ParseOptionalDictionary(op.attributes);
  return ParseSignature(op);
}

Types TextParser::ParseCustomOperation(Operation& op) {
  op.name = Word();
  if (op.name == "module") op.name = "builtin.module";
  if (op.name == "return" || op.name == "call") op.name = "func." + op.name;

  if (op.name == "builtin.module") {
    ParseModule(op);
  } else if (op.name == "func.func") {
    ParseFunction(op);
  } else if (op.name == "func.return") {
    ParseReturn(op);
  } else {
    return op.name == "func.call" ? ParseCall(op) : dialect_.ParseOperation(*this, op);
  }
  return {};
}

void TextParser::ParseModule(Operation& op) {
  if (Peek() == '@') op.attributes.push_back({"sym_name", ParseAttribute()});
  if (AcceptWord("attributes")) ParseOptionalDictionary(op.attributes);
  op.regions.push_back(ParseRegion());
}

void TextParser::ParseFunction(Operation& op) {
  const auto add_dictionary = [&](Dictionary entries) {
    return document_.Add(
        Attribute{.kind = Attribute::Kind::kDictionary, .entries = std::move(entries)});
  };
  if (AtWord()) op.attributes.push_back({"sym_visibility", document_.AddString(Word())});
  op.attributes.push_back({"sym_name", document_.AddString(ParseSymbol())});

  Type type = {.kind = Type::Kind::kFunction};
  std::vector<ArgumentDeclaration> arguments;
  std::vector<const Attribute*> argument_attributes;
  Expect("(");
  List(")", [&] {
    // A function with no body lists only types.
    ArgumentDeclaration argument = {};
    if (Peek() == '%') {
      argument = arguments.emplace_back(ParseArgumentDeclaration());
    } else {
      argument.type = ParseType();
      ParseOptionalDictionary(argument.attributes);
    }
    type.items.push_back(argument.type);
    argument_attributes.push_back(add_dictionary(std::move(argument.attributes)));
  });

  std::vector<const Attribute*> result_attributes;
  if (Accept("->")) {
    if (Accept("(")) {
      List(")", [&] {
        type.results.push_back(ParseType());
        Dictionary entries;
        ParseOptionalDictionary(entries);
        result_attributes.push_back(add_dictionary(std::move(entries)));
      });
    } else {
      type.results.push_back(ParseType());
    }
  }
  op.attributes.push_back({"arg_attrs", document_.AddArray(std::move(argument_attributes))});
  op.attributes.push_back({"res_attrs", document_.AddArray(std::move(result_attributes))});
  const Attribute signature = {.kind = Attribute::Kind::kType, .type = document_.Add(type)};
  op.attributes.push_back({"function_type", document_.Add(signature)});
  if (AcceptWord("attributes")) ParseOptionalDictionary(op.attributes);
  op.regions.push_back(Peek() == '{' || !arguments.empty() ? ParseRegion(arguments) : Region());
}

Types TextParser::ParseCall(Operation& op) {
  op.attributes.push_back({"callee", document_.AddString(ParseSymbol())});
  Expect("(");
  ParseOperands(")", op);
  ParseOptionalDictionary(op.attributes);
  return ParseSignature(op);
}

void TextParser::ParseReturn(Operation& op) {
  ParseOptionalDictionary(op.attributes);
  if (Peek() != '%') return;
  ParseOperands(":", op);
  const size_t start = position();
  if (ParseTypes().size() != op.operands.size()) {
    FailAt(start, absl::StrCat("expected ", op.operands.size(), " types"));
  }
}

TextParser::ArgumentDeclaration TextParser::ParseArgumentDeclaration() {
  ArgumentDeclaration argument = {position(), SigilName('%')};
  Expect(":");
  argument.type = ParseType();
  ParseOptionalDictionary(argument.attributes);
  argument.location = ParseOptionalLocation();
  return argument;
}

Region TextParser::ParseRegion(const std::vector<ArgumentDeclaration>& arguments) {
  const Level level(*this);
  const size_t outer_count = defined_.size();
  Region region;
  const auto add_argument = [&](const ArgumentDeclaration& argument) {
    region.arguments.push_back({document_.AddValue(argument.type), argument.location});
    Define(argument.position, argument.name, {region.arguments.back().value, 1});
  };
  Expect("{");
  for (const ArgumentDeclaration& argument : arguments) add_argument(argument);
  if (Peek() == '^') {
    SigilName('^');
    if (Accept("(")) List(")", [&] { add_argument(ParseArgumentDeclaration()); });
    Expect(":");
  }
  while (ok() && !Accept("}")) {
    if (Peek() == '^') Fail("a region with several blocks is not supported");
    region.operations.push_back(ParseOperation());
  }
  for (; defined_.size() > outer_count; defined_.pop_back()) values_.erase(defined_.back());
  return region;
}

}  // namespace graft::mlir
