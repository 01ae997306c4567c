/* Look-ups in a descriptor, and checks of values against it. */
#include <stdbool.h>
#include <string.h>

#include "graft/model.h"
#include "runtime/src/message.h"

const graft_function* graft_find_function(const graft_model* model, const char* name) {
  if (name == NULL) return model->function_count == 1 ? model->functions[0] : NULL;
  for (int32_t i = 0; i < model->function_count; ++i) {
    if (strcmp(model->functions[i]->name, name) == 0) return model->functions[i];
  }
  return NULL;
}

int32_t graft_find_leaf(const graft_tree* tree, const char* path) {
  for (int32_t low = 0, high = path != NULL ? tree->leaf_count : 0; low < high;) {
    const int32_t middle = low + (high - low) / 2;
    const int32_t index = tree->leaves[middle].by_path;
    const int order = strcmp(path, tree->leaves[index].path);
    if (order == 0) return index;
    if (order < 0) high = middle;
    if (order > 0) low = middle + 1;
  }
  return -1;
}

static bool has_keys(graft_node_kind kind) {
  return kind == GRAFT_DICT || kind == GRAFT_NAMED_TUPLE;
}

int32_t graft_find_child(const graft_node* node, const char* key) {
  if (key == NULL || !has_keys(node->kind)) return -1;
  for (int32_t low = 0, high = node->child_count; low < high;) {
    const int32_t middle = low + (high - low) / 2;
    const int32_t index = node->children[middle].by_key;
    const int order = strcmp(key, node->children[index].key);
    if (order == 0) return index;
    if (order < 0) high = middle;
    if (order > 0) low = middle + 1;
  }
  return -1;
}

/* A node, and the way to it from the root. */
typedef struct place {
  const graft_tree* tree;
  const graft_node* node;
  const struct place* parent;
} place;

static place child_place(const place* parent, int32_t index) {
  const place child = {parent->tree, &parent->node->children[index], parent};
  return child;
}

static void add_path(graft_message* message, const place* at) {
  if (at->parent == NULL) {
    graft_message_add(message, "%s", at->tree->name);
    return;
  }
  add_path(message, at->parent);
  if (at->parent->parent != NULL || at->tree->name[0] != '\0') graft_message_add(message, "/");
  if (at->node->key == NULL) {
    graft_message_add(message, "%d", (int)(at->node - at->parent->node->children));
    return;
  }
  for (const char* c = at->node->key; *c != '\0'; ++c) {
    if (!at->tree->keys_are_paths && (*c == '~' || *c == '/')) {
      graft_message_add(message, "~%d", *c == '/');
    } else {
      graft_message_add(message, "%c", *c);
    }
  }
}

static void begin_message(graft_message* message, const place* at) {
  graft_message_clear(message);
  add_path(message, at);
  const bool unnamed = at->parent == NULL && at->tree->name[0] == '\0';
  graft_message_add(message, "%s: ", unnamed ? "arguments" : "");
}

static graft_status wrong_kind(const place* at, graft_node_kind kind, graft_message* message) {
  static const char kNames[][16] = {"a tensor", "none",   "a tuple",
                                    "a list",   "a dict", "a named tuple"};
  const graft_node* node = at->node;
  begin_message(message, at);
  graft_message_add(
      message, "expected %s, got %s",
      node->kind == GRAFT_LEAF ? at->tree->leaves[node->first_leaf].type : kNames[node->kind],
      (size_t)kind <= GRAFT_NAMED_TUPLE ? kNames[kind] : "an unknown kind");
  return GRAFT_BAD_ARGUMENT;
}

static void add_keys(graft_message* message, const graft_node* node) {
  enum { kMostShown = 8 };
  if (!has_keys(node->kind)) return;
  graft_message_add(message, node->child_count == 0 ? "; expected no keys" : "; the keys are ");
  for (int32_t i = 0; i < node->child_count && i < kMostShown; ++i) {
    graft_message_add(message, "%s\"%s\"", i > 0 ? ", " : "", node->children[i].key);
  }
  if (node->child_count > kMostShown) {
    graft_message_add(message, " and %d more", node->child_count - kMostShown);
  }
}

