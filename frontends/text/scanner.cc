#include "frontends/text/scanner.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "compiler/ir/limits.h"
#include "compiler/ir/type_inference.h"
#include "compiler/support/status_macros.h"

namespace graft::text {
namespace {

// Leaves room for the brackets inside a region or tree that is at its own limit.
constexpr int kMaxBrackets = 2 * kMaxNesting;
// How much of a long line a message shows on each side of the caret.
constexpr size_t kExcerptRadius = 70;

bool IsDigit(char c) { return absl::ascii_isdigit(c); }
bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }
bool IsContinuationByte(char c) { return (c & 0xc0) == 0x80; }

bool IsUtf8(std::string_view text) {
  static constexpr std::array<uint32_t, 5> kSmallestOfSize = {0, 0, 0x80, 0x800, 0x10000};
  for (size_t i = 0; i < text.size();) {
    const auto lead = static_cast<uint8_t>(text[i++]);
    const int size = std::countl_one(lead);
    if (size == 0) continue;
    if (size == 1 || size > 4) return false;
    uint32_t code = lead & (0x7f >> size);
    for (int k = 1; k < size; ++k) {
      if (i == text.size() || !IsContinuationByte(text[i])) return false;
      code = code << 6 | (text[i++] & 0x3f);
    }
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    if (code < kSmallestOfSize[size] || code > 0x10ffff || is_surrogate) return false;
  }
  return true;
}

// The line around `column`, and under it a caret.
std::string Excerpt(std::string_view line, size_t column) {
  size_t first = column - std::min(column, kExcerptRadius);
  while (first < column && IsContinuationByte(line[first])) ++first;
  size_t end = std::min(line.size(), column + kExcerptRadius);
  while (end > column && end < line.size() && IsContinuationByte(line[end])) --end;
  std::string shown(line.substr(first, end - first));
  std::ranges::replace_if(shown, [](char c) { return absl::ascii_iscntrl(c); }, ' ');
  const std::string_view before = line.substr(first, column - first);
  const size_t indent = before.size() - std::ranges::count_if(before, IsContinuationByte);
  return absl::StrCat("  ", shown, "\n  ", std::string(indent, ' '), "^");
}

}  // namespace

std::string Quoted(std::string_view text) {
  const absl::string_view bytes(text.data(), text.size());
  return absl::StrCat("\"", IsUtf8(text) ? absl::Utf8SafeCEscape(bytes) : absl::CEscape(bytes),
                      "\"");
}

bool IsReserved(std::string_view word) {
  static constexpr std::array<std::string_view, 11> kWords = {
      "donate",  "false",  "inf",    "named", "nan",  "none",
      "ordered", "origin", "return", "true",  "yield"};
  return std::ranges::binary_search(kWords, word);
}

std::string Spelled(std::string_view name) {
  const bool is_bare = !name.empty() && !IsDigit(name[0]) &&
                       std::ranges::all_of(name, IsWordCharacter) && !IsReserved(name);
  return is_bare ? std::string(name) : Quoted(name);
}

Scanner::Scanner(std::string_view text, std::string file_name)
    : text_(text), file_name_(std::move(file_name)) {
  if (text_.starts_with("\xef\xbb\xbf")) text_.remove_prefix(3);
  if (text_.starts_with("\xff\xfe") || text_.starts_with("\xfe\xff")) {
    status_ = Invalid(file_name_, ":1:1: the file is in UTF-16; save it as UTF-8");
    position_ = text_.size();
  }
}

void Scanner::FailAt(size_t position, const std::string& message) {
  if (!ok()) return;
  int line = 1;
  size_t start = 0;
  for (size_t i = 0; i < position; ++i) {
    if (text_[i] == '\n' || (text_[i] == '\r' && text_.substr(i + 1, 1) != "\n")) {
      ++line;
      start = i + 1;
    }
  }
  const std::string_view before = text_.substr(start, position - start);
  const size_t column = 1 + before.size() - std::ranges::count_if(before, IsContinuationByte);
  const size_t end = std::min(text_.find_first_of("\r\n", position), text_.size());
  status_ = Invalid(file_name_, ":", line, ":", column, ": ", message, "\n",
                    Excerpt(text_.substr(start, end - start), before.size()));
  position_ = text_.size();
}

void Scanner::FailExpected(const std::string& what) {
  FailAt(Position(), "expected " + what + (AtEnd() ? ", but the file ends" : ""));
}

size_t Scanner::Position() {
  while (position_ < text_.size()) {
    if (text_[position_] == '#') {
      position_ = std::min(text_.find_first_of("\r\n", position_), text_.size());
    } else if (absl::ascii_isspace(text_[position_])) {
      ++position_;
    } else {
      break;
    }
  }
  return position_;
}

void Scanner::Rewind(size_t position) {
  if (ok()) position_ = position;
}

char Scanner::Peek() { return AtEnd() ? '\0' : text_[position_]; }

bool Scanner::Accept(char punctuation) {
  if (Peek() != punctuation) return false;
  ++position_;
  return true;
}

void Scanner::Expect(char punctuation) {
  if (!Accept(punctuation)) FailExpected({'\'', punctuation, '\''});
}

std::string_view Scanner::TakeWhile(bool (*belongs)(char)) {
  const size_t start = Position();
  while (position_ < text_.size() && belongs(text_[position_])) ++position_;
  return text_.substr(start, position_ - start);
}

