/* Rotary embedding (RoPE), in one pass and in its operand's layout. */
#include "base/arithmetic.h"
#include "graph/composites/attention.h"
#include "kernels/loop_nest.h"
#include "kernels/nn/loops.h"
#include "kernels/nn/lowerings.h"
#include "kernels/pointwise/loops.h"

enum {
    RESULT,
    INPUT,
    COSINES,
    SINES,
    VIEW_COUNT
};

enum {
    TILE_FLOATS = 4096 /* Rows that are converted stay in the L1 cache until they are rotated. */
};

typedef struct rotation {
    loop_nest runs;
    int row_axis;
    int64_t run_length;
} rotation;

static size_t bind_rotary(const kernel_call *call)
{
    rotation *r = call->state;
    r->runs = loop_nest_over(call->views->shape, call->views->rank - 1, call->views, VIEW_COUNT);
    r->run_length = loop_nest_pop(&r->runs, &r->row_axis);
    return 0;
}

static void *row_of(const kernel_call *call, int which, int64_t run, int64_t row)
{
    const rotation *r = call->state;
    const view *v = &call->views[which];
    const int64_t offset = loop_nest_offset(&r->runs, v, run) + row * v->strides[r->row_axis];
    return (char *)v->data + offset * (int64_t)onr_type_size(v->type);
}

static float_rows rows_of(const kernel_call *call, int which, int64_t run, int64_t row)
{
    const rotation *r = call->state;
    return (float_rows){row_of(call, which, run, row), call->views[which].strides[r->row_axis]};
}

static void convert_rows(const simd *isa, onr_type type, rotary_job *job)
{
    const bool is_dense = job->input.row_stride == job->width && job->output_stride == job->width;
    const int64_t stride = job->input.row_stride * (int64_t)onr_type_size(type);
    for (int64_t row = 0; row < (is_dense ? 1 : job->rows); row++) {
        isa->elements->convert(type, (const char *)job->input.data + row * stride, 1,
                               ONR_TYPE_FLOAT32, job->output + row * job->output_stride, 1,
                               is_dense ? job->rows * job->width : job->width);
    }
    job->input = (float_rows){job->output, job->output_stride};
}

static void rotate_rows(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const rotation *r = call->state;
    const view *views = call->views;
    const rotary_form form = (rotary_form)call->node->is.integers[0];
    const int64_t columns = views[COSINES].shape[views->rank - 1];
    rotary_job job = {.width = views->shape[views->rank - 1],
                      .pairs = form == ROTARY_WIDE_TABLES ? columns / 2 : columns,
                      .is_interleaved = form == ROTARY_INTERLEAVED,
                      .second_column = form == ROTARY_WIDE_TABLES ? columns / 2 : 0,
                      .output_stride = views[RESULT].strides[r->row_axis]};
    const int64_t most_rows = divide_up(TILE_FLOATS, job.width);
    for (; first < end; first += job.rows) {
        const int64_t run = first / r->run_length;
        const int64_t row = first % r->run_length;
        job.rows = smaller(smaller(end - first, r->run_length - row), most_rows);
        job.output = row_of(call, RESULT, run, row);
        job.input = rows_of(call, INPUT, run, row);
        job.cosines = rows_of(call, COSINES, run, row);
        job.sines = rows_of(call, SINES, run, row);
        if (views[INPUT].type != ONR_TYPE_FLOAT32) {
            convert_rows(isa_of(call), views[INPUT].type, &job);
        }
        isa_of(call)->nn->rotate(&job);
    }
}

static onr_status run_rotary(const kernel_call *call)
{
    const int64_t width = call->views->shape[call->views->rank - 1];
    run_ranges(call->workers, view_count(call->views) / width, width, rotate_rows, (void *)call);
    return ONR_OK;
}

static const kernel rotary_kernel = {"rotary", sizeof(rotation), bind_rotary, .run = run_rotary};

void lower_rotary(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    placement placements[VIEW_COUNT];
    placements[INPUT] = lower_operand_rows(l, stored_operand(fused));
    placements[COSINES] = lower_operand_rows(l, operand(x, 1));
    placements[SINES] = lower_operand_rows(l, operand(x, 2));
    const axis_order order = order_by_rows(&placements[INPUT]);
    placements[RESULT] = lower_result(l, x, &order);
    for (int i = 0; i < VIEW_COUNT; i++) {
        placements[i] = placement_arranged(&placements[i], &order);
    }
    lower_step(isa, l, x, &rotary_kernel, placements, VIEW_COUNT);
}
