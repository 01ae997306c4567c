/* The memory and the error of one piece of work, and its files. Functions that
 * take a job return false or NULL on failure, and leave the cause in it. */
#ifndef GRAFT_PROGRAM_JOB_H_
#define GRAFT_PROGRAM_JOB_H_

#include <stdbool.h>
#include <stdio.h>

#include "graft/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Start from all zeros. */
typedef struct graft_job {
  graft_message error;
  struct graft_allocation* allocations;
} graft_job;

typedef struct graft_bytes {
  uint8_t* data;
  size_t size;
} graft_bytes;

/* Frees all that the job allocated. */
void graft_job_finish(graft_job* job);

/* These two return false. The second puts "`where`: " in front of the cause. */
__attribute__((format(printf, 2, 3))) bool graft_fail(graft_job* job, const char* format, ...);
bool graft_fail_within(graft_job* job, const char* where);

/* Zeroed, 64-byte aligned, and followed by a zero byte. */
void* graft_allocate(graft_job* job, size_t count, size_t item_size);

/* A byte array that grows. Start from all zeros. */
typedef struct graft_buffer {
  graft_bytes bytes;
  size_t capacity;
} graft_buffer;

/* Adds `size` zero bytes and returns them. Earlier contents may move. */
void* graft_buffer_extend(graft_job* job, graft_buffer* buffer, size_t size);

/* Fails if `file` is the text that Git LFS leaves in place of data. */
bool graft_check_not_lfs_pointer(graft_job* job, graft_bytes file);

/* "-" is standard input. The bytes are as from graft_allocate. */
bool graft_read_file(graft_job* job, const char* path, graft_bytes* bytes);

/* Replaces `path` with what `write` writes, or else leaves it as it was. */
bool graft_write_file(graft_job* job, const char* path, void (*write)(FILE* file, void* closure),
                      void* closure);

#ifdef __cplusplus
}
#endif

#endif /* GRAFT_PROGRAM_JOB_H_ */
