#include "frontends/mlir/scanner.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "absl/strings/ascii.h"
#include "compiler/ir/limits.h"
#include "compiler/support/status_macros.h"

namespace graft::mlir {
namespace {

bool IsWordPart(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '$' || c == '.'; }

// The part of a line around `column`, with a caret under it. Lines can be megabytes long.
std::string Excerpt(std::string_view line, size_t column) {
  constexpr size_t kContext = 70;
  const size_t first = column - std::min(column, kContext);
  std::string shown(line.substr(first, column - first + kContext));
  for (char& c : shown) {
    if (!absl::ascii_isprint(c)) c = absl::ascii_isspace(c) ? ' ' : '?';
  }
  return shown + "\n" + std::string(column - first, ' ') + "^";
}

}  // namespace

int HexDigit(char c) {
  if (absl::ascii_isdigit(c)) return c - '0';
  return absl::ascii_isxdigit(c) ? absl::ascii_tolower(c) - 'a' + 10 : -1;
}

Scanner::Scanner(std::string_view text, std::string file_name)
    : text_(text), file_name_(std::move(file_name)) {
  Accept("\xEF\xBB\xBF");  // A byte order mark.
}

void Scanner::SkipSpace() {
  while (true) {
    while (absl::ascii_isspace(At(position_))) ++position_;
    if (At(position_) != '/' || At(position_ + 1) != '/') return;
    position_ = std::min(text_.find('\n', position_), text_.size());
  }
}

size_t Scanner::position() {
  SkipSpace();
  return position_;
}

char Scanner::Peek() { return At(position()); }

bool Scanner::AtEnd() { return position() == text_.size(); }

int Scanner::Line() {
  for (const size_t end = position(); counted_ < end; ++counted_) line_ += text_[counted_] == '\n';
  return line_;
}

std::string_view Scanner::TakeUntil(size_t end) {
  const size_t start = std::exchange(position_, end);
  return text_.substr(start, end - start);
}

bool Scanner::Accept(std::string_view punctuation) {
  if (!text_.substr(position()).starts_with(punctuation)) return false;
  position_ += punctuation.size();
  return true;
}

void Scanner::Expect(std::string_view punctuation) {
  if (!Accept(punctuation)) FailExpecting("'" + std::string(punctuation) + "'");
}

bool Scanner::AtWord() { return absl::ascii_isalpha(Peek()) || Peek() == '_'; }

std::string_view Scanner::PeekWord() {
  if (!AtWord()) return {};
  size_t end = position_;
  while (IsWordPart(At(end))) ++end;
  return text_.substr(position_, end - position_);
}

bool Scanner::AcceptWord(std::string_view word) { return PeekWord() == word && Accept(word); }

void Scanner::ExpectWord(std::string_view word) {
  if (!AcceptWord(word)) FailExpecting("'" + std::string(word) + "'");
}

std::string_view Scanner::Word() {
  const std::string_view word = PeekWord();
  if (word.empty()) FailExpecting("a name");
  position_ += word.size();
  return word;
}

std::string_view Scanner::SigilName(char sigil) {
  size_t end = position() + 1;
  while (IsWordPart(At(end)) || (At(end) == '-' && At(end + 1) != '>')) ++end;
  if (Peek() == sigil && end > position_ + 1) return TakeUntil(end);
  FailExpecting(std::string("a name that starts with ") + sigil);
  return {};
}

std::string_view Scanner::RawString() {
  const size_t start = position();
  if (!Accept("\"")) {
    FailExpecting("a string");
    return {};
  }
  for (size_t end = position_; end < text_.size() && text_[end] != '\n'; ++end) {
    if (text_[end] == '\\') {
      ++end;
    } else if (text_[end] == '"') {
      const std::string_view contents = TakeUntil(end);
      ++position_;
      return contents;
    }
  }
  FailAt(start, "this string does not end");
  return {};
}

std::string Scanner::String() {
  const size_t start = position() + 1;
  const std::string_view raw = RawString();
  std::string text;
  for (size_t i = 0; i < raw.size(); ++i) {
    if (raw[i] != '\\') {
      text += raw[i];
      continue;
    }
    const char escape = raw[++i];
    if (escape == 'n' || escape == 't') {
      text += escape == 'n' ? '\n' : '\t';
    } else if (escape == '"' || escape == '\\') {
      text += escape;
    } else if (HexDigit(escape) >= 0 && HexDigit(At(start + i + 1)) >= 0) {
      text += static_cast<char>(HexDigit(escape) * 16 + HexDigit(raw[++i]));
    } else {
      FailAt(start + i - 1, "unknown escape in a string");
    }
  }
  return text;
}

std::string_view Scanner::Number() {
  size_t end = position() + (Peek() == '-' ? 1 : 0);
  if (!absl::ascii_isdigit(At(end))) {
    FailExpecting("a number");
    return {};
  }
  const bool is_hex = At(end + 1) == 'x';
  const auto is_exponent_sign = [&](size_t at) {
    return !is_hex && (At(at) == '+' || At(at) == '-') && absl::ascii_tolower(At(at - 1)) == 'e';
  };
  while (absl::ascii_isalnum(At(end)) || At(end) == '.' || is_exponent_sign(end)) ++end;
  return TakeUntil(end);
}

int64_t Scanner::Integer() {
  int64_t value = 0;
  const char* first = text_.data() + position();
  const auto [end, error] = std::from_chars(first, text_.data() + text_.size(), value);
  if (error != std::errc()) {
    FailExpecting("an integer of at most 64 bits");
    return 0;
  }
  position_ += end - first;
  return value;
}

void Scanner::List(std::string_view close, const std::function<void()>& item) {
  const Level level(*this);
  if (!ok() || Accept(close)) return;
  do {
    item();
  } while (Accept(","));
  if (!Accept(close)) FailExpecting("',' or '" + std::string(close) + "'");
}

void Scanner::SkipToClose() {
  const size_t start = position_ - std::min<size_t>(position_, 1);
  for (int64_t open = 1; open > 0;) {
    const char c = Peek();
    if (AtEnd()) return FailAt(start, "this bracket is not closed");
    if (c == '"') {
      RawString();
    } else if (!Accept("->")) {
      if (c == '(' || c == '[' || c == '{' || c == '<') ++open;
      if (c == ')' || c == ']' || c == '}' || c == '>') --open;
      ++position_;
    }
  }
}

void Scanner::Rewind(size_t position) {
  if (ok()) position_ = position;
}

Scanner::Level::Level(Scanner& scanner) : scanner_(scanner) {
  if (++scanner.depth_ > kMaxNesting) {
    scanner.Fail(absl::StrCat("nesting is deeper than the limit of ", kMaxNesting));
  }
}

void Scanner::FailExpecting(const std::string& what) {
  Fail("expected " + what + (AtEnd() ? ", but the file ends" : ""));
}

void Scanner::FailAt(size_t position, const std::string& message) {
  if (!ok()) return;
  const std::string_view before = text_.substr(0, position);
  const size_t line_start = before.find_last_of('\n') + 1;
  const std::string_view line = text_.substr(line_start, text_.find('\n', line_start) - line_start);
  const size_t column = position - line_start;
  status_ = Invalid(file_name_, ":", std::ranges::count(before, '\n') + 1, ":", column + 1, ": ",
                    message, "\n", Excerpt(line, column));
  position_ = text_.size();
}

}  // namespace graft::mlir
