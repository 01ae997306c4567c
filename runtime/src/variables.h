/* How a compiled model keeps its variables in graft_context.state: an identity, each variable's
 * elements, and then the text of the strings among them. The state holds no pointers, so it may be
 * copied, moved or saved. Objects of earlier releases use these structs and functions. */
#ifndef GRAFT_SRC_VARIABLES_H_
#define GRAFT_SRC_VARIABLES_H_

#include "graft/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An element of a string variable. Its offset counts from the state's first byte. */
typedef struct graft_stored_string {
  uint64_t offset, size;
} graft_stored_string;

/* A part of the state, and the bytes among the weights that it starts as, repeated to fill it. */
typedef struct graft_state_part {
  uint64_t offset, size;
  uint64_t initial_offset, initial_size;
} graft_state_part;

typedef struct graft_state_layout {
  graft_state state;
  uint64_t id; /* A hash of the variables' names and types. Never zero. */
  /* One for each variable, and a last one for the text. */
  const graft_state_part* parts;
  /* NULL if the context lacks them. */
  const void* (*find_weights)(graft_context* context);
} graft_state_layout;

/* Where an assignment to string variables gets its elements. */
typedef struct graft_string_source graft_string_source;
struct graft_string_source {
  /* May leave `string` as it is, the element's old value. */
  void (*get)(const graft_string_source* self, int32_t leaf, size_t index, graft_string* string);
  /* Includes every string from `get` that may lie in the state. Their bytes survive. */
  const graft_string* kept;
  size_t kept_count;
};

#pragma GCC visibility push(hidden)

/* The members of graft_state, where `self` is a graft_state_layout. */
graft_status graft_variables_reset(const graft_state* self, graft_context* context);
graft_status graft_variables_read(const graft_state* self, graft_context* context, int32_t leaf,
                                  void* data);
graft_status graft_variables_write(const graft_state* self, graft_context* context, int32_t leaf,
                                   const void* data);

/* Checks the context's state, and gives one of zeros its initial values. The rest require this. */
graft_status graft_variables_open(const graft_state_layout* layout, graft_context* context);

graft_string graft_variables_string(const graft_state_layout* layout, const graft_context* context,
                                    int32_t leaf, size_t index);

/* Assigns every string variable, or none. The old text stays until the next assignment. */
graft_status graft_variables_assign_strings(const graft_state_layout* layout,
                                            graft_context* context,
                                            const graft_string_source* source);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* GRAFT_SRC_VARIABLES_H_ */
