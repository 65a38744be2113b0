/* Plans take and give plain tensors. A *layout* (a flattened tree structure) says how those make up
 * a run's results when some of them are containers. It lists each result in preorder: a tensor as
 * ONR_TYPE_UNDEFINED, and a container as its kind, its form and its count of operands. */
#ifndef RUNTIME_TRACE_LAYOUT_H
#define RUNTIME_TRACE_LAYOUT_H

#include "graph/walk.h"

/* Appends the layout of x, and its tensors. Errors stick to the graph. */
void layout_append(index_list *layout, value_list *tensors, value x);

/* The kind of a result that is a container. For a tensor, ONR_TYPE_UNDEFINED and its place among
 * the tensors. An empty layout is of tensors alone. */
onr_type layout_find(const index_list *layout, size_t result, size_t *tensor);

/* A compact sequence has an item for each row, and to allocate those one by one would cost more
 * than most models do. So they lie together in a *block*, which a later run uses again if nobody
 * else holds it. */
typedef ARRAY(onr_tensor *) item_blocks;

/* Once the results that were read are released: makes the blocks let go of their tensors, or leaves
 * them to whoever still holds an item. */
void layout_recycle(item_blocks *blocks);
void layout_free(item_blocks *blocks);

/* Reads a layout and its tensors in step. */
typedef struct layout_reader {
    const int *layout;
    const onr_tensor *const *tensors;
    item_blocks *blocks;
} layout_reader;

/* Gives a reference to the next result. */
onr_status layout_read(layout_reader *reader, onr_tensor **result);

#endif
