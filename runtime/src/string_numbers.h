/* Kernels see a string as a 32-bit number, and equal strings have equal numbers. The model's
 * constants come first. The other strings of a call are numbered as they come. */
#ifndef GRAFT_SRC_STRING_NUMBERS_H_
#define GRAFT_SRC_STRING_NUMBERS_H_

#include "graft/core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* In byte order, so the first is the empty string. */
typedef struct graft_string_constants {
  const char* text;
  const uint64_t* starts; /* One for each string, and then the text's end. */
  uint32_t count;
} graft_string_constants;

typedef struct graft_string_numbers {
  const graft_string_constants* constants;
  graft_string* others;
  uint32_t other_count;
  uint32_t* slots; /* A hash table of the others' numbers, where zero is free. */
  size_t slot_count;
} graft_string_numbers;

/* On every target, numbering takes at most this much memory for each string. */
#define GRAFT_BYTES_TO_NUMBER_A_STRING 24

#pragma GCC visibility push(hidden)

/* Makes room for `count` strings in 8-byte aligned memory. */
void graft_string_numbers_start(graft_string_numbers* numbers,
                                const graft_string_constants* constants, void* memory,
                                size_t count);
uint32_t graft_number_of_string(graft_string_numbers* numbers, graft_string string);
graft_string graft_string_of_number(const graft_string_numbers* numbers, uint32_t number);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* GRAFT_SRC_STRING_NUMBERS_H_ */
