// The types of a dataset's elements, whose sizes may differ from one to the next.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/builder.h"

namespace graft {

struct ElementTypes {
  std::vector<TensorType> types;
  // The symbols in `types` that stand for sizes that depend on the element, such as
  // that of a last, partial batch, each with its largest value if it has one.
  // They have a value in no block: each element that is read binds symbols of its own.
  std::map<std::string, std::optional<Dim>> varying;

  bool Varies(const Dim& size) const;
  // A bound on `size` that is free of the varying symbols.
  std::optional<Dim> Largest(const Dim& size) const;
};

// An element can leave a loop or a branch only in stored form: each tensor padded
// to its largest shape, and then an i64 scalar for each distinct size that varies.
// These fail if such a size has no bound.
Values StoreElement(Builder& builder, const ElementTypes& types, const Values& element);
Values StoredZeros(Builder& builder, const ElementTypes& types);
// Binds the sizes that vary, for the rest of the open block.
Values LoadElement(Builder& builder, const ElementTypes& types, const Values& stored);
// The length of the stored form.
size_t StoredCount(const ElementTypes& types);

// An element, or none.
class OptionalElement {
 public:
  static OptionalElement Of(Builder& builder, const Values& element);
  static OptionalElement None(Builder& builder, ElementTypes types);
  // `values` is a bool scalar followed by a stored element.
  OptionalElement(ElementTypes types, Values values);

  const ElementTypes& element_types() const { return types_; }
  Value has_value() const { return values_.front(); }
  // Fails the call if there is no element.
  Values Get(const std::string& message = "the optional has no value") const;

  // For carrying it through a loop, a branch or variables.
  const Values& values() const { return values_; }
  OptionalElement WithValues(Values values) const { return {types_, std::move(values)}; }

 private:
  ElementTypes types_;
  Values values_;
};

}  // namespace graft
