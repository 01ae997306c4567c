// The text of types, attributes and locations.
#include <algorithm>
#include <charconv>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "frontends/mlir/text_parser.h"

namespace graft::mlir {
namespace {

using Kind = Attribute::Kind;

bool IsHex(std::string_view number) { return number.find('x') != std::string_view::npos; }

// The two's complement bits of an integer that fits `width` bits, signed or not.
std::optional<uint64_t> IntegerBits(std::string_view number, int width) {
  const bool negative = number.starts_with('-');
  const bool hex = IsHex(number);
  number.remove_prefix(std::min<size_t>(number.size(), (negative ? 1 : 0) + (hex ? 2 : 0)));
  uint64_t magnitude = 0;
  const char* last = number.data() + number.size();
  const auto [end, error] = std::from_chars(number.data(), last, magnitude, hex ? 16 : 10);
  const uint64_t largest = negative ? uint64_t{1} << (width - 1) : ~uint64_t{0} >> (64 - width);
  if (error != std::errc() || end != last || magnitude > largest) return std::nullopt;
  return negative ? -magnitude : magnitude;
}

// Sets an element of a real tensor. A hexadecimal float is its bit pattern.
bool StoreNumber(std::string_view number, Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  if (IsFloat(dtype) && !IsHex(number)) {
    double value = 0;
    if (!absl::SimpleAtod({number.data(), number.size()}, &value)) return false;
    tensor.SetDouble(index, value);
    return true;
  }
  std::optional<uint64_t> bits = IntegerBits(number, BitWidth(dtype));
  if (!bits) return false;
  *bits &= ~uint64_t{0} >> (64 - BitWidth(dtype));
  std::memcpy(tensor.mutable_data() + index * ByteSize(dtype), &*bits, ByteSize(dtype));
  return true;
}

// Reads the nested lists of a dense attribute into a flat tensor of real parts.
class ElementReader {
 public:
  ElementReader(Scanner& scanner, DType dtype, const Extents& shape, int64_t count)
      : scanner_(scanner),
        dtype_(dtype),
        shape_(shape),
        parts_(RealPartType(dtype), {IsComplex(dtype) ? 2 * count : count}) {}

  Tensor Read() {
    ReadAxis(0);
    return parts_.Reinterpreted(dtype_, shape_);
  }

 private:
  void ReadAxis(size_t axis) {
    if (axis == shape_.size()) return ReadElement();
    const size_t start = scanner_.position();
    int64_t count = 0;
    scanner_.Expect("[");
    scanner_.List("]", [&] {
      if (count++ == shape_[axis]) scanner_.Fail("there are more items than the type has");
      ReadAxis(axis + 1);
    });
    if (count < shape_[axis]) scanner_.FailAt(start, "there are fewer items than the type has");
  }

  void ReadElement() {
    if (!IsComplex(dtype_)) return ReadPart();
    scanner_.Expect("(");
    ReadPart();
    scanner_.Expect(",");
    ReadPart();
    scanner_.Expect(")");
  }

  void ReadPart() {
    const size_t start = scanner_.position();
    std::string_view number;
    if (dtype_ == DType::kBool && scanner_.AcceptWord("true")) number = "1";
    if (dtype_ == DType::kBool && number.empty() && scanner_.AcceptWord("false")) number = "0";
    if (number.empty()) number = scanner_.Number();
    if (scanner_.ok() && !StoreNumber(number, parts_, next_++)) {
      scanner_.FailAt(start, "this is not a value of " + DTypeName(dtype_));
    }
  }

