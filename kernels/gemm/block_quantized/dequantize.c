/* Dequantizes rows of codes as they are stored: those gathered from an embedding table, or a whole
 * weight for a matmul that sums across its rows. */
#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "kernels/gemm/block_quantized/block_quantized.h"
#include "kernels/gemm/block_quantized/packing.h"
#include "kernels/loop_nest.h"
#include "kernels/simd/block_quantized/loops.h"

enum {
    VIEW_RESULT,
    VIEW_CODES,
    VIEW_SCALES,
    VIEW_ZERO_POINTS
};

typedef struct dequantization {
    const block_loops *loops;
    loop_nest rows;
    int64_t depth;
    int64_t runs; /* In a row. */
    code_row form;
} dequantization;

static size_t bind_dequantize(const kernel_call *call)
{
    dequantization *d = call->state;
    const block_weight w = block_weight_of(call->node);
    const int last = call->views->rank - 1;
    bool has_dot = false;
    d->loops = block_loops_for(isa_of(call), &has_dot);
    d->rows = loop_nest_over(call->views->shape, last, call->views, call->view_count);
    d->depth = call->views->shape[last];
    d->runs = divide_up(d->depth, MAX_CODE_RUN);
    d->form = (code_row){.bits = w.format.bits,
                         .is_packed = w.codes->type == ONR_TYPE_UINT8,
                         .sign_bit = code_sign_bit(w.codes->type),
                         .block_size = smaller(w.format.size, d->depth),
                         .levels = codebook_levels(w.format.codebook),
                         .has_float_zero_points =
                             w.zero_points && onr_type_is_floating(w.zero_points->type)};
    return 0;
}

static void *row_of(const kernel_call *call, int which, int64_t row)
{
    const dequantization *d = call->state;
    const view *whole = &call->views[which];
    return (char *)whole->data +
           loop_nest_offset(&d->rows, whole, row) * (int64_t)onr_type_size(whole->type);
}

static void dequantize_runs(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const dequantization *d = call->state;
    code_row source = d->form;
    for (int64_t run = first; run < end; run++) {
        const int64_t row = run / d->runs;
        const int64_t start = run % d->runs * MAX_CODE_RUN;
        source.codes = row_of(call, VIEW_CODES, row);
        source.scales = row_of(call, VIEW_SCALES, row);
        source.zero_points =
            call->view_count > VIEW_ZERO_POINTS ? row_of(call, VIEW_ZERO_POINTS, row) : NULL;
        d->loops->dequantize_row(row_of(call, VIEW_RESULT, row), &source, start,
                                 smaller(MAX_CODE_RUN, d->depth - start));
    }
}

static onr_status run_dequantize(const kernel_call *call)
{
    const dequantization *d = call->state;
    run_ranges(call->workers, loop_nest_count(&d->rows) * d->runs, smaller(d->depth, MAX_CODE_RUN),
               dequantize_runs, (void *)call);
    return ONR_OK;
}

static const kernel dequantize_kernel = {"block_dequantize", sizeof(dequantization),
                                         bind_dequantize, .run = run_dequantize};

bool accepts_block_dequantize(value x)
{
    const block_weight w = block_weight_of(x);
    const onr_type zeros = w.zero_points ? w.zero_points->type : w.codes->type;
    return !w.groups && !type_is_compact_float(w.codes->type) &&
           (zeros == w.codes->type || zeros == ONR_TYPE_FLOAT32);
}

void lower_block_dequantize(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order order = order_row_major();
    placement placements[VIEW_ZERO_POINTS + 1];
    for (int i = 0; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_operand_rows(l, operand(x, i));
    }
    placements[VIEW_RESULT] = lower_result(l, x, &order);
    lower_step(isa, l, x, &dequantize_kernel, placements, 1 + x->is.operand_count);
}
