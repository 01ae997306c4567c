/* A program's state: its memory, and its variables as an .npz keyed by their names. */
#ifndef GRAFT_PROGRAM_STATE_FILE_H_
#define GRAFT_PROGRAM_STATE_FILE_H_

#include "runtime/program/job.h"

/* Moves the context's state into context->state_needed bytes of the job's. */
bool graft_grow_state(graft_job* job, graft_context* context);

bool graft_load_state(graft_job* job, const graft_state* state, graft_context* context,
                      const char* path);
bool graft_save_state(graft_job* job, const graft_state* state, graft_context* context,
                      const char* path);

#endif /* GRAFT_PROGRAM_STATE_FILE_H_ */
