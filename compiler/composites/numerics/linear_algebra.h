// Factorizations and solves. Matrices are the last two axes of a float or complex
// tensor, and the axes before them are a batch. Sizes may be symbolic.
#pragma once

#include "compiler/ir/graph.h"

namespace graft {

// Leaves a real tensor as it is.
Value Conjugate(Value x);

struct TriangularSolveOptions {
  bool left_side = true;  // Solves a x = b rather than x a = b.
  bool lower = true;      // The triangle of `a` that is read.
  bool unit_diagonal = false;
  bool transpose = false;  // These two apply to `a` before the solve.
  bool conjugate = false;
};
Value TriangularSolve(Value a, Value b, const TriangularSolveOptions& options);

struct CholeskyFactor {
  // Zero in the other triangle, and NaN where the factorization failed.
  Value factor;
  // For each matrix, as an i32: 0, or the order of the first leading minor that
  // is not positive definite.
  Value failure;
};
// Reads only the triangle that it returns.
CholeskyFactor Cholesky(Value a, bool lower);

struct LuFactors {
  // U on and above the diagonal, and L without its unit diagonal below.
  Value lu;
  // As i32 [batch..., min(m, n)]: step k swapped rows k and pivots[k], from 0.
  Value pivots;
};
// With partial pivoting, as LAPACK's getrf. A singular matrix leaves a zero on U's diagonal.
LuFactors Lu(Value a);

// The order in which `pivots` leave `rows` rows, as i32 [batch..., rows].
Value PivotsToPermutation(Value pivots, const Dim& rows);

// The diagonal of U, with the signs of the swaps: its product is the determinant.
Value DeterminantFactors(Value a);
Value Determinant(Value a);

// Solves a x = b with the factors of a square `a`. The batches are equal.
Value LuSolve(const LuFactors& factors, Value b);

struct QrFactors {
  Value q;  // [batch..., m, m]
  Value r;  // [batch..., m, n]
};
// Of real matrices, by Householder reflections with LAPACK's signs.
QrFactors Qr(Value a);

}  // namespace graft
