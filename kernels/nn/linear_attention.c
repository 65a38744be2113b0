/* Linear attention. The columns of a head's state are independent, so a task takes a panel of them
 * through all the tokens, while it stays in the L1 cache. */
#include "base/arithmetic.h"
#include "graph/composites/attention.h"
#include "kernels/data/copy.h"
#include "kernels/loop_nest.h"
#include "kernels/nn/loops.h"
#include "kernels/nn/lowerings.h"

/* The axes of the operands that have tokens. */
enum {
    TOKEN_AXIS,
    BATCH_AXIS,
    HEAD_AXIS,
    ROW_AXIS
};

static const view *operand_view(const kernel_call *call, int which)
{
    return &call->views[1 + which];
}

static size_t panel_bytes(const kernel_call *call)
{
    const int64_t depth = operand_view(call, LINEAR_STATE)->shape[2];
    return memory_align((size_t)(depth * isa_of(call)->panel_columns) * sizeof(float));
}

static size_t bind_linear_attention(const kernel_call *call)
{
    return panel_bytes(call) * (size_t)pool_size(call->workers);
}

typedef struct head_panel {
    const kernel_call *call;
    int64_t sequence;
    int64_t head;
    int64_t column;
} head_panel;

static float *in_matrix(const head_panel *p, const view *v)
{
    return (float *)v->data + p->sequence * v->strides[0] + p->head * v->strides[1] + p->column;
}

static const float *in_token(const head_panel *p, int which, int64_t token)
{
    const view *v = operand_view(p->call, which);
    return (const float *)v->data + token * v->strides[TOKEN_AXIS] +
           p->sequence * v->strides[BATCH_AXIS] + p->head * v->strides[HEAD_AXIS];
}

static void attend_in_panel(const head_panel *p, float *scratch)
{
    const kernel_call *call = p->call;
    const simd *isa = isa_of(call);
    const view *initial = operand_view(call, LINEAR_STATE);
    const view *queries = operand_view(call, LINEAR_QUERIES);
    const int64_t tokens = queries->shape[TOKEN_AXIS];
    const int64_t width = initial->shape[3];
    float *result = in_matrix(p, call->views);
    token_job job = {.depth = initial->shape[2],
                     .columns = smaller(isa->panel_columns, width - p->column),
                     .before = in_matrix(p, initial),
                     .before_stride = initial->strides[2],
                     .decay_step = operand_view(call, LINEAR_DECAYS)->strides[ROW_AXIS],
                     .query_stride = queries->strides[ROW_AXIS],
                     .query_count = queries->shape[ROW_AXIS],
                     .output_stride = width};
    if (tokens == 0) {
        copy_matrix(sizeof(float), job.depth, job.columns, (matrix){(char *)result, width, 1},
                    (matrix){(char *)job.before, job.before_stride, 1});
    }
    for (int64_t token = 0; token < tokens; token++) {
        job.after = token + 1 < tokens ? scratch : result;
        job.after_stride = token + 1 < tokens ? isa->panel_columns : width;
        job.key = in_token(p, LINEAR_KEYS, token);
        job.values = in_token(p, LINEAR_VALUES, token) + p->column;
        job.decays = in_token(p, LINEAR_DECAYS, token);
        job.rate = call->view_count > 1 + LINEAR_RATES ? in_token(p, LINEAR_RATES, token) : NULL;
        job.queries = in_token(p, LINEAR_QUERIES, token);
        job.output = result + (job.depth + token * job.query_count) * width;
        isa->nn->attend_to_token(&job);
        job.before = job.after;
        job.before_stride = job.after_stride;
    }
}

static void attend_in_panels(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const int64_t *sizes = call->views->shape;
    const int64_t width = isa_of(call)->panel_columns;
    const int64_t panels = divide_up(sizes[3], width);
    for (int64_t i = first; i < end; i++) {
        const head_panel p = {call, i / panels / sizes[1], i / panels % sizes[1],
                              i % panels * width};
        attend_in_panel(&p, (float *)((char *)call->scratch + panel_bytes(call) * (size_t)worker));
    }
}

static onr_status run_linear_attention(const kernel_call *call)
{
    const int64_t *sizes = call->views->shape;
    const int64_t width = isa_of(call)->panel_columns;
    const view *keys = operand_view(call, LINEAR_KEYS);
    run_ranges(call->workers, sizes[0] * sizes[1] * divide_up(sizes[3], width),
               keys->shape[TOKEN_AXIS] * keys->shape[keys->rank - 1] * width, attend_in_panels,
               (void *)call);
    return ONR_OK;
}

static const kernel linear_attention_kernel = {"linear_attention", 0, bind_linear_attention,
                                               .run = run_linear_attention};

void lower_linear_attention(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order order = order_row_major();
    placement placements[1 + LINEAR_OPERANDS];
    for (int i = 0; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_operand_rows(l, operand(x, i));
    }
    placements[0] = lower_result(l, x, &order);
    lower_step(isa, l, x, &linear_attention_kernel, placements, 1 + x->is.operand_count);
}
