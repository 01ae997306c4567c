// The ops of `.graft` text on datasets, iterators and optionals.
#pragma once

#include <string>
#include <vector>

#include "frontends/text/items.h"

namespace graft::text {

// The parts of these ops that a function's parser reads.
class NestedSyntax {
 public:
  virtual ~NestedSyntax() = default;

  // A bare integer has `integer_type`.
  virtual Item ParseItem(DType integer_type) = 0;
  // Of the region that comes next, without reading past it.
  virtual size_t CountParameters() = 0;
  // A region that takes and yields tensors.
  virtual Block ParseRegion(const std::vector<TensorType>& parameters) = 0;
};

bool IsDatasetOp(const std::string& name);

// Reads what follows the op's name, which is at `position`.
Items ParseDatasetOp(const std::string& name, size_t position, Scanner& scanner, Builder& builder,
                     NestedSyntax& nested);

}  // namespace graft::text
