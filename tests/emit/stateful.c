/* Uses variables and strings through a generated header alone. */
#include "stateful.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int failures;

#define CHECK(condition) \
  ((condition) ? 0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), ++failures))

static char workspace[1 << 16];

static graft_context new_context(void) {
  graft_context context = {.workspace = workspace, .workspace_size = sizeof workspace};
  context.state = calloc(1, STATEFUL_STATE_SIZE);
  context.state_size = STATEFUL_STATE_SIZE;
  return context;
}

static int32_t count_in(graft_context* context) {
  int32_t count = -1;
  graft_state_read(&stateful_model, context, "count", &count, sizeof count);
  return count;
}

static graft_status step(graft_context* context) {
  const float x[3] = {1, 1, 1};
  float before[3];
  int32_t count;
  const stateful_step_args args = {.x = x};
  const stateful_step_results results = {.before = before, .count = &count};
  return stateful_step(context, &args, &results);
}

static graft_status push(graft_context* context, graft_string name, graft_string* dropped) {
  const stateful_push_args args = {.name = &name};
  const stateful_push_results results = {.result = dropped};
  return stateful_push(context, &args, &results);
}

static graft_string string_of(const char* text) {
  const graft_string string = {text, strlen(text)};
  return string;
}

static int equals(graft_string string, const char* text) {
  return string.size == strlen(text) && memcmp(string.data, text, string.size) == 0;
}

static void contexts_are_independent(void) {
  graft_context a = new_context(), b = new_context();
  CHECK(step(&a) == GRAFT_OK && step(&a) == GRAFT_OK && step(&b) == GRAFT_OK);
  CHECK(count_in(&a) == 12 && count_in(&b) == 11);
  memcpy(b.state, a.state, a.state_size);
  CHECK(graft_state_reset(&stateful_model, &a) == GRAFT_OK);
  CHECK(count_in(&a) == 10 && count_in(&b) == 12);

  const int32_t count = 70;
  CHECK(graft_state_write(&stateful_model, &a, "count", &count, sizeof count) == GRAFT_OK);
  CHECK(step(&a) == GRAFT_OK && count_in(&a) == 71);
  CHECK(graft_state_write(&stateful_model, &a, "count", &count, 2) == GRAFT_BAD_ARGUMENT);
  CHECK(graft_state_write(&stateful_model, &a, "scale", workspace, 12) == GRAFT_BAD_ARGUMENT);
  free(a.state);
  free(b.state);
}

static void bad_state_is_refused(void) {
  graft_context context = new_context();
  char* const memory = context.state;
  context.state = NULL;
  CHECK(step(&context) == GRAFT_STATE_TOO_SMALL && context.state_needed == STATEFUL_STATE_SIZE);
  context.state = memory + 1;
  CHECK(step(&context) == GRAFT_BAD_ARGUMENT);
  context.state = memset(memory, 0x55, STATEFUL_STATE_SIZE);
  CHECK(step(&context) == GRAFT_BAD_ARGUMENT);
  CHECK(graft_state_reset(&stateful_model, &context) == GRAFT_OK && step(&context) == GRAFT_OK);
  memset(memory + 8, 0x55, STATEFUL_STATE_SIZE - 8);
  CHECK(step(&context) == GRAFT_BAD_ARGUMENT);
  free(memory);
}

static void failures_leave_the_state(void) {
  static char before[STATEFUL_STATE_SIZE], long_name[10 * STATEFUL_STATE_SIZE];
  graft_context context = new_context();
  CHECK(step(&context) == GRAFT_OK);
  memcpy(before, context.state, sizeof before);

  const int32_t limit = 0;
  int32_t numbers[2];
  const stateful_checked_args checked_args = {.limit = &limit};
  const stateful_checked_results checked_results = {.result = numbers};
  CHECK(stateful_checked(&context, &checked_args, &checked_results) == GRAFT_ASSERTION_FAILED);

  int64_t size = 3;
  const stateful_count_up_args args = {.size = &size};
  stateful_count_up_results results = {.result = {numbers, sizeof numbers}};
  CHECK(stateful_count_up(&context, &args, &results) == GRAFT_RESULT_TOO_SMALL);
  CHECK(results.result.shape[0] == 3);

  context.workspace_size = STATEFUL_STEP_WORKSPACE_SIZE - 1;
  CHECK(step(&context) == GRAFT_WORKSPACE_TOO_SMALL);
  CHECK(context.workspace_needed == STATEFUL_STEP_WORKSPACE_SIZE);
  context.workspace_size = sizeof workspace;

  graft_string dropped, names[2];
  const graft_string without_data = {NULL, 1};
  CHECK(push(&context, without_data, &dropped) == GRAFT_BAD_ARGUMENT);
  memset(long_name, 'x', sizeof long_name - 1);
  CHECK(push(&context, string_of(long_name), &dropped) == GRAFT_STATE_TOO_SMALL);
  CHECK(memcmp(before, context.state, sizeof before) == 0);

  context.state_size = context.state_needed;
  void* const grown = malloc(context.state_size);
  free(context.state);
  context.state = memcpy(grown, before, sizeof before);
  CHECK(push(&context, string_of(long_name), &dropped) == GRAFT_OK && equals(dropped, "first"));
  CHECK(graft_state_read(&stateful_model, &context, "names", names, sizeof names) == GRAFT_OK);
  CHECK(equals(names[0], "") && equals(names[1], long_name));
  free(context.state);
}

static void a_capacity_counts_whole_strings(void) {
  graft_context context = {.workspace = workspace, .workspace_size = sizeof workspace};
  const graft_string words[] = {{"a", 1}, {NULL, 0}, {"c", 1}};
  graft_string first[2];
  int64_t size = 3;
  const stateful_first_words_dims dims = {.n = 3};
  const stateful_first_words_args args = {.words = words, .size = &size};
  stateful_first_words_results results = {.result = {first, sizeof first}};
  CHECK(stateful_first_words(&context, &dims, &args, &results) == GRAFT_RESULT_TOO_SMALL);
  size = 2;
  CHECK(stateful_first_words(&context, &dims, &args, &results) == GRAFT_OK);
  CHECK(equals(first[0], "a") && equals(first[1], ""));
}

static long resident_pages(void) {
  long size = 0, resident = -1;
  FILE* file = fopen("/proc/self/statm", "r");
  CHECK(file != NULL && fscanf(file, "%ld %ld", &size, &resident) == 2 && fclose(file) == 0);
  return resident;
}

/* Each call takes the string that the last one gave, which points into the state. */
static void a_million_calls_do_not_grow_memory(void) {
  static const char* const kCycle[] = {"first", "", "a third name"};
  graft_context context = new_context();
  graft_string name = string_of(kCycle[2]);
  long pages = resident_pages();
  const size_t allocated = mallinfo2().uordblks;
  for (int i = 0; i < 1000000 && failures == 0; ++i) {
    /* A sanitizer's own memory takes a while to settle. */
    if (i == 100000) pages = resident_pages();
    CHECK(push(&context, name, &name) == GRAFT_OK && equals(name, kCycle[i % 3]));
  }
  CHECK(mallinfo2().uordblks == allocated);
  CHECK(resident_pages() - pages < 64);
  CHECK(count_in(&context) == 1000010);
  free(context.state);
}

int main(void) {
  contexts_are_independent();
  bad_state_is_refused();
  failures_leave_the_state();
  a_capacity_counts_whole_strings();
  a_million_calls_do_not_grow_memory();
  return failures != 0;
}
