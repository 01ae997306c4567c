/* Stands in for one of the target's shared libraries at link time, when only names matter. */

#define GRAFT_FUNCTION(type, name, parameters) \
  void name(void) {}

#if defined(GRAFT_STUB_libc)
#include "runtime/cross/libc_functions.h"
GRAFT_FUNCTION(int, __libc_start_main, ())
void *stdin, *stdout, *stderr;
#elif defined(GRAFT_STUB_libm)
#include "runtime/cross/libm_functions.h"
#endif
