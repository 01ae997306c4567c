#include "runtime/program/inflate.h"

#include <string.h>

enum { kLongestCode = 15, kEndOfBlock = 256, kLiteralSymbols = 288, kDistanceSymbols = 32 };

/* Indexed by the next `bits` bits. An entry is symbol * 16 + length, or 0 for no code. */
typedef struct code_table {
  int bits;
  uint16_t entries[1 << kLongestCode];
} code_table;

typedef struct inflater {
  graft_bytes input, output;
  size_t bit_position;
  size_t written;
  code_table literals, distances;
} inflater;

/* Past the end of the input there are zeros, which overran() then reports. */
static uint32_t peek(const inflater* state, int count) {
  const size_t byte = state->bit_position / 8;
  uint32_t window = 0;
  if (byte + sizeof window <= state->input.size) {
    memcpy(&window, state->input.data + byte, sizeof window);
  } else if (byte < state->input.size) {
    memcpy(&window, state->input.data + byte, state->input.size - byte);
  }
  return window >> state->bit_position % 8 & ((1u << count) - 1);
}

static uint32_t take(inflater* state, int count) {
  const uint32_t bits = peek(state, count);
  state->bit_position += count;
  return bits;
}

static bool overran(const inflater* state) { return state->bit_position > 8 * state->input.size; }

static bool build_table(const uint8_t* lengths, int count, code_table* table) {
  table->bits = 0;
  for (int symbol = 0; symbol < count; ++symbol) {
    if (lengths[symbol] > table->bits) table->bits = lengths[symbol];
  }
  memset(table->entries, 0, sizeof(uint16_t) << table->bits);
  uint32_t code = 0;
  for (int length = 1; length <= table->bits; ++length, code *= 2) {
    for (int symbol = 0; symbol < count; ++symbol) {
      if (lengths[symbol] != length) continue;
      if (code >> length != 0) return false;
      /* Codes arrive with their highest bit first. */
      uint32_t index = 0;
      for (int bit = 0; bit < length; ++bit) index = index << 1 | (code >> bit & 1);
      for (; index >> table->bits == 0; index += 1u << length) {
        table->entries[index] = (uint16_t)(symbol * 16 + length);
      }
      ++code;
    }
  }
  return true;
}

/* Returns -1 where the bits are no code. */
static int take_symbol(inflater* state, const code_table* table) {
  const int entry = table->entries[peek(state, table->bits)];
  state->bit_position += entry % 16;
  return entry == 0 || overran(state) ? -1 : entry / 16;
}

static bool use_fixed_codes(inflater* state) {
  uint8_t lengths[kLiteralSymbols];
  for (int symbol = 0; symbol < kLiteralSymbols; ++symbol) {
    lengths[symbol] = symbol < 144 || symbol >= 280 ? 8 : symbol < 256 ? 9 : 7;
  }
  if (!build_table(lengths, kLiteralSymbols, &state->literals)) return false;
  memset(lengths, 5, kDistanceSymbols);
  return build_table(lengths, kDistanceSymbols, &state->distances);
}

static bool read_codes(inflater* state) {
  static const uint8_t kOrder[19] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                     11, 4,  12, 3, 13, 2, 14, 1, 15};
  const int literal_count = (int)take(state, 5) + 257;
  const int total = literal_count + (int)take(state, 5) + 1;
  const int stored_count = (int)take(state, 4) + 4;
  uint8_t lengths[kLiteralSymbols + kDistanceSymbols] = {0};
  for (int i = 0; i < stored_count; ++i) lengths[kOrder[i]] = (uint8_t)take(state, 3);
  code_table* length_code = &state->distances;
  if (!build_table(lengths, sizeof kOrder, length_code)) return false;

  for (int filled = 0; filled < total;) {
    const int symbol = take_symbol(state, length_code);
    if (symbol < 0 || (symbol == 16 && filled == 0)) return false;
    int repeats = 1;
    if (symbol == 16 || symbol == 17) repeats = 3 + (int)take(state, symbol - 14);
    if (symbol == 18) repeats = 11 + (int)take(state, 7);
    if (repeats > total - filled) return false;
    memset(lengths + filled,
           symbol < 16    ? symbol
           : symbol == 16 ? lengths[filled - 1]
                          : 0,
           repeats);
    filled += repeats;
  }
  return build_table(lengths, literal_count, &state->literals) &&
         build_table(lengths + literal_count, total - literal_count, &state->distances);
}

/* Lengths and distances come in groups of `group` codes, each with one extra bit
 * more than the last. The first two groups have none. */
static size_t take_ranged(inflater* state, int code, int group) {
  if (code < 2 * group) return code;
  const int extra_bits = code / group - 1;
  return ((size_t)(group + code % group) << extra_bits) + take(state, extra_bits);
}

static bool read_coded_block(inflater* state) {
  uint8_t* output = state->output.data;
  for (;;) {
    const int symbol = take_symbol(state, &state->literals);
    if (symbol == kEndOfBlock) return true;
    if (symbol < 0 || symbol > 285 || state->written == state->output.size) return false;
    if (symbol < kEndOfBlock) {
      output[state->written++] = (uint8_t)symbol;
      continue;
    }
    size_t length = symbol == 285 ? 258 : 3 + take_ranged(state, symbol - 257, 4);
    const int distance_code = take_symbol(state, &state->distances);
    if (distance_code < 0 || distance_code > 29) return false;
    const size_t distance = 1 + take_ranged(state, distance_code, 2);
    if (distance > state->written || length > state->output.size - state->written) return false;
    for (; length > 0; --length, ++state->written) {
      output[state->written] = output[state->written - distance];
    }
  }
}

static bool read_stored_block(inflater* state) {
  state->bit_position += -state->bit_position % 8;
  const size_t length = take(state, 16);
  if ((length ^ take(state, 16)) != 0xFFFF) return false;
  const size_t start = state->bit_position / 8;
  state->bit_position += 8 * length;
  if (overran(state) || length > state->output.size - state->written) return false;
  memcpy(state->output.data + state->written, state->input.data + start, length);
  state->written += length;
  return true;
}

bool graft_inflate(graft_bytes input, graft_bytes output) {
  inflater state;
  state.input = input;
  state.output = output;
  state.bit_position = state.written = 0;
  for (bool last = false; !last;) {
    last = take(&state, 1);
    const uint32_t type = take(&state, 2);
    if (type == 3) return false;
    if (type == 0) {
      if (!read_stored_block(&state)) return false;
    } else if (!(type == 1 ? use_fixed_codes(&state) : read_codes(&state)) ||
               !read_coded_block(&state)) {
      return false;
    }
  }
  return state.written == output.size;
}
