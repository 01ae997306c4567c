#include "graft/model.h"

static const struct {
  char name[11];
  uint8_t size;
} kDTypes[] = {
    {"bool", 1},       {"i8", 1},
    {"i16", 2},        {"i32", 4},
    {"i64", 8},        {"u8", 1},
    {"u16", 2},        {"u32", 4},
    {"u64", 8},        {"f16", 2},
    {"bf16", 2},       {"f32", 4},
    {"f64", 8},        {"c64", 8},
    {"c128", 16},      {"i2", 1},
    {"i4", 1},         {"u2", 1},
    {"u4", 1},         {"f8e4m3fn", 1},
    {"f8e4m3fnuz", 1}, {"f8e5m2", 1},
    {"f8e5m2fnuz", 1}, {"f8e8m0", 1},
    {"f4e2m1", 1},     {"string", sizeof(graft_string)},
};

static int is_dtype(graft_dtype dtype) { return (size_t)dtype < sizeof kDTypes / sizeof *kDTypes; }

const char* graft_dtype_name(graft_dtype dtype) {
  return is_dtype(dtype) ? kDTypes[dtype].name : "?";
}

size_t graft_dtype_size(graft_dtype dtype) { return is_dtype(dtype) ? kDTypes[dtype].size : 0; }

size_t graft_tensor_bytes(const graft_tensor* tensor) {
  size_t bytes = graft_dtype_size(tensor->dtype);
  for (int32_t axis = 0; axis < tensor->rank; ++axis) {
    if (tensor->shape[axis] < 0) return SIZE_MAX;
    /* Saturates and goes on, since a later extent may be zero. */
    if (__builtin_mul_overflow(bytes, tensor->shape[axis], &bytes)) bytes = SIZE_MAX;
  }
  return bytes;
}
