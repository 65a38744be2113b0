/* A pointwise program as a step of its own: its loops, and their division among threads. */
#include <stdlib.h>

#include "base/arithmetic.h"
#include "kernels/pointwise/program.h"

enum {
    ITEM_BYTES = 8 * BLOCK_BYTES,
    /* A block across a transposed input is this wide, so that it uses whole cache lines of it. */
    TRANSPOSED_COLUMNS = 64,
    MAX_FOLDED_PIECES = 16,
    MAX_FOLDED_COLUMNS = BLOCK_BYTES / sizeof(onr_string)
};

/* A strip of a few short rows would be mostly overhead, so it becomes one row of a longer strip. */
static void fold_short_axes(matrix_loops *over)
{
    over->folded = loop_nest_pop_short(
        &over->rows, smaller(MAX_FOLDED_PIECES, MAX_FOLDED_COLUMNS / over->columns));
    over->columns *= loop_nest_count(&over->folded);
}

static bool has_transposed_input(const kernel_call *call, const matrix_loops *over)
{
    const int row_axis = over->rows.axes[over->rows.rank - 1];
    bool has = false;
    for (int i = 1; over->folded.rank == 0 && i < call->view_count; i++) {
        const int64_t *strides = call->views[i].strides;
        has |=
            strides[row_axis] == 1 && llabs(strides[over->column_axis]) >= TRANSPOSED_COLUMNS / 4;
    }
    return has;
}

size_t program_bind(const kernel_call *call)
{
    const program *code = call->parameters;
    program_step *step = call->state;
    matrix_loops *over = &step->over;
    over->rows =
        loop_nest_over(call->views->shape, call->views->rank, call->views, call->view_count);
    over->columns = loop_nest_pop(&over->rows, &over->column_axis);
    fold_short_axes(over);

    const int64_t elements = ITEM_BYTES / code->widest;
    step->rows = loop_nest_count(&over->rows);
    step->item_columns =
        smaller(over->columns, has_transposed_input(call, over) ? TRANSPOSED_COLUMNS : elements);
    step->item_rows = elements / step->item_columns;
    step->items_across = divide_up(over->columns, step->item_columns);
    step->item_count = divide_up(step->rows, step->item_rows) * step->items_across;
    return program_scratch(code, call->workers);
}

static void run_items(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const program_step *step = call->state;
    while (first < end) {
        const int64_t across = first % step->items_across;
        region part = {first / step->items_across * step->item_rows, across * step->item_columns,
                       step->item_rows, step->item_columns};
        /* Neighbours in memory are run together. */
        int64_t taken = 1;
        if (step->items_across == 1) {
            taken = end - first;
            part.rows *= taken;
        } else if (step->item_rows == 1) {
            taken = smaller(end - first, step->items_across - across);
            part.columns *= taken;
        }
        part.rows = smaller(part.rows, step->rows - part.row);
        part.columns = smaller(part.columns, step->over.columns - part.column);
        program_run(call->parameters, &step->over, call, part, worker);
        first += taken;
    }
}

onr_status program_run_whole(const kernel_call *call)
{
    const program *code = call->parameters;
    const program_step *step = call->state;
    if (step->item_count == 1) {
        /* Spares a tiny step the divisions, which would take as long as its arithmetic. */
        program_run(code, &step->over, call, (region){0, 0, step->rows, step->over.columns}, 0);
        return ONR_OK;
    }
    run_ranges(call->workers, step->item_count,
               ITEM_BYTES / (int64_t)sizeof(float) * (code->length + code->input_count), run_items,
               (void *)call);
    return ONR_OK;
}