std::string_view Scanner::PeekWord() {
  if (IsDigit(Peek())) return {};
  const std::string_view word = TakeWhile(IsWordCharacter);
  position_ -= word.size();
  return word;
}

bool Scanner::AcceptWord(std::string_view word) {
  if (PeekWord() != word) return false;
  position_ += word.size();
  return true;
}

std::string Scanner::Name() {
  const size_t start = Position();
  if (Peek() != '"') {
    if (PeekWord().empty()) FailExpected("a name");
    return std::string(TakeWhile(IsWordCharacter));
  }
  const std::string_view raw = RawString();
  std::string name;
  std::string error;
  if (!absl::CUnescape({raw.data(), raw.size()}, &name, &error)) {
    FailAt(start, "the string has an escape that is not one of C's");
  }
  return name;
}

char Scanner::AfterName() {
  const size_t start = Position();
  if (Peek() != '"' && PeekWord().empty()) return '\0';
  Name();
  const char next = AtEnd() ? ' ' : Peek();
  Rewind(start);
  return next;
}

std::string Scanner::Key() { return IsDigit(Peek()) ? std::string(TakeWhile(IsDigit)) : Name(); }

std::string_view Scanner::RawString() {
  const size_t start = Position();
  if (!Accept('"')) FailExpected("a string");
  for (size_t end = position_; end < text_.size() && text_[end] != '\n'; ++end) {
    if (text_[end] == '"') {
      position_ = end + 1;
      return text_.substr(start + 1, end - start - 1);
    }
    if (text_[end] == '\\') ++end;
  }
  FailAt(start, "the string is not closed");
  return {};
}

std::string_view Scanner::NumberText() {
  return TakeWhile([](char c) { return IsWordCharacter(c) || c == '.' || c == '-' || c == '+'; });
}

void Scanner::List(char close, const std::function<void()>& item) {
  Nested([&] {
    while (ok() && !Accept(close)) {
      item();
      if (Peek() != close && !Accept(',')) FailExpected(std::string("',' or '") + close + "'");
    }
  });
}

void Scanner::Nested(const std::function<void()>& inner) {
  if (depth_ >= kMaxBrackets) {
    return FailAt(Position(),
                  absl::StrCat("brackets nest deeper than the limit of ", kMaxBrackets));
  }
  ++depth_;
  inner();
  --depth_;
}

Dim Scanner::ParseDim() {
  const size_t start = Position();
  Dim sum = ParseProduct();
  while (sum.complexity() <= kMaxDimComplexity) {
    if (Accept('+')) {
      sum += ParseProduct();
    } else if (Accept('-')) {
      sum += -ParseProduct();
    } else {
      return sum;
    }
  }
  FailAt(start, "the dimension is too intricate");
  return 0;
}

Dim Scanner::ParseProduct() {
  const size_t start = Position();
  Dim product = ParseFactor();
  while (Accept('*')) {
    const Dim factor = ParseFactor();
    if (product.complexity() > kMaxDimComplexity ||
        static_cast<int64_t>(product.terms().size() * factor.terms().size()) > kMaxDimComplexity) {
      FailAt(start, "the dimension is too intricate");
      return 0;
    }
    product *= factor;
  }
  return product;
}

Dim Scanner::ParseFactor() {
  const bool negative = Accept('-');
  const size_t start = Position();
  Dim factor;
  if (IsDigit(Peek())) {
    const std::string digits = (negative ? "-" : "") + std::string(TakeWhile(IsDigit));
    int64_t value = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc()) {
      FailAt(start, "the number does not fit in 64 bits");
    }
    return value;
  }
  if (Accept('(')) {
    Nested([&] { factor = ParseDim(); });
    Expect(')');
  } else if (Peek() != '"' && PeekWord().empty()) {
    FailExpected("a number or a symbol");
  } else if (std::string name = Name(); Accept('(')) {
    factor = ParseDimFunction(name, start);
  } else if (symbols_ != nullptr && !symbols_->contains(name)) {
    FailAt(start, "the symbol " + Spelled(name) + " has no value here");
  } else {
    factor = Dim::Symbol(std::move(name));
  }
  return negative ? -factor : factor;
}

Dim Scanner::ParseDimFunction(const std::string& name, size_t position) {
  Shape operands;
  List(')', [&] { operands.push_back(ParseDim()); });
  if (operands.size() == 2) {
    if (name == "floordiv") return FloorDiv(operands[0], operands[1]);
    if (name == "min") return Min(operands[0], operands[1]);
    if (name == "max") return Max(operands[0], operands[1]);
  }
  FailAt(position, "a dimension may call floordiv, min or max, on two operands");
  return 0;
}

Shape Scanner::ParseShape() {
  Shape shape;
  Expect('[');
  List(']', [&] { shape.push_back(ParseDim()); });
  return shape;
}

DType Scanner::ParseElementType() {
  const std::string_view word = PeekWord();
  const std::optional<DType> dtype = ParseDType(word);
  if (!dtype) FailExpected("an element type, such as f32");
  AcceptWord(word);
  return dtype.value_or(DType::kF32);
}

TensorType Scanner::ParseType() {
  const size_t start = Position();
  TensorType type{ParseElementType(), ParseShape()};
  if (const absl::Status status = CheckType(type); !status.ok()) {
    FailAt(start, std::string(status.message()));
  }
  return ok() ? type : TensorType();
}

}  // namespace graft::text
