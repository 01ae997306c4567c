/* The DEFLATE format of RFC 1951. */
#ifndef GRAFT_PROGRAM_INFLATE_H_
#define GRAFT_PROGRAM_INFLATE_H_

#include "runtime/program/job.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Succeeds if `input` is well formed and fills `output` exactly. */
bool graft_inflate(graft_bytes input, graft_bytes output);

#ifdef __cplusplus
}
#endif

#endif /* GRAFT_PROGRAM_INFLATE_H_ */
