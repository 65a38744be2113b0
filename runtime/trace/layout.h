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

/* The maps of an earlier result that nobody holds any more, emptied. A ZipMap gives one for each
 * row, and to allocate them costs more than most models do. */
typedef ARRAY(onr_tensor *) spare_maps;

/* Releases a result, but for the maps that can be used again. */
void layout_recycle(onr_tensor *result, spare_maps *spares);

/* Reads a layout and its tensors in step. */
typedef struct layout_reader {
    const int *layout;
    const onr_tensor *const *tensors;
    spare_maps *spares;
} layout_reader;

/* Gives a reference to the next result. */
onr_status layout_read(layout_reader *reader, onr_tensor **result);

#endif