static graft_status wrong_length(const place* at, int32_t count, graft_message* message) {
  const int32_t expected = at->node->child_count;
  begin_message(message, at);
  graft_message_add(message, "expected %d item%s, got %d", expected, expected == 1 ? "" : "s",
                    count);
  add_keys(message, at->node);
  return GRAFT_BAD_ARGUMENT;
}

static graft_status wrong_key(const place* at, const char* fault, const char* key,
                              graft_message* message) {
  begin_message(message, at);
  graft_message_add(message, "%s key \"%s\"", fault, key != NULL ? key : "(null)");
  add_keys(message, at->node);
  return GRAFT_BAD_ARGUMENT;
}

static graft_status wrong_tensor(const graft_leaf* leaf, const graft_tensor* tensor,
                                 graft_message* message) {
  graft_message_clear(message);
  graft_message_add(message, "%s: expected %s, got %s", leaf->path, leaf->type,
                    graft_dtype_name(tensor->dtype));
  graft_message_add_shape(message, tensor->shape != NULL ? tensor->rank : 0, tensor->shape);
  return GRAFT_BAD_ARGUMENT;
}

static graft_status check_leaf(const graft_leaf* leaf, const graft_tensor* tensor,
                               graft_message* message) {
  bool fits = tensor->dtype == leaf->dtype && tensor->rank == leaf->rank &&
              (leaf->rank == 0 || tensor->shape != NULL);
  for (int32_t axis = 0; fits && axis < leaf->rank; ++axis) {
    fits = leaf->shape[axis] < 0 || tensor->shape[axis] == leaf->shape[axis];
  }
  if (!fits || graft_tensor_bytes(tensor) == SIZE_MAX) return wrong_tensor(leaf, tensor, message);
  if (tensor->data != NULL || graft_tensor_bytes(tensor) == 0) return GRAFT_OK;
  wrong_tensor(leaf, tensor, message);
  graft_message_add(message, " with no data");
  return GRAFT_BAD_ARGUMENT;
}

/* Without memory to allocate, this marks the keys in windows of a few thousand.
 * It is not inlined, so that the marks stay out of the recursion's frames. */
__attribute__((noinline)) static graft_status check_keys(const place* at, const graft_value* value,
                                                         graft_message* message) {
  enum { kWindow = 8192 };
  const graft_node* node = at->node;
  for (int32_t start = 0; start == 0 || start < node->child_count; start += kWindow) {
    uint8_t seen[kWindow / 8] = {0};
    for (int32_t i = 0; i < value->child_count; ++i) {
      const char* key = value->children[i].key;
      const int32_t index = graft_find_child(node, key);
      if (index < 0) return wrong_key(at, "extra", key, message);
      const int32_t bit = index - start;
      if (bit < 0 || bit >= kWindow) continue;
      if (seen[bit / 8] >> bit % 8 & 1) return wrong_key(at, "repeated", key, message);
      seen[bit / 8] |= (uint8_t)(1 << bit % 8);
    }
    for (int32_t bit = 0; bit < kWindow && start + bit < node->child_count; ++bit) {
      if (seen[bit / 8] >> bit % 8 & 1) continue;
      return wrong_key(at, "missing", node->children[start + bit].key, message);
    }
  }
  return GRAFT_OK;
}

static graft_status flatten(const place* at, const graft_value* value, graft_tensor* leaves,
                            graft_message* message) {
  const graft_node* node = at->node;
  const bool by_position = node->kind == GRAFT_NAMED_TUPLE && value->kind == GRAFT_TUPLE;
  if (value->kind != node->kind && !by_position) return wrong_kind(at, value->kind, message);
  if (node->kind == GRAFT_NONE) return GRAFT_OK;
  if (node->kind == GRAFT_LEAF) {
    leaves[node->first_leaf] = value->tensor;
    return check_leaf(&at->tree->leaves[node->first_leaf], &value->tensor, message);
  }

  if (value->children == NULL && value->child_count != 0) return wrong_length(at, 0, message);
  const bool by_key = has_keys(value->kind);
  graft_status status = GRAFT_OK;
  if (by_key) {
    status = check_keys(at, value, message);
  } else if (value->child_count != node->child_count) {
    status = wrong_length(at, value->child_count, message);
  }
  for (int32_t i = 0; status == GRAFT_OK && i < value->child_count; ++i) {
    const place child =
        child_place(at, by_key ? graft_find_child(node, value->children[i].key) : i);
    status = flatten(&child, &value->children[i], leaves, message);
  }
  return status;
}

