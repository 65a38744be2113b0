/* Quantisation, dequantisation and the flip of a sign, each of which keeps its operand's layout. */
#include "base/arithmetic.h"
#include "kernels/integer/integer.h"
#include "kernels/integer/loops.h"
#include "kernels/program.h"

static size_t bind_conversion(const kernel_call *call)
{
    sweep *over = call->state;
    over->rows = nest_over(call->views->shape, call->views->rank, call->views, call->view_count);
    over->columns = nest_pop(&over->rows, &over->column_axis);
    return 0;
}

static void *element_in_sweep(const sweep *over, const view *v, int64_t index)
{
    const int64_t offset = nest_offset(&over->rows, v, index / over->columns) +
                           index % over->columns * v->strides[over->column_axis];
    return (char *)v->data + offset * (int64_t)onr_type_size(v->type);
}

static void convert_elements(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const byte_loops *loops = byte_loops_for(isa_of(call));
    const sweep *over = call->state;
    const view *views = call->views;
    conversion_job job = {0};
    for (; first < end; first += job.count) {
        job.count = smaller(end - first, over->columns - first % over->columns);
        job.output = element_in_sweep(over, &views[0], first);
        job.input = element_in_sweep(over, &views[1], first);
        if (call->node->is.op == OP_FLIP_SIGN) {
            loops->flip_signs(job.output, job.input, job.count);
            continue;
        }
        job.scales = element_in_sweep(over, &views[2], first);
        job.scale_step = views[2].strides[over->column_axis];
        job.zeros = element_in_sweep(over, &views[3], first);
        job.zero_step = views[3].strides[over->column_axis];
        job.is_signed = views[3].type == ONR_TYPE_INT8;
        (call->node->is.op == OP_QUANTIZE ? loops->quantize : loops->dequantize)(&job);
    }
}

static onr_status run_conversion(const kernel_call *call)
{
    run_ranges(call->workers, view_count(call->views), 1, convert_elements, (void *)call);
    return ONR_OK;
}

static const kernel quantize_kernel = {"quantize", sizeof(sweep), bind_conversion,
                                       .run = run_conversion};
static const kernel dequantize_kernel = {"dequantize", sizeof(sweep), bind_conversion,
                                         .run = run_conversion};
static const kernel flip_sign_kernel = {"flip_sign", sizeof(sweep), bind_conversion,
                                        .run = run_conversion};

bool accepts_conversion(value x)
{
    return operand(x, 1)->type == ONR_TYPE_FLOAT32;
}

/* With every operand dense in one order, each steps by 0 or 1 along a row. */
static void lower_in_own_order(const simd *isa, lowering *l, value x, const kernel *k)
{
    const placement now = lower_operand(l, operand(x, 0));
    const axis_order order = placement_order(&now);
    step_views views = {.count = 1};
    for (int i = 0; i < x->is.operand_count; i++) {
        const placement dense = lower_operand_in(l, operand(x, i), &order);
        step_views_add(&views, &dense, x->shape.rank, &order);
    }
    const placement result = lower_result(l, x, &order);
    views.placements[0] = placement_arranged(&result, &order);
    lower_step(isa, l, x, k, views.placements, views.count);
}

void lower_conversion(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    lower_in_own_order(isa, l, x, x->is.op == OP_QUANTIZE ? &quantize_kernel : &dequantize_kernel);
}

void lower_flip_sign(const simd *isa, lowering *l, const group *fused)
{
    lower_in_own_order(isa, l, fused->result, &flip_sign_kernel);
}
