/* Trees of tensors as JSON. */
#ifndef GRAFT_PROGRAM_JSON_H_
#define GRAFT_PROGRAM_JSON_H_

#include "runtime/program/job.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Reads and checks a function's argument leaves. A zero byte must follow `text`. */
bool graft_read_json_arguments(graft_job* job, graft_bytes text, const graft_function* function,
                               graft_tensor* leaves);

/* Writes one line. */
void graft_write_json(FILE* file, const graft_tree* tree, const graft_tensor* leaves);

#ifdef __cplusplus
}
#endif

#endif /* GRAFT_PROGRAM_JSON_H_ */
