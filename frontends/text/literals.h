// The elements of constants, written so that they read back bit for bit.
#pragma once

#include <string>

#include "compiler/ir/tensor.h"
#include "frontends/text/scanner.h"

namespace graft::text {

std::string ElementText(const Tensor& tensor, int64_t index);
// Nested lists, or base64 if there are many numbers. `tensor` is not a scalar.
void AppendElements(const Tensor& tensor, std::string& out);

// Whether what comes next is a number or a bool.
bool AtNumber(Scanner& scanner);
// The type of the bare number that comes next, when nothing else gives it one.
DType NumberType(Scanner& scanner, DType integer_type);
// Whether what comes next is lists or base64, as opposed to one element.
bool AtElements(Scanner& scanner);
Tensor ParseScalar(Scanner& scanner, DType dtype);
Tensor ParseElements(Scanner& scanner, DType dtype, const Extents& extents);

}  // namespace graft::text
