/* The squared distances between the rows of two matrices. The second is read by columns, so a
 * weight is transposed once. */
#include <string.h>

#include "kernels/loop_nest.h"
#include "kernels/math/loops.h"
#include "kernels/math/lowerings.h"

enum {
    /* A block of y stays in the L2 cache while it meets a block of rows. */
    Y_BLOCK_BYTES = 128 << 10,
    BLOCK_ROWS = 96,
    /* This many rows pay for a copy of it, which is aligned and spreads over the cache. */
    LEAST_ROWS_TO_COPY = 16
};

typedef struct distance_state {
    int64_t block_bytes; /* Along a row of the result. */
    int64_t row_blocks;
    int64_t column_blocks;
    int64_t copy_stride; /* In bytes, or 0 if y is read in place. */
} distance_state;

static void measure_blocks(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const distance_state *state = call->state;
    const view *views = call->views;
    const int64_t size = (int64_t)onr_type_size(views->type);
    const int64_t row_bytes = views->shape[1] * size;
    const int64_t depth = views[1].shape[1];
    for (int64_t block = first; block < end; block++) {
        const int64_t row = block % state->row_blocks * BLOCK_ROWS;
        const int64_t offset = block / state->row_blocks * state->block_bytes;
        distance_job job = {.is_double = views->type == ONR_TYPE_FLOAT64,
                            .rows = smaller(BLOCK_ROWS, views->shape[0] - row),
                            .depth = depth,
                            .column_bytes = smaller(state->block_bytes, row_bytes - offset),
                            .x = (const char *)views[1].data + row * depth * size,
                            .x_stride = depth * size,
                            .y = (const char *)views[2].data + (depth > 0 ? offset : 0),
                            .y_stride = row_bytes,
                            .output = (char *)views->data + row * row_bytes + offset,
                            .output_stride = row_bytes};
        if (state->copy_stride > 0) {
            char *copy = (char *)call->scratch + worker * depth * state->copy_stride;
            for (int64_t k = 0; (block == first || row == 0) && k < depth; k++) {
                memcpy(copy + k * state->copy_stride, job.y + k * row_bytes,
                       (size_t)job.column_bytes);
            }
            job.y = copy;
            job.y_stride = state->copy_stride;
        }
        isa_of(call)->math->measure_distances(&job);
    }
}

static size_t bind_distances(const kernel_call *call)
{
    distance_state *state = call->state;
    const view *result = call->views;
    const int64_t depth = call->views[1].shape[1];
    const int64_t row_bytes = result->shape[1] * (int64_t)onr_type_size(result->type);
    const int64_t tile_bytes = isa_of(call)->panel_columns * (int64_t)sizeof(float);
    const int64_t tiles = larger(Y_BLOCK_BYTES / tile_bytes / larger(depth, 1), 1);
    state->block_bytes = smaller(tiles * tile_bytes, row_bytes);
    state->row_blocks = divide_up(result->shape[0], BLOCK_ROWS);
    state->column_blocks = divide_up(row_bytes, state->block_bytes);
    if (result->shape[0] >= LEAST_ROWS_TO_COPY && depth > 0) {
        state->copy_stride =
            (divide_up(state->block_bytes, MEMORY_ALIGNMENT) | 1) * MEMORY_ALIGNMENT;
    }
    return (size_t)(pool_size(call->workers) * depth * state->copy_stride);
}

static onr_status run_distances(const kernel_call *call)
{
    const distance_state *state = call->state;
    const int64_t *sizes = call->views[1].shape;
    const int64_t passes = divide_up(smaller(sizes[0], BLOCK_ROWS), DISTANCE_TILE_ROWS);
    const int64_t cost = passes * (sizes[1] + 1) * state->block_bytes / (int64_t)sizeof(float);
    run_ranges(call->workers, state->row_blocks * state->column_blocks, cost, measure_blocks,
               (void *)call);
    return ONR_OK;
}

static const kernel distance_kernel = {"distances", sizeof(distance_state), bind_distances,
                                       .run = run_distances};

void lower_distances(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order by_rows = order_row_major();
    const axis_order by_columns = order_with_innermost(2, 0);
    placement placements[3] = {[1] = lower_operand_in(l, operand(x, 0), &by_rows)};
    placements[2] = lower_operand_in(l, operand(x, 1), &by_columns);
    placements[0] = lower_result(l, x, &by_rows);
    lower_step(isa, l, x, &distance_kernel, placements, COUNT_OF(placements));
}
