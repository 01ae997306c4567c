/* The part of the C library that the runtime uses, so that Clang can build it for AArch64 Linux
 * and wasm32 with no sysroot. The build makes each standard header include this one.
 * tests/targets compares it with glibc's own headers. */
#ifndef GRAFT_CROSS_LIBC_H_
#define GRAFT_CROSS_LIBC_H_

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

typedef struct _IO_FILE FILE;
extern FILE *stdin, *stdout, *stderr;
#define EOF (-1)

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define HUGE_VAL __builtin_huge_val()
#define isfinite __builtin_isfinite
#define isinf __builtin_isinf
#define isnan __builtin_isnan
#define signbit __builtin_signbit

#if defined(__aarch64__)
#include "runtime/cross/linux_types.h"
#endif

#define GRAFT_FUNCTION(type, name, parameters) type name parameters;
#include "runtime/cross/libc_functions.h"
#include "runtime/cross/libm_functions.h"
#undef GRAFT_FUNCTION

#if defined(__aarch64__)
/* glibc has these as functions only from 2.33 on. The kernel's struct is the same. */
static inline int stat(const char* path, struct stat* status) {
  return (int)syscall(SYS_newfstatat, AT_FDCWD, path, status, 0);
}
static inline int lstat(const char* path, struct stat* status) {
  return (int)syscall(SYS_newfstatat, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
static inline int fstat(int file, struct stat* status) {
  return (int)syscall(SYS_fstat, file, status);
}
#else
/* WebAssembly has no pages to give advice about. */
#define madvise(start, size, advice) ((void)0)
#endif

#endif /* GRAFT_CROSS_LIBC_H_ */
