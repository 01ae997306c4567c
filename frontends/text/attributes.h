// The names and defaults of each primitive's attributes, for both reading and writing.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/primitives.h"

namespace graft::text {

using AttributeValue =
    std::variant<Dim, Shape, DType, std::string, TensorType, std::vector<TensorType>>;

struct Attribute {
  std::string name;
  AttributeValue value;
  // What it is when the text leaves it out. This may depend on earlier attributes.
  std::optional<AttributeValue> fallback;
};

// Calls `visit` on each attribute in turn, which may change its value. Returns
// what is wrong with the changed values, or nothing.
std::optional<std::string> VisitAttributes(Primitive& primitive,
                                           const std::vector<TensorType>& operands,
                                           const std::function<void(Attribute&)>& visit);

// The primitive that has this name, with blank attributes.
std::optional<Primitive> FindPrimitive(const std::string& name);

// How many tensors the op's scalar region combines, or zero if it has no such region.
size_t CombinedCount(const Primitive& primitive, size_t operand_count);

// The operand whose element type a bare number at `index` takes, for ops that pair them.
std::optional<size_t> PairedOperand(const Primitive& primitive, size_t index, size_t operand_count);

}  // namespace graft::text
