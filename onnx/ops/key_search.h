/* The look-up of elements in a list of keys, such as a vocabulary. An element's position is that of
 * the last equal key, or the number of keys if there is none. NaN equals NaN here. */
#ifndef ONNX_OPS_KEY_SEARCH_H
#define ONNX_OPS_KEY_SEARCH_H

#include "onnx/ops/lists.h"

/* ---- Building. The keys are a constant vector. ---- */

/* Fails the graph and returns false unless x can be looked up among the keys. */
bool require_searchable(value x, value keys);

/* The position of each element of x, as int64. */
value find_keys(value x, value keys);

/* The entry at each of those positions, of a vector that has one more than there are keys. */
value translate_keys(value x, value keys, value entries);

/* ---- For host functions ---- */

enum {
    SEARCH_BLOCK = 256, /* A good number of elements to look up at a time. */
    SEARCH_COST = 8     /* Of one, for run_ranges(). */
};

typedef struct key_index key_index;

/* The index is for memory_free(). It does not keep the keys, so each search is given them again. */
onr_status key_index_create(const onr_tensor *keys, key_index **created);

/* The prepare() of a host function whose second operand is the keys. */
onr_status index_second_operand(const host_call *job, void **prepared);

/* For `count` elements of x from `first` on. */
void key_index_find(const key_index *index, const onr_tensor *keys, const onr_tensor *x,
                    int64_t first, int64_t count, uint32_t *positions);

#endif
