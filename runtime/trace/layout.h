/* Plans take and give plain tensors. A *layout* (a flattened tree structure) says how those make up
 * a run's results when some of them are containers. It lists each result in preorder: a tensor as
 * ONR_TYPE_UNDEFINED, and a container as its kind, its form and its count of operands. */
#ifndef RUNTIME_TRACE_LAYOUT_H
#define RUNTIME_TRACE_LAYOUT_H

#include "graph/walk.h"

/* Appends the layout of x, and its tensors. Errors stick to the graph. */
void layout_append(index_list *layout, value_list *tensors, value x);

/* Reads a layout and its tensors in step. */
typedef struct layout_reader {
    const int *layout;
    const onr_tensor *const *tensors;
} layout_reader;

/* Gives a reference to the next result. */
onr_status layout_read(layout_reader *reader, onr_tensor **result);

#endif
