// The tokens of MLIR text.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace graft::mlir {

// Errors are sticky: the first is kept, and from then on the text seems to have ended.
// Every method first skips white space and comments.
class Scanner {
 public:
  Scanner(std::string_view text, std::string file_name);

  // Zero at the end.
  char Peek();
  bool AtEnd();
  size_t position();
  // The line of the next token.
  int Line();

  bool Accept(std::string_view punctuation);
  void Expect(std::string_view punctuation);
  bool AtWord();
  std::string_view PeekWord();
  bool AcceptWord(std::string_view word);
  void ExpectWord(std::string_view word);
  std::string_view Word();
  // A name such as %0, #loc3 or !alias, with its sigil.
  std::string_view SigilName(char sigil);
  std::string String();
  // What is between the quotes, with no escapes replaced.
  std::string_view RawString();
  // An integer, a float or a hexadecimal bit pattern, with its sign.
  std::string_view Number();
  // In decimal, so that it stops at the x of a shape.
  int64_t Integer();

  // Reads `item`s between commas, and then `close`.
  void List(std::string_view close, const std::function<void()>& item);
  // Skips past the bracket that closes one which was just read.
  void SkipToClose();
  void Rewind(size_t position);

  // Counts one level of nesting for as long as it lives.
  class Level {
   public:
    explicit Level(Scanner& scanner);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --scanner_.depth_; }

   private:
    Scanner& scanner_;
  };

  // The error shows the file, line and column, and a caret under the place.
  void Fail(const std::string& message) { FailAt(position(), message); }
  void FailAt(size_t position, const std::string& message);
  void FailExpecting(const std::string& what);
  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

 private:
  void SkipSpace();
  char At(size_t position) const { return position < text_.size() ? text_[position] : '\0'; }
  std::string_view TakeUntil(size_t end);

  std::string_view text_;
  std::string file_name_;
  size_t position_ = 0;
  size_t counted_ = 0;  // line_ is the line at this position.
  int line_ = 1;
  int depth_ = 0;
  absl::Status status_;
};

// The value of a hexadecimal digit, or -1.
int HexDigit(char c);

}  // namespace graft::mlir
