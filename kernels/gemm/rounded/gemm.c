/* GEMM in a 16-bit format, for matmul and convolution. */
#include "kernels/conv/geometry.h"
#include "kernels/gemm/conversion.h"
#include "kernels/gemm/panels.h"
#include "kernels/gemm/rounded/rounded.h"

typedef struct rounded_gemm {
    const operand_format *format;
    conversion rows;
    gemm words;
} rounded_gemm;

static size_t bind_rounded(const kernel_call *call)
{
    rounded_gemm *p = call->state;
    (call->node->is.op == OP_MATMUL ? describe_matmul : describe_convolution)(call,
                                                                              &p->rows.source);
    p->format = ((const epilogue *)call->parameters)->format;
    p->rows.convert = p->format->convert_rows;
    return conversion_bind(call, &p->rows, &p->words, epilogue_bind(call, &p->words.result));
}

static void run_task(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const rounded_gemm *p = call->state;
    const gemm *g = &p->words;
    gemm_task t = gemm_task_at(g, call->scratch, call->views[2].data, index);
    const region part = t.part;
    const operand_scales scales = {conversion_take_rows(call, &p->rows, &t, worker),
                                   p->format->survey_panel ? gemm_column_words(call, g, part)
                                                           : NULL};
    microkernel_job job = gemm_result_job(call, part);
    job.post_ops = &scales;
    gemm_multiply(g, &t, p->format->microkernel, job);
    epilogue_run(call, &g->result, part, worker);
}

static onr_status run_rounded(const kernel_call *call)
{
    const rounded_gemm *p = call->state;
    conversion_begin(call, &p->rows);
    gemm_run_tasks(&p->words, call->workers, run_task, call);
    return ONR_OK;
}

#define ROUNDED_KERNEL(name)                                         \
    {                                                                \
        name, sizeof(rounded_gemm), bind_rounded, .run = run_rounded \
    }

void lower_rounded_matmul(const simd *isa, cpu_precision precision, lowering *l, const group *fused)
{
    static const kernel kernels[] = {[PRECISION_BF16] = ROUNDED_KERNEL("matmul_bf16"),
                                     [PRECISION_I16] = ROUNDED_KERNEL("matmul_i16")};
    value x = fused->anchor;
    anchor_step step = {&kernels[precision], .order = order_row_major(),
                        .format = operand_format_for(isa, precision)};
    step.operands[0] = lower_operand_rows(l, operand(x, 0));
    step.operands[1] = lower_rounded_panels(l, x, gemm_panels(isa), DEPTH_OF_MATRIX, precision);
    lower_with_epilogue(isa, l, fused, &step);
}

void lower_rounded_convolution(const simd *isa, cpu_precision precision, lowering *l,
                               const group *fused)
{
    static const kernel kernels[] = {[PRECISION_BF16] = ROUNDED_KERNEL("convolution_bf16"),
                                     [PRECISION_I16] = ROUNDED_KERNEL("convolution_i16")};
    value x = fused->anchor;
    anchor_step step = {&kernels[precision], .order = order_channels_last(x->shape.rank),
                        .format = operand_format_for(isa, precision), .leaves_gaps = true,
                        .may_overwrite_residual = true};
    step.operands[0] = lower_windows(l, x);
    step.operands[1] = lower_rounded_panels(l, x, gemm_panels(isa), DEPTH_TAPS_OUTSIDE, precision);
    lower_with_epilogue(isa, l, fused, &step);
}
