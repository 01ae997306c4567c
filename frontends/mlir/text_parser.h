// Reads MLIR text: the generic syntax, modules and functions, and what a dialect adds.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "frontends/mlir/document.h"
#include "frontends/mlir/scanner.h"

namespace graft::mlir {

class TextParser;
using Types = std::vector<const Type*>;

// The syntax that dialects define for themselves.
class TextDialect {
 public:
  virtual ~TextDialect() = default;

  // Reads what follows an op's bare name, up to its location. Returns the result types.
  virtual Types ParseOperation(TextParser& parser, Operation& op) const = 0;
  // Reads what follows `#name<`, and the closing bracket. Returns null, having read
  // nothing, for an attribute that can be skipped.
  virtual const Attribute* ParseAttribute(TextParser& parser, std::string_view name) const = 0;
};

absl::StatusOr<Document> ParseText(std::string_view text, const std::string& file_name,
                                   const TextDialect& dialect);

// The pieces of syntax from which dialects build theirs. None returns null, even after an error.
class TextParser : public Scanner {
 public:
  TextParser(std::string_view text, std::string file_name, const TextDialect& dialect);
  absl::StatusOr<Document> ParseFile();
  Document& document() { return document_; }

  const Type* ParseType();
  // One or more, between commas.
  Types ParseTypes();
  // What follows an arrow: one type, or any number in parentheses.
  Types ParseResultTypes();

  const Attribute* ParseAttribute();
  // A number that is not followed by a type.
  const Attribute* ParseBareNumber();
  // Adds the entries of a dictionary, if one comes next.
  void ParseOptionalDictionary(Dictionary& entries);
  std::string ParseSymbol();
  // Null if no location comes next.
  const Attribute* ParseOptionalLocation();

  ValueId ParseOperand();
  // Operands between commas, and then `close`.
  void ParseOperands(std::string_view close, Operation& op);

  // A region's argument, where an op's syntax names it ahead of the region.
  struct ArgumentDeclaration {
    size_t position;
    std::string_view name;
    const Type* type = nullptr;
    Dictionary attributes;
    const Attribute* location = nullptr;
  };
  // As in `%x: tensor<f32> {attributes} loc("x")`.
  ArgumentDeclaration ParseArgumentDeclaration();
  Region ParseRegion(const std::vector<ArgumentDeclaration>& arguments = {});
  // What follows the name of an op that ends a region.
  void ParseReturn(Operation& op);

 private:
  // The values that one name stands for, as in `%x:2`.
  struct ValueRange {
    ValueId first;
    int64_t count;
  };

  void ParseAlias();
  const Operation* ParseOperation();
  Types ParseGenericOperation(Operation& op);
  Types ParseCustomOperation(Operation& op);
  void ParseModule(Operation& op);
  void ParseFunction(Operation& op);
  Types ParseCall(Operation& op);
  Types ParseSignature(const Operation& op);
  void Define(size_t position, std::string_view name, ValueRange values);

  Type ParseTensorType();
  std::string ParseTypeName();
  const Attribute* ParseWordAttribute();
  const Attribute* ParseHashAttribute();
  const Attribute* ParseDense();
  const Attribute* ParseDenseResource();
  void ParseResource();
  const Attribute* ParseLocation();

  const TextDialect& dialect_;
  Document document_;
  absl::flat_hash_map<std::string_view, ValueRange> values_;
  std::vector<std::string_view> defined_;  // The keys of values_, oldest first.
  // An alias of a location may be used before its definition fills it in.
  absl::flat_hash_map<std::string_view, Attribute*> location_aliases_;
  std::map<std::string_view, const Attribute*> attribute_aliases_;
  std::map<std::string_view, const Type*> type_aliases_;
  // The attributes whose elements come at the end of the file, by resource name.
  std::multimap<std::string, Attribute*> resource_users_;
};

}  // namespace graft::mlir
