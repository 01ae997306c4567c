/* What a standalone module needs of the C library and of the compiler's helpers, but for the heap
 * and for the math functions, which it imports. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Each of these three compiles to one instruction. */
void* memcpy(void* to, const void* from, size_t size) { return __builtin_memcpy(to, from, size); }
void* memmove(void* to, const void* from, size_t size) { return __builtin_memmove(to, from, size); }
void* memset(void* to, int byte, size_t size) { return __builtin_memset(to, byte, size); }

int memcmp(const void* left, const void* right, size_t size) {
  for (const unsigned char *a = left, *b = right; size > 0; --size, ++a, ++b) {
    if (*a != *b) return *a - *b;
  }
  return 0;
}

size_t strlen(const char* text) {
  size_t length = 0;
  while (text[length] != '\0') ++length;
  return length;
}

int strncmp(const char* a, const char* b, size_t most) {
  for (; most > 0; --most, ++a, ++b) {
    if (*a != *b || *a == '\0') return (unsigned char)*a - (unsigned char)*b;
  }
  return 0;
}

int strcmp(const char* a, const char* b) { return strncmp(a, b, SIZE_MAX); }

char* strchr(const char* text, int wanted) {
  while (*text != (char)wanted) {
    if (*text++ == '\0') return NULL;
  }
  return (char*)text;
}

typedef struct writer {
  char* text;
  size_t room, length;
} writer;

static void put(writer* to, char c) {
  if (to->length + 1 < to->room) to->text[to->length] = c;
  ++to->length;
}

static void put_digits(writer* to, uint64_t number) {
  if (number >= 10) put_digits(to, number / 10);
  put(to, (char)('0' + number % 10));
}

static void put_integer(writer* to, uint64_t bits, bool is_signed) {
  const bool is_negative = is_signed && (int64_t)bits < 0;
  if (is_negative) put(to, '-');
  put_digits(to, is_negative ? -bits : bits);
}

/* Knows %s, %.*s, %c, and %d and %u with any length, which is all that messages use. */
int vsnprintf(char* text, size_t room, const char* format, va_list arguments) {
  writer to = {text, room, 0};
  for (; *format != '\0'; ++format) {
    if (*format != '%' || *++format == '%') {
      put(&to, *format);
      continue;
    }
    size_t most = SIZE_MAX;
    if (strncmp(format, ".*", 2) == 0) {
      most = va_arg(arguments, int);
      format += 2;
    }
    const bool is_wide = strncmp(format, "ll", 2) == 0;
    while (*format == 'l' || *format == 'z') ++format;
    if (*format == 's') {
      for (const char* c = va_arg(arguments, char*); most-- > 0 && *c != '\0'; ++c) put(&to, *c);
    } else if (*format == 'c') {
      put(&to, (char)va_arg(arguments, int));
    } else if (is_wide) {
      put_integer(&to, va_arg(arguments, uint64_t), *format == 'd');
    } else {
      const int32_t number = va_arg(arguments, int32_t);
      put_integer(&to, *format == 'd' ? (int64_t)number : (uint32_t)number, true);
    }
  }
  if (room > 0) text[to.length < room ? to.length : room - 1] = '\0';
  return (int)to.length;
}

/* LLVM calls this for a 128-bit product, and to check a 64-bit one for overflow. */
void __multi3(uint64_t product[2], uint64_t a, uint64_t a_high, uint64_t b, uint64_t b_high) {
  const uint64_t a0 = (uint32_t)a, a1 = a >> 32, b0 = (uint32_t)b, b1 = b >> 32;
  const uint64_t first = a1 * b0 + (a0 * b0 >> 32);
  const uint64_t second = a0 * b1 + (uint32_t)first;
  product[0] = a * b;
  product[1] = a1 * b1 + (first >> 32) + (second >> 32) + a * b_high + a_high * b;
}
