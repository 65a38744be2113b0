/* int8 GEMM, for quantized matmul and convolution, on the driver and microkernel that float32
 * uses. */
#include "base/arithmetic.h"
#include "graph/ops/window.h"
#include "kernels/conv/lowerings.h"
#include "kernels/gemm/conversion.h"
#include "kernels/gemm/int8/int8.h"
#include "kernels/gemm/int8/operands.h"
#include "kernels/gemm/int8/step.h"

typedef struct int8_gemm {
    gemm blocks;
    conversion rows; /* Unless A is in words already. */
    /* After the scratch of the epilogue and of those rows, each thread has a part's int32 sums and
     * then its row sums of A. */
    size_t shared_bytes;
    int64_t part_words;
    int64_t worker_words;
} int8_gemm;

static void describe(const kernel_call *call, gemm *g)
{
    (call->node->is.op == OP_INTEGER_MATMUL ? describe_matmul : describe_convolution)(call, g);
}

/* Runs the float32 describe function on a view of A that counts 32-bit words. */
static void describe_in_words(const kernel_call *call, gemm *g)
{
    const int64_t steps = gemm_loops_of(call)->steps;
    view views[] = {call->views[0], call->views[1], call->views[2]};
    view *a = &views[1];
    a->shape[a->rank - 1] /= steps;
    for (int axis = 0; axis < a->rank - 1; axis++) {
        a->strides[axis] /= steps;
    }
    kernel_call in_words = *call;
    in_words.views = views;
    describe(&in_words, g);
}

static size_t bind_blocks(const kernel_call *call)
{
    int8_gemm *state = call->state;
    gemm *g = &state->blocks;
    const simd *isa = epilogue_isa(call);
    const int64_t threads = pool_size(call->workers);
    state->shared_bytes = memory_align(epilogue_bind(call, &g->result));
    if (call->views[1].type == ONR_TYPE_UINT8 && gemm_loops_of(call)->steps < MAX_WORD_STEPS) {
        describe(call, &state->rows.source);
        state->rows.convert = int8_loops_for(isa)->widen_rows;
        state->shared_bytes = conversion_bind(call, &state->rows, g, state->shared_bytes);
    } else {
        describe_in_words(call, g);
        gemm_partition(g, isa, g->result.columns, threads);
    }
    state->part_words = gemm_largest_part(g);
    state->worker_words =
        round_up(state->part_words + state->part_words / isa->panel_columns, MEMORY_ALIGNMENT);
    return state->shared_bytes + (size_t)(threads * state->worker_words) * sizeof(int32_t);
}

static void sum_rows(const int8_gemm_loops *words, const gemm *g, const gemm_task *t,
                     int32_t a_zero, uint32_t *sums)
{
    for (int64_t row = 0; row < t->part.rows; row++) {
        sums[row] = (uint32_t)(-g->depth * words->steps * a_zero);
    }
    gemm_multiply(g, t, words->sum_rows, (microkernel_job){.output = (float *)sums});
}

static void multiply_part(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const int8_gemm *state = call->state;
    const gemm *g = &state->blocks;
    gemm_task t = gemm_task_at(g, call->views[1].data, call->views[2].data, index);
    const region part = t.part;
    if (state->rows.convert) {
        (void)conversion_take_rows(call, &state->rows, &t, worker);
    }
    uint32_t *own_scratch = (uint32_t *)((char *)call->scratch + state->shared_bytes);
    own_scratch += worker * state->worker_words;

    int8_epilogue post_ops = int8_epilogue_at(call, part.row, part.column);
    post_ops.column_sums = gemm_column_words(call, g, part);
    if (post_ops.b_zeros) {
        sum_rows(gemm_loops_of(call), g, &t, post_ops.a_zero, own_scratch + state->part_words);
        post_ops.row_sums = (const int32_t *)own_scratch + state->part_words;
    }
    microkernel_job job = {
        .output = post_ops.output, .output_stride = post_ops.stride, .post_ops = &post_ops};
    if (post_ops.stage >= STAGE_INT8) {
        job.output = (float *)own_scratch;
        job.output_stride = round_up(part.columns, g->isa->lanes);
    }
    gemm_multiply(g, &t, gemm_loops_of(call)->microkernel, job);
    epilogue_run(call, &g->result, part, worker);
}

static onr_status run_gemm(const kernel_call *call)
{
    const int8_gemm *state = call->state;
    if (state->rows.convert) {
        conversion_begin(call, &state->rows);
    }
    gemm_run_tasks(&state->blocks, call->workers, multiply_part, call);
    return ONR_OK;
}

static const kernel integer_matmul_kernel = {"integer_matmul", sizeof(int8_gemm), bind_blocks,
                                             .run = run_gemm};
static const kernel integer_convolution_kernel = {"integer_convolution", sizeof(int8_gemm),
                                                  bind_blocks, .run = run_gemm};

bool accepts_int8_matmul(value x)
{
    return operand(x, INT8_A)->type == ONR_TYPE_UINT8 &&
           (x->is.operand_count <= INT8_SCALES ||
            operand(x, INT8_SCALES)->type == ONR_TYPE_FLOAT32);
}

bool accepts_integer_convolution(value x)
{
    return accepts_int8_matmul(x) && accepts_convolution(x);
}

/* Rows that share no elements are widened as they are needed, and not in a step before. */
static bool has_separate_rows(value x)
{
    if (x->is.op == OP_INTEGER_MATMUL) {
        return true;
    }
    const shape *weight = &operand(x, INT8_B)->shape;
    return window_of(x).groups == 1 &&
           dim_is_always(shape_product(x->graph, weight, 2, weight->rank), 1);
}

static void lower_int8_gemm(const simd *isa, lowering *l, const group *fused, const kernel *k,
                            weight_kind kind)
{
    const int8_gemm_loops *words = int8_gemm_loops_for(isa);
    placement operands[2];
    operands[0] = lower_staged(isa, words, l, fused->anchor, has_separate_rows(fused->anchor));
    operands[1] = lower_int8_panels(isa, words, l, fused->anchor, kind);
    lower_int8_step(isa, words, l, fused, k, operands);
}

void lower_integer_matmul(const simd *isa, lowering *l, const group *fused)
{
    lower_int8_gemm(isa, l, fused, &integer_matmul_kernel, WEIGHT_MATRICES);
}

void lower_integer_convolution(const simd *isa, lowering *l, const group *fused)
{
    if (suits_depthwise(fused->anchor)) {
        lower_int8_depthwise(isa, l, fused);
    } else if (suits_int8_narrow_groups(isa, fused->anchor)) {
        lower_int8_narrow_groups(isa, l, fused);
    } else if (suits_int8_winograd(isa, l, fused->anchor)) {
        lower_int8_winograd(isa, l, fused);
    } else {
        lower_int8_gemm(isa, l, fused, &integer_convolution_kernel, WEIGHT_FILTERS);
    }
}
