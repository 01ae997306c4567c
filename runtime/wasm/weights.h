#ifndef GRAFT_WASM_WEIGHTS_H_
#define GRAFT_WASM_WEIGHTS_H_

#include "graft/model.h"

/* What is wrong with the `size` bytes of an external weights file, or NULL. */
const char* graft_weights_fault(const graft_model* model, const void* file, size_t size);

#endif /* GRAFT_WASM_WEIGHTS_H_ */
