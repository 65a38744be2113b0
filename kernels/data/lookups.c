#include "kernels/data/lookups.h"

#include <string.h>

#include "base/arithmetic.h"
#include "kernels/data/loops.h"
#include "runtime/faults.h"

enum {
    TILE_ELEMENTS = 16384,
    /* Loops are made part of a row only if a tile still has this many rows. */
    FEWEST_ROWS = 8,
    MOST_PIECES = 16
};

void lookups_open(lookups *all, const simd *isa, const kernel_call *call, const view *indexed,
                  int first_index, int64_t block_elements)
{
    all->isa = isa;
    all->node = call->node;
    all->indexed = indexed;
    all->indices = &call->views[first_index];
    all->index_count = call->view_count - first_index;
    all->count = view_count(all->indices);
    all->outer =
        loop_nest_over(all->indices->shape, all->indices->rank, all->indices, all->index_count);
    const int64_t most = smaller(TILE_LOOKUPS, divide_up(TILE_ELEMENTS, block_elements));
    all->columns = loop_nest_pop(&all->outer, &all->column_axis);
    all->pieces =
        loop_nest_pop_short(&all->outer, smaller(MOST_PIECES, most / FEWEST_ROWS / all->columns));
    all->columns *= loop_nest_count(&all->pieces);
    all->rows = loop_nest_pop(&all->outer, &all->row_axis);
    all->tile_columns = smaller(all->columns, most);
    all->tile_rows = smaller(all->rows, most / all->tile_columns);
    all->tiles_down = divide_up(all->rows, all->tile_rows);
    all->tiles_across = divide_up(all->columns, all->tile_columns);
    all->tile_count = loop_nest_count(&all->outer) * all->tiles_down * all->tiles_across;
    atomic_init(&all->has_fault, false);
}

/* The job is for whole rows, and its indices are those of their first pieces. */
static bool add_pieces(const lookups *all, const view *indices, offset_job *job)
{
    const char *first = job->indices;
    const int64_t count = loop_nest_count(&all->pieces);
    job->columns /= count;
    bool is_in_range = true;
    for (int64_t piece = 0; piece < count; piece++, job->offsets += job->columns) {
        job->indices = first + loop_nest_offset(&all->pieces, indices, piece) * job->index_size;
        is_in_range &= all->isa->data->add_offsets(job);
    }
    return is_in_range;
}

bool lookups_locate(lookups *all, int64_t index, lookup_tile *tile)
{
    const int64_t band = index / all->tiles_across;
    const int64_t column = index % all->tiles_across * all->tile_columns;
    const int64_t row = band % all->tiles_down * all->tile_rows;
    const int64_t outer = band / all->tiles_down;
    const int64_t rows = smaller(all->tile_rows, all->rows - row);
    const int64_t columns = smaller(all->tile_columns, all->columns - column);
    tile->first = (outer * all->rows + row) * all->columns + column;
    tile->count = rows * columns;
    tile->base = 0;
    memset(tile->offsets, 0, (size_t)tile->count * sizeof *tile->offsets);
    for (int i = 0; i < all->index_count; i++) {
        const view *indices = &all->indices[i];
        const int axis = (int)all->node->is.integers[0] + i;
        offset_job job = {tile->offsets, rows, columns, columns,
                          .index_size = (int64_t)onr_type_size(indices->type)};
        job.row_stride = indices->strides[all->row_axis];
        job.column_stride = indices->strides[all->column_axis];
        const int64_t start = loop_nest_offset(&all->outer, indices, outer) + row * job.row_stride +
                              column * job.column_stride;
        job.indices = (const char *)indices->data + start * job.index_size;
        job.limit = all->indexed->shape[axis];
        job.stride = all->indexed->strides[axis] * (int64_t)onr_type_size(all->indexed->type);
        const bool has_pieces = all->pieces.rank > 0;
        if (!has_pieces && job.column_stride == 0 && (rows == 1 || job.row_stride == 0)) {
            job.offsets = &tile->base;
            job.rows = job.columns = 1;
        }
        if (!(has_pieces ? add_pieces(all, indices, &job) : all->isa->data->add_offsets(&job))) {
            atomic_store(&all->has_fault, true);
            return false;
        }
    }
    return true;
}

onr_status lookups_status(const lookups *all)
{
    if (!atomic_load(&all->has_fault)) {
        return ONR_OK;
    }
    const view *first = all->indices;
    const loop_nest loops = loop_nest_over(first->shape, first->rank, first, all->index_count);
    for (int64_t lookup = 0; lookup < all->count; lookup++) {
        for (int i = 0; i < all->index_count; i++) {
            const view *indices = &all->indices[i];
            const int axis = (int)all->node->is.integers[0] + i;
            const int64_t size = all->indexed->shape[axis];
            const int64_t index = key_at((int64_t)onr_type_size(indices->type), indices->data,
                                         loop_nest_offset(&loops, indices, lookup));
            if (index < -size || index >= size) {
                return fail_for_index(all->node, index, axis, size);
            }
        }
    }
    return fail(ONR_ERROR_INPUT, "the indices changed while they were being read");
}
