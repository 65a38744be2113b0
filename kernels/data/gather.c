/* Gather, for every type. A lookup is one tuple of indices. Its offset in the source is computed
 * once, and reused for every position along the axes before the indexed ones. */
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/data/copy.h"
#include "kernels/data/lowerings.h"
#include "kernels/loop_nest.h"
#include "kernels/reference/kernels.h"

enum {
    LOOKUPS_AT_ONCE = 256,
    /* The views are the result, the source, and then the indices for each indexed axis. */
    FIRST_INDICES = 2
};

typedef struct gather_job {
    const kernel_call *call;
    int first_axis;
    int64_t element_size;
    int64_t lookup_count;
    lattice outer; /* The source's axes before the indexed ones. */
    lattice rows;  /* Those after them, but for the innermost loop. */
    int64_t columns;
    int64_t column_stride;
} gather_job;

static lattice lattice_between(const view *v, int first, int end)
{
    lattice points = {0};
    for (int axis = first; axis < end; axis++) {
        lattice_append(&points, v->shape[axis], v->strides[axis]);
    }
    return points;
}

/* False if an index is out of range. */
static bool locate_lookups(const gather_job *g, int64_t first, int64_t count, int64_t *offsets)
{
    const view *source = &g->call->views[1];
    memset(offsets, 0, (size_t)count * sizeof *offsets);
    for (int i = FIRST_INDICES; i < g->call->view_count; i++) {
        const view *indices = &g->call->views[i];
        const int axis = g->first_axis + i - FIRST_INDICES;
        const int64_t size = source->shape[axis];
        const lattice points = lattice_between(indices, 0, indices->rank);
        int64_t places[LOOKUPS_AT_ONCE];
        lattice_offsets(&points, first, count, places);
        for (int64_t lookup = 0; lookup < count; lookup++) {
            const int64_t index = ((const int64_t *)indices->data)[places[lookup]];
            if (index < -size || index >= size) {
                return false;
            }
            offsets[lookup] += (index < 0 ? index + size : index) * source->strides[axis];
        }
    }
    return true;
}

static inline void copy_elements(int64_t size, char *target, const char *source,
                                 const int64_t *offsets, int64_t count)
{
    for (int64_t lookup = 0; lookup < count; lookup++) {
        memcpy(target + lookup * size, source + offsets[lookup] * size, (size_t)size);
    }
}

static void copy_blocks(const gather_job *g, char *target, char *source, const int64_t *offsets,
                        int64_t count)
{
    const int64_t size = g->element_size;
    const int64_t row_count = lattice_count(&g->rows);
    for (int64_t lookup = 0; lookup < count; lookup++) {
        for (int64_t row = 0; row < row_count; row++, target += g->columns * size) {
            char *start = source + (offsets[lookup] + lattice_offset(&g->rows, row)) * size;
            copy_matrix((size_t)size, 1, g->columns, (matrix){target, g->columns, 1},
                        (matrix){start, 0, g->column_stride});
        }
    }
}

static void copy_lookups(const gather_job *g, char *target, char *source, const int64_t *offsets,
                         int64_t count)
{
    if (g->columns > 1) {
        copy_blocks(g, target, source, offsets, count);
    } else if (g->element_size == sizeof(float)) {
        /* With a constant size, each copy is a load and a store. */
        copy_elements(sizeof(float), target, source, offsets, count);
    } else {
        copy_elements(g->element_size, target, source, offsets, count);
    }
}

static void gather_range(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const gather_job *g = argument;
    char *result = g->call->views[0].data;
    char *source = g->call->views[1].data;
    const int64_t block_size = lattice_count(&g->rows) * g->columns * g->element_size;
    const int64_t outer_count = lattice_count(&g->outer);
    int64_t offsets[LOOKUPS_AT_ONCE];
    for (; first < end; first += LOOKUPS_AT_ONCE) {
        const int64_t count = smaller(end - first, LOOKUPS_AT_ONCE);
        (void)locate_lookups(g, first, count, offsets);
        for (int64_t outer = 0; outer < outer_count; outer++) {
            copy_lookups(g, result + (outer * g->lookup_count + first) * block_size,
                         source + lattice_offset(&g->outer, outer) * g->element_size, offsets,
                         count);
        }
    }
}

static bool indices_are_in_range(const gather_job *g)
{
    int64_t offsets[LOOKUPS_AT_ONCE];
    for (int64_t first = 0; first < g->lookup_count; first += LOOKUPS_AT_ONCE) {
        if (!locate_lookups(g, first, smaller(g->lookup_count - first, LOOKUPS_AT_ONCE), offsets)) {
            return false;
        }
    }
    return true;
}

static onr_status run_gather(const kernel_call *call)
{
    const view *source = &call->views[1];
    const int first_axis = (int)call->node->is.integers[0];
    const int end_axis = first_axis + call->view_count - FIRST_INDICES;
    gather_job g = {call,
                    first_axis,
                    .element_size = (int64_t)onr_type_size(source->type),
                    .lookup_count = view_count(&call->views[FIRST_INDICES]),
                    .outer = lattice_between(source, 0, first_axis),
                    .rows = lattice_between(source, end_axis, source->rank),
                    .columns = 1};
    if (g.rows.rank > 0) {
        const int last = --g.rows.rank;
        g.columns = g.rows.sizes[last];
        g.column_stride = g.rows.strides[last];
    }
    if (!indices_are_in_range(&g)) {
        /* The reference kernel takes the same views, and reports the bad index. */
        return reference_gather.run(call);
    }
    const int64_t lookup_cost = lattice_count(&g.outer) * lattice_count(&g.rows) * g.columns;
    run_ranges(call->workers, g.lookup_count, lookup_cost, gather_range, &g);
    return ONR_OK;
}

static const kernel gather_kernel = {"gather", 0, NULL, .run = run_gather};

void lower_gather(const simd *isa, lowering *l, const group *fused)
{
    (void)isa;
    value x = fused->result;
    const axis_order order = order_row_major();
    placement placements[FIRST_INDICES + MAX_RANK];
    placements[1] = lower_operand_unaligned(l, operand(x, 0));
    for (int i = 1; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_operand(l, operand(x, i));
    }
    placements[0] = lower_result(l, x, &order);
    lower_emit(l, &gather_kernel, x, NULL, 0, placements, 1 + x->is.operand_count);
}
