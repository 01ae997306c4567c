#include "runtime/src/string_numbers.h"

#include <string.h>

void graft_string_numbers_start(graft_string_numbers* numbers,
                                const graft_string_constants* constants, void* memory,
                                size_t count) {
  const graft_string_numbers empty = {constants, memory};
  *numbers = empty;
  if (count == 0) return;
  numbers->slots = (uint32_t*)(numbers->others + count);
  numbers->slot_count = 2 * count;
  memset(numbers->slots, 0, numbers->slot_count * sizeof *numbers->slots);
}

graft_string graft_string_of_number(const graft_string_numbers* numbers, uint32_t number) {
  const graft_string_constants* constants = numbers->constants;
  if (number >= constants->count) return numbers->others[number - constants->count];
  const uint64_t* start = &constants->starts[number];
  const graft_string string = {constants->text + start[0], (size_t)(start[1] - start[0])};
  return string;
}

static int compare(graft_string a, graft_string b) {
  const size_t common = a.size < b.size ? a.size : b.size;
  const int order = common > 0 ? memcmp(a.data, b.data, common) : 0;
  return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

/* FNV-1a, mixed once more so that the last bytes reach the high half. */
static uint32_t hash(graft_string string) {
  uint64_t state = 0xCBF29CE484222325u;
  for (size_t i = 0; i < string.size; ++i) {
    state = (state ^ (unsigned char)string.data[i]) * 0x100000001B3u;
  }
  return (uint32_t)(state * 0x9E3779B97F4A7C15u >> 32);
}

uint32_t graft_number_of_string(graft_string_numbers* numbers, graft_string string) {
  for (uint32_t low = 0, high = numbers->constants->count; low < high;) {
    const uint32_t middle = low + (high - low) / 2;
    const int order = compare(string, graft_string_of_number(numbers, middle));
    if (order == 0) return middle;
    if (order < 0) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  size_t slot = hash(string) % numbers->slot_count;
  for (; numbers->slots[slot] != 0; slot = (slot + 1) % numbers->slot_count) {
    const uint32_t number = numbers->slots[slot];
    if (compare(string, graft_string_of_number(numbers, number)) == 0) return number;
  }
  numbers->others[numbers->other_count] = string;
  return numbers->slots[slot] = numbers->constants->count + numbers->other_count++;
}
