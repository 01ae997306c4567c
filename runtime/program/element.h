/* Single elements of every dtype. */
#ifndef GRAFT_PROGRAM_ELEMENT_H_
#define GRAFT_PROGRAM_ELEMENT_H_

#include <stdbool.h>

#include "graft/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NumPy's letter for the class of a dtype: b, i, u, f, c or S. */
char graft_dtype_class(graft_dtype dtype);
/* Whether NumPy lacks the type, so that .npy files hold it as raw items. */
bool graft_dtype_is_raw(graft_dtype dtype);
int graft_dtype_bits(graft_dtype dtype);
/* f32 for c64, f64 for c128, and any other type itself. */
graft_dtype graft_dtype_part(graft_dtype dtype);

/* Any signed or unsigned 64-bit value. */
typedef struct graft_integer {
  bool negative;
  uint64_t magnitude;
} graft_integer;

/* Elements need not be aligned. A store returns false if the type cannot hold the value. */
graft_integer graft_load_integer(graft_dtype dtype, const void* element);
bool graft_store_integer(graft_dtype dtype, graft_integer value, void* element);
double graft_load_float(graft_dtype dtype, const void* element);
bool graft_store_float(graft_dtype dtype, double value, void* element);

#ifdef __cplusplus
}
#endif

#endif /* GRAFT_PROGRAM_ELEMENT_H_ */
