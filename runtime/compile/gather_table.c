#include "runtime/compile/gather_table.h"

#include "base/arithmetic.h"
#include "base/ranges.h"
#include "base/stop.h"
#include "base/tensor/types.h"
#include "runtime/faults.h"
#include "runtime/view.h"

enum {
    /* A Gather's views are its result, and these. */
    SOURCE = 1,
    INDICES = 2,
    /* A process that has needed one page in this many is likely to need most. It then reads the
     * rest, and from then on does not depend on the file. */
    SPARSEST_KEPT = 16,
    /* Each element of a packed line is in a cache line of its own. */
    LINE_ELEMENT_COST = 16
};

bool gather_table_suits(const step *reader, int placement_index)
{
    return reader->node->is.op == OP_GATHER && reader->placement_count == INDICES + 1 &&
           placement_index == SOURCE;
}

static int indexed_axis(value gather)
{
    return (int)gather->is.integers[0];
}

static int64_t index_at(const view *indices, const int64_t *position)
{
    int64_t index = 0;
    load_integers(indices->type, view_element(indices, indices->rank, position), 1, 1, &index);
    return index;
}

/* ---- Rows from the file ---- */

static onr_status fetch_picked_rows(paged_copy *rows, const kernel_call *call)
{
    const int axis = indexed_axis(call->node);
    const view *indices = &call->views[INDICES];
    view row = call->views[SOURCE];
    const int64_t row_count = row.shape[axis];
    const int64_t stride = row.strides[axis] * (int64_t)onr_type_size(row.type);
    row.shape[axis] = 1;
    const view_extent first_row = view_extent_of(&row);
    int64_t position[MAX_RANK] = {0};
    onr_status status = ONR_OK;
    do {
        const int64_t index = index_at(indices, position);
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

/* ---- Rows from a packed form ---- */

static void copy_line(const view *target, const packed_weight *tied, int64_t index)
{
    const packed_line line = tied->form->find_line(&tied->part, tied->variant, index);
    for (int64_t i = 0; i < smaller(line.run, target->shape[0]); i++) {
        const int64_t count = divide_up(target->shape[0] - i, line.run);
        char *start = tied->packed->data;
        start += (line.offset + i) * (int64_t)onr_type_size(tied->packed_type);
        view_copy(&(view){view_element(target, 1, &i),
                          target->type,
                          1,
                          {count},
                          {target->strides[0] * line.run}},
                  &(view){start, tied->packed_type, 1, {count}, {line.stride}});
    }
}

static void gather_lines(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const view *result = call->views;
    const view *indices = &call->views[INDICES];
    const int axis = indexed_axis(call->node);
    const int along = axis == 0 ? result->rank - 1 : 0;
    view line = {NULL, result->type, 1, {result->shape[along]}, {result->strides[along]}};
    for (int64_t lookup = first; lookup < end; lookup++) {
        int64_t position[MAX_RANK] = {0};
        for (int64_t i = indices->rank - 1, rest = lookup; i >= 0; rest /= indices->shape[i--]) {
            position[axis + i] = rest % indices->shape[i];
        }
        const int64_t index = index_at(indices, position + axis);
        line.data = view_element(result, result->rank, position);
        copy_line(&line, *(const packed_weight *const *)call->parameters,
                  index < 0 ? index + call->views[SOURCE].shape[axis] : index);
    }
}

static onr_status run_tied_gather(const kernel_call *call)
{
    const view *source = &call->views[SOURCE];
    const view *indices = &call->views[INDICES];
    const int axis = indexed_axis(call->node);
    int64_t position[MAX_RANK] = {0};
    do {
        const int64_t index = index_at(indices, position);
        if (index < -source->shape[axis] || index >= source->shape[axis]) {
            return fail_for_index(call->node, index, axis, source->shape[axis]);
        }
    } while (position_advance(position, indices->shape, indices->rank, ~(axis_set)0));
    /* A stop may have cut the check short. */
    if (!stop_gives_up()) {
        run_ranges(call->workers, view_count(indices), source->shape[1 - axis] * LINE_ELEMENT_COST,
                   gather_lines, (void *)call);
    }
    return ONR_OK;
}

static const kernel tied_gather_kernel = {"tied_gather", .run = run_tied_gather};

/* Whether the Gather's table is the matrix that was packed, and its rows are lines of the form. */
static bool reads_lines_of(const step *reader, const packed_weight *weight)
{
    const placement *p = &reader->placements[SOURCE];
    const view *part = &weight->part;
    if (p->shape.rank != 2 || part->rank < 2 || !dim_is_constant(p->offset)) {
        return false;
    }
    const packed_line line = weight->form->find_line(part, weight->variant, 0);
    const int64_t offset = p->offset->number * (int64_t)onr_type_size(p->type);
    bool reads = line.run > 0 && part->data == (char *)weight->source->data + offset;
    for (int axis = 0; axis < 2; axis++) {
        const int own =
            part->rank - 2 + (axis == indexed_axis(reader->node) ? 1 - line.axis : line.axis);
        reads &= dim_is_always(p->shape.sizes[axis], part->shape[own]) &&
                 dim_is_always(p->strides[axis], part->strides[own]);
    }
    return reads;
}

static bool reads_table(const step *reader, int buffer_index)
{
    return reader->placement_count > SOURCE && reader->placements[SOURCE].buffer == buffer_index;
}

const packed_weight *gather_table_find_tied(const plan *p, int buffer_index)
{
    const buffer *b = &p->buffers.items[buffer_index];
    for (size_t i = 0; i < p->weights.count; i++) {
        const packed_weight *weight = p->weights.items[i];
        bool is_tied = weight->source == b->tensor && weight->form && weight->form->find_line;
        for (int j = b->first_step; is_tied && j <= b->last_step; j++) {
            const step *s = &p->steps.items[j];
            is_tied = !reads_table(s, buffer_index) || reads_lines_of(s, weight);
        }
        if (is_tied) {
            return weight;
        }
    }
    return NULL;
}

onr_status gather_table_tie(plan *p, int buffer_index, const packed_weight *tied)
{
    const void *parameters =
        arena_copy(&p->memory, (const void *)&tied, 1, sizeof(packed_weight *));
    if (!parameters) {
        return fail_memory();
    }
    buffer *b = &p->buffers.items[buffer_index];
    for (int i = b->first_step; i <= b->last_step; i++) {
        step *s = &p->steps.items[i];
        if (reads_table(s, buffer_index)) {
            s->kernel = &tied_gather_kernel;
            s->parameters = parameters;
        }
    }
    return ONR_OK;
}
