#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/program/element.h"
#include "runtime/program/json.h"
#include "runtime/program/text.h"

/* Few digits that still read back exactly. Floats narrower than f32 print as f32. */
static void write_float(FILE* file, double value, bool is_f64) {
  if (!isfinite(value)) {
    fputs(isnan(value) ? "\"nan\"" : value > 0 ? "\"inf\"" : "\"-inf\"", file);
    return;
  }
  char text[32];
  for (int digits = is_f64 ? 15 : 6; digits <= 17; ++digits) {
    snprintf(text, sizeof text, "%.*g", digits, value);
    const double read = strtod(text, NULL);
    if (is_f64 ? read == value : (float)read == (float)value) break;
  }
  fputs(text, file);
  if (strpbrk(text, ".e") == NULL) fputs(".0", file);
}

static void write_element(FILE* file, graft_dtype dtype, const uint8_t* element) {
  const char letter = graft_dtype_class(dtype);
  if (letter == 'b') {
    fputs(*element != 0 ? "true" : "false", file);
  } else if (letter == 'S') {
    graft_write_quoted(file, *(const graft_string*)element);
  } else if (letter == 'f') {
    write_float(file, graft_load_float(dtype, element), dtype == GRAFT_F64);
  } else if (letter == 'c') {
    const graft_dtype part = graft_dtype_part(dtype);
    fputc('[', file);
    write_element(file, part, element);
    fputs(", ", file);
    write_element(file, part, element + graft_dtype_size(part));
    fputc(']', file);
  } else {
    const graft_integer value = graft_load_integer(dtype, element);
    fprintf(file, "%s%llu", value.negative ? "-" : "", (unsigned long long)value.magnitude);
  }
}

/* Returns the element after the last one written. */
static const uint8_t* write_axis(FILE* file, const graft_tensor* tensor, int32_t axis,
                                 const uint8_t* element) {
  if (axis == tensor->rank) {
    write_element(file, tensor->dtype, element);
    return element + graft_dtype_size(tensor->dtype);
  }
  fputc('[', file);
  for (int64_t i = 0; i < tensor->shape[axis]; ++i) {
    if (i > 0) fputs(", ", file);
    element = write_axis(file, tensor, axis + 1, element);
  }
  fputc(']', file);
  return element;
}

static void write_key(FILE* file, const char* key) {
  const graft_string string = {key, strlen(key)};
  graft_write_quoted(file, string);
  fputs(": ", file);
}

static void write_node(FILE* file, const graft_node* node, const graft_tensor* leaves) {
  if (node->key != NULL) write_key(file, node->key);
  if (node->kind == GRAFT_LEAF) {
    write_axis(file, &leaves[node->first_leaf], 0, leaves[node->first_leaf].data);
  } else if (node->kind == GRAFT_NONE) {
    fputs("null", file);
  } else {
    const bool is_array = node->kind == GRAFT_TUPLE || node->kind == GRAFT_LIST;
    fputc(is_array ? '[' : '{', file);
    for (int32_t i = 0; i < node->child_count; ++i) {
      if (i > 0) fputs(", ", file);
      write_node(file, &node->children[i], leaves);
    }
    fputc(is_array ? ']' : '}', file);
  }
}

void graft_write_json(FILE* file, const graft_tree* tree, const graft_tensor* leaves) {
  write_node(file, tree->nodes, leaves);
  fputc('\n', file);
}