  Scanner& scanner_;
  DType dtype_;
  Extents shape_;
  Tensor parts_;
  int64_t next_ = 0;
};

std::optional<std::string> DecodeHex(std::string_view text) {
  if (!text.starts_with("0x") || text.size() % 2 != 0) return std::nullopt;
  std::string bytes(text.size() / 2 - 1, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    const int high = HexDigit(text[2 * i + 2]);
    const int low = HexDigit(text[2 * i + 3]);
    if (high < 0 || low < 0) return std::nullopt;
    bytes[i] = static_cast<char>(high * 16 + low);
  }
  return bytes;
}

// One string for all elements, or nested lists of them.
void ReadStrings(Scanner& scanner, std::vector<std::string>& strings) {
  if (scanner.Accept("[")) return scanner.List("]", [&] { ReadStrings(scanner, strings); });
  strings.push_back(scanner.String());
}

std::optional<Tensor> ReadStringElements(Scanner& scanner, const Extents& shape) {
  const size_t start = scanner.position();
  const bool is_splat = scanner.Peek() == '"';
  std::vector<std::string> strings;
  if (scanner.Peek() != '>') ReadStrings(scanner, strings);
  scanner.Expect(">");
  const std::optional<int64_t> count = CountElements(shape);
  if (count && (is_splat || count == std::ssize(strings)) && scanner.ok()) {
    return Tensor::FromStrings(is_splat ? Extents() : shape, strings);
  }
  scanner.FailAt(start, "these strings do not match their type");
  return std::nullopt;
}

// Reads what is inside `dense<...>`, which takes `length` characters.
std::optional<Tensor> ReadElements(Scanner& scanner, DType dtype, const Extents& shape,
                                   size_t length) {
  const size_t start = scanner.position();
  const std::optional<int64_t> count = CountElements(shape);
  const char first = scanner.Peek();
  std::optional<Tensor> elements;
  if (!count) {
    scanner.Fail("a constant needs a fixed shape of a sane size");
  } else if (first == '"') {
    const std::optional<std::string> bytes = DecodeHex(scanner.RawString());
    if (bytes) elements = DecodeElements(dtype, shape, *bytes);
  } else if (first == '>') {
    if (*count == 0) elements = Tensor(dtype, shape);
  } else if (first != '[') {
    elements = ElementReader(scanner, dtype, {}, 1).Read();
  } else if (std::cmp_less_equal(*count, length)) {
    elements = ElementReader(scanner, dtype, shape, *count).Read();
  }
  if (!elements) scanner.FailAt(start, "these elements do not match their type");
  scanner.Expect(">");
  return elements;
}

}  // namespace

std::string TextParser::ParseTypeName() {
  std::string name(Peek() == '!' ? SigilName('!') : Word());
  if (!Accept("<")) return name;
  if (name != "complex") {
    SkipToClose();
    return name;
  }
  name += "<" + std::string(Word()) + ">";
  Expect(">");
  return name;
}

Type TextParser::ParseTensorType() {
  Type type = {.kind = Type::Kind::kTensor};
  Expect("<");
  if (Accept("*")) {
    type.kind = Type::Kind::kUnrankedTensor;
    Expect("x");
  }
  while (Peek() == '?' || absl::ascii_isdigit(Peek())) {
    type.shape.push_back(Accept("?") ? kDynamicSize : Integer());
    Expect("x");
  }
  if (Peek() != '!' && !AtWord()) FailExpecting("a size or an element type");
  type.name = ParseTypeName();
  if (const auto alias = type_aliases_.find(type.name); alias != type_aliases_.end()) {
    type.name = ToString(*alias->second);
  }
  if (Accept(",")) {  // An encoding, such as bounds.
    SkipToClose();
  } else {
    Expect(">");
  }
  return type;
}

const Type* TextParser::ParseType() {
  Type type;
  if (Accept("(")) {
    type.kind = Type::Kind::kFunction;
    List(")", [&] { type.items.push_back(ParseType()); });
    Expect("->");
    type.results = ParseResultTypes();
  } else if (AcceptWord("tensor")) {
    type = ParseTensorType();
  } else if (AcceptWord("tuple")) {
    type.kind = Type::Kind::kTuple;
    Expect("<");
    List(">", [&] { type.items.push_back(ParseType()); });
  } else if (Peek() == '!' || AtWord()) {
    type.name = ParseTypeName();
    if (const auto alias = type_aliases_.find(type.name); alias != type_aliases_.end()) {
      return alias->second;
    }
  } else {
    FailExpecting("a type");
  }
  return document_.Add(std::move(type));
}

Types TextParser::ParseTypes() {
  Types types;
  do {
    types.push_back(ParseType());
  } while (Accept(","));
  return types;
}

Types TextParser::ParseResultTypes() {
  if (!Accept("(")) return {ParseType()};
  Types types;
  List(")", [&] { types.push_back(ParseType()); });
  return types;
}

std::string TextParser::ParseSymbol() {
  const size_t start = position();
  Expect("@");
  if (Peek() == '"') return String();
  Rewind(start);
  const std::string_view name = SigilName('@');
  return std::string(name.substr(ok() ? 1 : 0));
}

const Attribute* TextParser::ParseBareNumber() {
  const size_t start = position();
  const std::string_view number = Number();
  if (const std::optional<uint64_t> bits = IntegerBits(number, 64)) {
    return document_.AddInteger(static_cast<int64_t>(*bits));
  }
  Attribute real = {.kind = Kind::kFloat};
  if (number.find('.') == std::string_view::npos ||
      !absl::SimpleAtod({number.data(), number.size()}, &real.real)) {
    FailAt(start, "this number is malformed or too large");
  }
  return document_.Add(std::move(real));
}

void TextParser::ParseOptionalDictionary(Dictionary& entries) {
  if (!Accept("{")) return;
  List("}", [&] {
    std::string name = Peek() == '"' ? String() : std::string(Word());
    entries.push_back(
        {std::move(name), Accept("=") ? ParseAttribute() : document_.Add(Attribute{Kind::kUnit})});
  });
}

const Attribute* TextParser::ParseAttribute() {
  const char first = Peek();
  if (first == '#') return ParseHashAttribute();
  if (AtWord()) return ParseWordAttribute();
  if (first == '@') {
    std::string symbol = ParseSymbol();
    while (Accept("::")) symbol += "::" + ParseSymbol();
    return document_.AddString(symbol);
  }
  if (Accept("[")) {
    std::vector<const Attribute*> items;
    List("]", [&] { items.push_back(ParseAttribute()); });
    return document_.AddArray(std::move(items));
  }
  if (first == '{') {
    Attribute dictionary = {.kind = Kind::kDictionary};
    ParseOptionalDictionary(dictionary.entries);
    return document_.Add(std::move(dictionary));
  }
  if (first == '(' || first == '!') {
    return document_.Add(Attribute{.kind = Kind::kType, .type = ParseType()});
  }
  if (first != '"' && first != '-' && !absl::ascii_isdigit(first)) FailExpecting("an attribute");
  const Attribute* value = first == '"' ? document_.AddString(String()) : ParseBareNumber();
  const std::optional<DType> dtype = Accept(":") ? DTypeNamed(ParseType()->name) : std::nullopt;
  if (value->kind != Kind::kInteger || !dtype || !IsFloat(*dtype)) return value;
  Tensor pattern(*dtype, {});
  std::memcpy(pattern.mutable_data(), &value->integer, pattern.byte_size());
  return document_.Add(Attribute{.kind = Kind::kFloat, .real = pattern.GetDouble(0)});
}

const Attribute* TextParser::ParseWordAttribute() {
  if (AcceptWord("true")) return document_.AddInteger(1);
  if (AcceptWord("false")) return document_.AddInteger(0);
  if (AcceptWord("unit")) return document_.Add(Attribute{Kind::kUnit});
  if (AcceptWord("dense")) return ParseDense();
  if (AcceptWord("dense_resource")) return ParseDenseResource();
  if (const Attribute* location = ParseOptionalLocation()) return location;
  if (AcceptWord("array")) {
    std::vector<const Attribute*> items;
    Expect("<");
    ParseType();
    Accept(":");
    List(">", [&] { items.push_back(ParseAttribute()); });
    return document_.AddArray(std::move(items));
  }
  // Other built-in attributes, such as sparse<...>, read like types that have a type.
  const Type* type = ParseType();
  if (!Accept(":")) return document_.Add(Attribute{.kind = Kind::kType, .type = type});
  return document_.Add(Attribute{.text = type->name, .type = ParseType()});
}

const Attribute* TextParser::ParseHashAttribute() {
  const size_t start = position();
  const std::string_view name = SigilName('#');
  if (Accept("<")) {
    const Level level(*this);
    if (const Attribute* attribute = dialect_.ParseAttribute(*this, name)) return attribute;
    SkipToClose();
  } else if (const auto alias = attribute_aliases_.find(name); alias != attribute_aliases_.end()) {
    return alias->second;
  } else if (name.find('.') == std::string_view::npos && !location_aliases_.contains(name)) {
    FailAt(start, std::string(name) + " is not defined");
  }
  return document_.Add(Attribute{.text = std::string(name)});
}

// The type comes after the elements, so they are skipped at first.
const Attribute* TextParser::ParseDense() {
  Expect("<");
  const size_t start = position();
  SkipToClose();
  Expect(":");
  const size_t type_start = position();
  Attribute dense = {.kind = Kind::kDense, .type = ParseType()};
  if (dense.type->kind != Type::Kind::kTensor) FailAt(type_start, "expected a tensor type");
  const size_t end = position();
  if (const std::optional<DType> dtype = DTypeNamed(dense.type->name); dtype && ok()) {
    Rewind(start);
    dense.elements = ReadElements(*this, *dtype, dense.type->shape, type_start - start);
    Rewind(end);
  } else if (dense.type->name.ends_with(".string") && ok()) {
    Rewind(start);
    dense.elements = ReadStringElements(*this, dense.type->shape);
    Rewind(end);
  }
  return document_.Add(std::move(dense));
}

const Attribute* TextParser::ParseDenseResource() {
  Expect("<");
  std::string name = Peek() == '"' ? String() : std::string(Word());
  Expect(">");
  Expect(":");
  Attribute* dense = document_.Add(Attribute{.kind = Kind::kDense, .type = ParseType()});
  resource_users_.emplace(std::move(name), dense);
  return dense;
}

// One entry of the metadata that ends a file: a group of entries, or a blob.
void TextParser::ParseResource() {
  constexpr size_t kAlignmentSize = 4;  // Each blob starts with its alignment.
  const std::string name = Peek() == '"' ? String() : std::string(Word());
  Expect(":");
  if (Accept("{")) return List("}", [&] { ParseResource(); });
  const size_t start = position();
  const std::string_view blob = AtWord() ? Word() : RawString();
  const auto [first, last] = resource_users_.equal_range(name);
  const std::string bytes = first == last ? "" : DecodeHex(blob).value_or("");
  const Attribute* previous = nullptr;
  for (auto user = first; user != last && ok(); ++user) {
    Attribute& dense = *user->second;
    const std::optional<DType> dtype = DTypeNamed(dense.type->name);
    if (!dtype) continue;
    if (previous != nullptr && ToString(*previous->type) == ToString(*dense.type)) {
      dense.elements = previous->elements;
    } else if (bytes.size() >= kAlignmentSize) {
      dense.elements =
          DecodeElements(*dtype, dense.type->shape, std::string_view(bytes).substr(kAlignmentSize));
    }
    if (!dense.elements) FailAt(start, "this resource does not match " + ToString(*dense.type));
    previous = &dense;
  }
}

const Attribute* TextParser::ParseOptionalLocation() {
  if (!AcceptWord("loc")) return nullptr;
  Expect("(");
  const Attribute* location = ParseLocation();
  SkipToClose();
  return location;
}

// Reads as far as the innermost name or line, and leaves brackets balanced.
const Attribute* TextParser::ParseLocation() {
  const Level level(*this);
  Attribute location = {.kind = Kind::kLocation};
  if (Peek() == '#') {
    Attribute*& alias = location_aliases_[SigilName('#')];
    if (alias == nullptr) alias = document_.Add(location);
    return alias;
  }
  bool wraps = false;
  if (Peek() == '"') {
    location.text = String();
    if (Accept(":")) location.integer = std::max<int64_t>(Integer(), 1);
    wraps = Accept("(");
  } else if (AcceptWord("callsite") || AcceptWord("fused")) {
    if (Accept("<")) SkipToClose();
    wraps = Accept("(") || Accept("[");
  }
  if (wraps) {
    location.items = {ParseLocation()};
    SkipToClose();
  }
  return document_.Add(std::move(location));
}

}  // namespace graft::mlir