graft_status graft_flatten(const graft_tree* tree, const graft_value* value, graft_tensor* leaves,
                           graft_message* message) {
  const place root = {tree, tree->nodes, NULL};
  return flatten(&root, value, leaves, message);
}

graft_status graft_unflatten(const graft_tree* tree, const graft_tensor* leaves, int32_t leaf_count,
                             graft_value* values, graft_message* message) {
  if (leaf_count != tree->leaf_count) {
    const place root = {tree, tree->nodes, NULL};
    begin_message(message, &root);
    graft_message_add(message, "expected %d leaves, got %d", tree->leaf_count, leaf_count);
    return GRAFT_BAD_ARGUMENT;
  }
  for (int32_t i = 0; i < tree->node_count; ++i) {
    const graft_node* node = &tree->nodes[i];
    graft_value value = {.kind = node->kind, .key = node->key, .child_count = node->child_count};
    if (node->child_count > 0) value.children = values + (node->children - tree->nodes);
    if (node->kind == GRAFT_LEAF) {
      value.tensor = leaves[node->first_leaf];
      const graft_status status =
          check_leaf(&tree->leaves[node->first_leaf], &value.tensor, message);
      if (status != GRAFT_OK) return status;
    }
    values[i] = value;
  }
  return GRAFT_OK;
}

static graft_status compare(const place* at, const graft_node* other, graft_message* message) {
  const graft_node* node = at->node;
  if (other->kind != node->kind) return wrong_kind(at, other->kind, message);
  if (has_keys(node->kind)) {
    for (int32_t i = 0; i < other->child_count; ++i) {
      const char* key = other->children[i].key;
      if (graft_find_child(node, key) < 0) return wrong_key(at, "extra", key, message);
    }
  } else if (other->child_count != node->child_count) {
    return wrong_length(at, other->child_count, message);
  }
  for (int32_t i = 0; i < node->child_count; ++i) {
    const place child = child_place(at, i);
    const char* key = child.node->key;
    const int32_t index = key != NULL ? graft_find_child(other, key) : i;
    if (index < 0) return wrong_key(at, "missing", key, message);
    /* Equal structures have one leaf order. */
    if (index != i && other->child_count == node->child_count &&
        graft_find_child(node, other->children[i].key) >= 0) {
      return wrong_key(at, "misplaced", key, message);
    }
    const graft_status status = compare(&child, &other->children[index], message);
    if (status != GRAFT_OK) return status;
  }
  return GRAFT_OK;
}

graft_status graft_compare_structures(const graft_tree* expected, const graft_tree* actual,
                                      graft_message* message) {
  const place root = {expected, expected->nodes, NULL};
  return compare(&root, actual->nodes, message);
}

static const char* first_path_with_extent(const graft_tree* tree, int64_t extent) {
  for (const graft_leaf* leaf = tree->leaves;; ++leaf) {
    for (int32_t axis = 0; axis < leaf->rank; ++axis) {
      if (leaf->shape[axis] == extent) return leaf->path;
    }
  }
}

graft_status graft_infer_dims(const graft_function* function, const graft_tensor* arguments,
                              int64_t* dims, graft_message* message) {
  const graft_tree* tree = function->arguments;
  for (int32_t dim = 0; dim < function->dim_count; ++dim) dims[dim] = -1;
  for (int32_t i = 0; i < tree->leaf_count; ++i) {
    const graft_leaf* leaf = &tree->leaves[i];
    const graft_status status = check_leaf(leaf, &arguments[i], message);
    if (status != GRAFT_OK) return status;
    for (int32_t axis = 0; axis < leaf->rank; ++axis) {
      if (!GRAFT_IS_DIM(leaf->shape[axis])) continue;
      const int64_t dim = GRAFT_DIM_OF_EXTENT(leaf->shape[axis]);
      if (dims[dim] < 0) dims[dim] = arguments[i].shape[axis];
      if (dims[dim] == arguments[i].shape[axis]) continue;
      wrong_tensor(leaf, &arguments[i], message);
      graft_message_add(message, ", but %s is %lld in %s", function->dim_names[dim],
                        (long long)dims[dim], first_path_with_extent(tree, leaf->shape[axis]));
      return GRAFT_BAD_DIMENSIONS;
    }
  }
  return GRAFT_OK;
}
