/* The pointwise steps on 8-bit values that are no programs: table lookup, and quantized add and
 * multiply. Each keeps its operands' layout. */
#include "base/arithmetic.h"
#include "kernels/gemm/int8/loops.h"
#include "kernels/pointwise/lowerings.h"
#include "kernels/pointwise/program.h"
#include "kernels/workspace.h"

/* A lookup table is the last view, and is not looped over. */
static int looped_operands(value x)
{
    return x->is.op == OP_LOOK_UP ? 1 : x->is.operand_count;
}

static size_t bind_int8_pointwise(const kernel_call *call)
{
    matrix_loops *over = call->state;
    over->rows = loop_nest_over(call->views->shape, call->views->rank, call->views,
                                1 + looped_operands(call->node));
    over->columns = loop_nest_pop(&over->rows, &over->column_axis);
    return 0;
}

/* Where an element of the result, counted through its rows, lies in one of the views. */
static void *element_in(const kernel_call *call, int which, int64_t index)
{
    const matrix_loops *over = call->state;
    const view *v = &call->views[which];
    const int64_t offset = loop_nest_offset(&over->rows, v, index / over->columns) +
                           index % over->columns * v->strides[over->column_axis];
    return address_of(v->data, v->type, offset);
}

static int64_t step_in(const kernel_call *call, int which)
{
    return call->views[which].strides[((const matrix_loops *)call->state)->column_axis];
}

/* Takes as many whole rows as are evenly spaced, or else part of one. Returns the elements. */
static int64_t combine_rows(const kernel_call *call, int64_t first, int64_t end, int64_t count)
{
    const matrix_loops *over = call->state;
    const int inner = over->rows.rank - 1;
    const int64_t strip = over->rows.sizes[inner];
    const int axis = over->rows.axes[inner];
    combination_job job = {
        element_in(call, 0, first),
        .rows = 1,
        .columns = count,
        .a = {element_in(call, 1, first), call->views[1].strides[axis], step_in(call, 1)},
        .b = {element_in(call, 2, first), call->views[2].strides[axis], step_in(call, 2)},
        .how = combination_of(call->node),
        .is_signed = call->views->type == ONR_TYPE_INT8};
    if (count == over->columns) {
        job.rows = smaller((end - first) / count, strip - first / count % strip);
    }
    int8_loops_for(isa_of(call))->combine(&job);
    return job.rows * count;
}

static void compute_elements(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const int8_loops *loops = int8_loops_for(isa_of(call));
    const int64_t columns = ((const matrix_loops *)call->state)->columns;
    while (first < end) {
        int64_t count = smaller(end - first, columns - first % columns);
        if (call->node->is.op == OP_LOOK_UP) {
            loops->look_up(element_in(call, 0, first), element_in(call, 1, first), count,
                           call->views[2].data);
        } else {
            count = combine_rows(call, first, end, count);
        }
        first += count;
    }
}

/* Threads get whole cache lines. */
static void compute_lines(void *argument, int64_t first, int64_t end, int worker)
{
    const int64_t count = view_count(((const kernel_call *)argument)->views);
    compute_elements(argument, first * MEMORY_ALIGNMENT, smaller(end * MEMORY_ALIGNMENT, count),
                     worker);
}

static onr_status run_int8_pointwise(const kernel_call *call)
{
    run_ranges(call->workers, divide_up(view_count(call->views), MEMORY_ALIGNMENT),
               MEMORY_ALIGNMENT, compute_lines, (void *)call);
    return ONR_OK;
}

static const kernel look_up_kernel = {"look_up", sizeof(matrix_loops), bind_int8_pointwise,
                                      .run = run_int8_pointwise};
static const kernel combination_kernel = {"quantized_pointwise", sizeof(matrix_loops),
                                          bind_int8_pointwise, .run = run_int8_pointwise};

/* With every operand dense in one order, each steps by 0 or 1 along a row. */
void lower_int8_pointwise(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const int count = looped_operands(x);
    placement now[MAX_POINTWISE_OPERANDS] = {0};
    for (int i = 0; i < count; i++) {
        now[i] = lower_operand(l, operand(x, i));
    }
    const axis_order order = order_like_operands(&x->shape, now, count);
    step_views views = {.count = 1};
    for (int i = 0; i < count; i++) {
        const placement dense = lower_operand_in(l, operand(x, i), &order);
        step_views_add(&views, &dense, x->shape.rank, &order);
    }
    if (count < x->is.operand_count) {
        const axis_order plain = order_row_major();
        views.placements[views.count++] = lower_operand_in(l, operand(x, count), &plain);
    }
    const placement result = lower_result(l, x, &order);
    views.placements[0] = placement_arranged(&result, &order);
    lower_step(isa, l, x, x->is.op == OP_LOOK_UP ? &look_up_kernel : &combination_kernel,
               views.placements, views.count);
}
