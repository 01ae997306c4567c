/* The allocator of a standalone module. A model holds few blocks, so one list of them will do. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { kPage = 65536, kAlignment = 64 };

/* It comes before each block's bytes, and keeps them aligned. */
typedef struct __attribute__((aligned(kAlignment))) block {
  size_t size;        /* With this header. */
  struct block* next; /* Of a free block, the next free one by address. */
} block;

static block* free_blocks;

static uint64_t round_up(uint64_t size, uint64_t unit) { return (size + unit - 1) & -unit; }

static void merge_with_next(block* first) {
  if (first->next == NULL || (char*)first + first->size != (char*)first->next) return;
  first->size += first->next->size;
  first->next = first->next->next;
}

void free(void* bytes) {
  if (bytes == NULL) return;
  block* const freed = (block*)bytes - 1;
  block *before = NULL, **link = &free_blocks;
  for (; *link != NULL && *link < freed; link = &before->next) before = *link;
  freed->next = *link;
  *link = freed;
  merge_with_next(freed);
  if (before != NULL) merge_with_next(before);
}

static void* take(size_t size) {
  for (block** link = &free_blocks; *link != NULL; link = &(*link)->next) {
    block* const found = *link;
    if (found->size < size) continue;
    if (found->size > size) {
      block* const rest = (block*)((char*)found + size);
      *rest = (block){found->size - size, found->next};
      *found = (block){size, rest};
    }
    *link = found->next;
    return found + 1;
  }
  return NULL;
}

void* malloc(size_t bytes) {
  const uint64_t size = round_up((uint64_t)bytes + sizeof(block), kAlignment);
  if (round_up(size, kPage) > SIZE_MAX) return NULL;
  void* const taken = take(size);
  if (taken != NULL) return taken;
  const size_t pages = round_up(size, kPage) / kPage;
  const size_t first_page = __builtin_wasm_memory_grow(0, pages);
  if (first_page == SIZE_MAX) return NULL;
  block* const added = (block*)(first_page * kPage);
  added->size = pages * kPage;
  free(added + 1);
  return take(size);
}

void* calloc(size_t count, size_t size) {
  size_t total;
  void* const bytes = __builtin_mul_overflow(count, size, &total) ? NULL : malloc(total);
  return bytes != NULL ? memset(bytes, 0, total) : NULL;
}

void* realloc(void* old, size_t size) {
  void* const bytes = malloc(size);
  if (bytes == NULL || old == NULL) return bytes;
  const size_t old_size = ((block*)old - 1)->size - sizeof(block);
  memcpy(bytes, old, old_size < size ? old_size : size);
  free(old);
  return bytes;
}

/* The runtime asks for more than kAlignment only in the hope of huge pages. */
int posix_memalign(void** bytes, size_t alignment, size_t size) {
  (void)alignment;
  *bytes = malloc(size);
  return *bytes == NULL;
}
