#include "runtime/compile/gather_table.h"

#include "base/tensor/types.h"
#include "runtime/view.h"

enum {
    /* A Gather's views are its result, and these. */
    SOURCE = 1,
    INDICES = 2,
    /* A process that has needed one page in this many is likely to need most. It then reads the
     * rest, and from then on does not depend on the file. */
    SPARSEST_KEPT = 16
};

bool gather_table_suits(const step *reader, int placement_index)
{
    return reader->node->is.op == OP_GATHER && reader->placement_count == INDICES + 1 &&
           placement_index == SOURCE;
}

static onr_status fetch_picked_rows(paged_copy *rows, const kernel_call *call)
{
    const int axis = (int)call->node->is.integers[0];
    const view *indices = &call->views[INDICES];
    view row = call->views[SOURCE];
    const int64_t row_count = row.shape[axis];
    const int64_t stride = row.strides[axis] * (int64_t)onr_type_size(row.type);
    row.shape[axis] = 1;
    const view_extent first_row = view_extent_of(&row);
    int64_t position[MAX_RANK] = {0};
    onr_status status = ONR_OK;
    do {
        int64_t index = 0;
        load_integers(indices->type, view_element(indices, indices->rank, position), 1, 1, &index);
        if (index >= -row_count && index < row_count) {
            const int64_t offset = (index < 0 ? index + row_count : index) * stride;
            status = paged_copy_fetch(rows, first_row.start + offset, first_row.size);
        }
    } while (status == ONR_OK &&
             position_advance(position, indices->shape, indices->rank, ~(axis_set)0));
    return status;
}

onr_status gather_table_fetch(paged_copy *rows, const kernel_call *call)
{
    const size_t fetched = atomic_load(&rows->fetched_count);
    if (fetched == rows->page_count) {
        return ONR_OK;
    }
    const onr_status status = fetch_picked_rows(rows, call);
    const size_t now = atomic_load(&rows->fetched_count);
    if (status != ONR_OK || now == fetched || now < rows->page_count / SPARSEST_KEPT) {
        return status;
    }
    return paged_copy_fetch(rows, rows->bytes, rows->size);
}
