// Eigenvalues and singular values of real matrices, which are the last two axes.
#pragma once

#include "compiler/ir/graph.h"

namespace graft {

struct Eigensystem {
  Value values;   // Ascending.
  Value vectors;  // In the columns.
};
// Reads the lower triangle of a symmetric matrix.
Eigensystem SymmetricEigensystem(Value a);

// a = u diag(values) v'.
struct SingularSystem {
  Value values;  // Descending.
  Value u;
  Value v;
};
// With `full`, u and v are square. Unless `a` is provably wide, it must not be wide at run time.
SingularSystem SingularValueDecomposition(Value a, bool full);

}  // namespace graft
