// The attributes of a TensorFlow node, whichever format they were read from.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/tensor.h"

namespace graft::tensorflow {

struct Attribute;
using Attributes = std::map<std::string, Attribute, std::less<>>;
using AttributeList = std::vector<Attribute>;

struct TypeAttribute {
  // Empty for a type that no tensor of Graft's has, such as resource or variant.
  std::optional<DType> dtype;
  std::string name;  // Of such a type.
};

struct ShapeAttribute {
  // Empty if the rank is unknown. An unknown size is negative.
  std::optional<Extents> extents;
};

struct TensorAttribute {
  Extents extents;
  // The first elements, in any shape. The last one repeats, and none means zeros.
  Tensor values;
};

struct FunctionAttribute {
  std::string name;
  std::shared_ptr<const Attributes> attributes;  // May be null.
};

// Stands for the attribute of this name on the enclosing function's call.
struct PlaceholderAttribute {
  std::string name;
};

// Something that could not be read. It is an error only for an op that needs it.
struct UnreadableAttribute {
  std::string reason;
};

struct Attribute {
  std::variant<UnreadableAttribute, bool, int64_t, double, std::string, TypeAttribute,
               ShapeAttribute, TensorAttribute, FunctionAttribute, PlaceholderAttribute,
               AttributeList>
      value;

  template <typename T>
  const T* As() const {
    return std::get_if<T>(&value);
  }
};

}  // namespace graft::tensorflow
