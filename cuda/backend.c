#include "cuda/backend.h"

#include <pthread.h>
#include <string.h>

#include "cuda/driver/graphs.h"
#include "cuda/jit/compile.h"
#include "cuda/ops/product.h"
#include "graph/build.h"
#include "graph/composites/training.h"

/* ---- Lowering ---- */

/* Pointwise operators and casts come as fused groups instead. */
static node_lowering *const lowerings[OPCODE_COUNT] = {
    [OP_SIZES] = cuda_lower_sizes,
    [OP_IOTA] = cuda_lower_sequence,
    [OP_RANDOM] = cuda_lower_sequence,
    [OP_PAD] = cuda_lower_pad,
    [OP_CONCAT] = cuda_lower_concat,
    [OP_GATHER] = cuda_lower_gather,
    [OP_SCATTER_ADD] = cuda_lower_scatter,
    [OP_SCATTER_MULTIPLY] = cuda_lower_scatter,
    [OP_SCATTER_MINIMUM] = cuda_lower_scatter,
    [OP_SCATTER_MAXIMUM] = cuda_lower_scatter,
    [OP_SCATTER_REPLACE] = cuda_lower_scatter,
    [OP_CHECK_LABELS] = cuda_lower_labels,
    [OP_REDUCE_SUM] = cuda_lower_reduction,
    [OP_REDUCE_MEAN] = cuda_lower_reduction,
    [OP_REDUCE_PRODUCT] = cuda_lower_reduction,
    [OP_REDUCE_MINIMUM] = cuda_lower_reduction,
    [OP_REDUCE_MAXIMUM] = cuda_lower_reduction,
    [OP_ARG_MINIMUM] = cuda_lower_reduction,
    [OP_ARG_MAXIMUM] = cuda_lower_reduction,
    [OP_SORTED_ORDER] = cuda_lower_sorted_order,
    [OP_CUMULATIVE_SUM] = cuda_lower_cumulative,
    [OP_CUMULATIVE_PRODUCT] = cuda_lower_cumulative,
    [OP_RECURRENCE] = cuda_lower_cumulative,
    [OP_FOURIER] = cuda_lower_fourier,
    [OP_MAX_POOL] = cuda_lower_window,
    [OP_SUM_POOL] = cuda_lower_window,
    [OP_MAX_POOL_GRADIENT] = cuda_lower_window,
    [OP_MAX_POOL_TANGENT] = cuda_lower_window,
    [OP_SOFTMAX] = cuda_lower_softmax,
    [OP_LOG_SOFTMAX] = cuda_lower_softmax,
    [OP_LAYER_NORM] = cuda_lower_norm,
    [OP_RMS_NORM] = cuda_lower_norm,
    [OP_ATTENTION] = cuda_lower_attention,
    [OP_RECURRENT] = cuda_lower_recurrent,
    [OP_ATTENTION_STATISTICS] = cuda_lower_attention,
    [OP_ATTENTION_GRADIENT] = cuda_lower_attention_gradient,
    [OP_RECURRENT_GATES] = cuda_lower_recurrent,
    [OP_RECURRENT_GRADIENT] = cuda_lower_recurrent_gradient,
    [OP_NORM_GRADIENT] = cuda_lower_norm_gradient,
    [OP_SOFTMAX_GRADIENT] = cuda_lower_softmax,
    [OP_CROSS_ENTROPY] = cuda_lower_cross_entropy,
    [OP_ADAM] = cuda_lower_adam,
};

/* These may have an epilogue. */
static group_lowering *const products[OPCODE_COUNT] = {
    [OP_MATMUL] = cuda_lower_matmul,
    [OP_CONVOLUTION] = cuda_lower_convolution,
    [OP_CONVOLUTION_INPUT_GRADIENT] = cuda_lower_convolution,
    [OP_CONVOLUTION_WEIGHT_GRADIENT] = cuda_lower_convolution,
    [OP_BLOCK_MATMUL] = cuda_lower_block_matmul,
    [OP_BLOCK_MATMUL_GRADIENT] = cuda_lower_block_matmul,
};

/* For the composites whose kernels do not take every form. */
static bool (*const accepts[OPCODE_COUNT])(value x) = {
    [OP_ATTENTION] = cuda_accepts_attention,
    [OP_ATTENTION_STATISTICS] = cuda_accepts_attention,
    [OP_ATTENTION_GRADIENT] = cuda_accepts_attention_gradient,
    [OP_RECURRENT] = cuda_accepts_recurrent,
    [OP_RECURRENT_GATES] = cuda_accepts_recurrent,
    [OP_RECURRENT_GRADIENT] = cuda_accepts_recurrent,
    [OP_BLOCK_MATMUL] = cuda_accepts_block_matmul,
    [OP_BLOCK_MATMUL_GRADIENT] = cuda_accepts_block_matmul,
};

bool cuda_lowers(opcode op)
{
    return is_pointwise(op) || op == OP_CAST || lowerings[op] || products[op];
}

static bool has_kernel(const backend *self, value x)
{
    (void)self;
    return accepts[x->is.op] ? accepts[x->is.op](x) : cuda_lowers(x->is.op);
}

static bool can_fuse(const backend *self, value x)
{
    (void)self;
    return x->is.op != OP_IOTA;
}

static bool takes_epilogue(const backend *self, value x)
{
    if (!products[x->is.op] || (x->type != ONR_TYPE_FLOAT32 && !is_half(x->type))) {
        return false;
    }
    return !is_convolution(x->is.op) || cuda_convolution_takes_epilogue(self->kernels, x);
}

static bool keeps_members(const backend *self, const group *fused)
{
    return cuda_is_depthwise(fused->anchor) ||
           own_product_keeps_members(self->kernels, fused->anchor);
}

/* A lone cast is better read through, and a weight's is batched with the others. */
static bool takes_reduction(const backend *self, const group *fused, value reduction)
{
    if (!fused->anchor) {
        return fused->member_count > 1 || fused->result->is.op != OP_CAST;
    }
    return cuda_is_depthwise(fused->anchor) ||
           own_product_takes_reduction(self->kernels, fused, reduction);
}

static void lower(const backend *self, lowering *l, const group *fused)
{
    value x = fused->anchor;
    if (!x) {
        cuda_lower_pointwise(l, fused);
    } else if (products[x->is.op]) {
        products[x->is.op](self->kernels, l, fused);
    } else if (lowerings[x->is.op]) {
        lowerings[x->is.op](self->kernels, l, x);
    } else {
        graph_fail_with(x->graph, ONR_ERROR_UNSUPPORTED, "%s has no CUDA kernel",
                        opcode_name(x->is.op));
    }
}

static void emit_copy(const backend *self, lowering *l, value x, const placement *pair)
{
    (void)self;
    cuda_emit_copy(l, x, &pair[0], &pair[1]);
}

/* ---- GPUs ---- */

static const precision precisions[] = {
    {.name = "f32"},
    {.name = "tf32", .allows_tf32 = true},
    {.name = "f16", .matmul_type = ONR_TYPE_FLOAT16},
    {.name = "bf16", .matmul_type = ONR_TYPE_BFLOAT16},
};

/* The first to have TF32 and bfloat16. */
enum {
    AMPERE = 80
};

typedef struct gpu_backends {
    bool is_open;
    gpu_device gpu;
    accelerator accelerator;
    precision precisions[COUNT_OF(precisions)];
    backend backends[COUNT_OF(precisions)];
} gpu_backends;

static gpu_backends per_gpu[MAX_GPUS];

static onr_status open_backends(int ordinal, gpu_backends *s)
{
    onr_status status = s->gpu.context ? ONR_OK : gpu_open(ordinal, &s->gpu);
    status = status == ONR_OK ? compile_check(&s->gpu) : status;
    s->accelerator = (accelerator){&s->gpu.memory, queue_load,
                                   code_unload,    queue_open,
                                   queue_close,    queue_enter,
                                   queue_leave,    queue_copy,
                                   queue_wait,     graphs_are_wanted() ? graphs_replay : NULL,
                                   graphs_forget};
    for (size_t i = 0; i < COUNT_OF(precisions); i++) {
        s->precisions[i] = precisions[i];
        s->precisions[i].has_mma = s->gpu.architecture >= AMPERE;
        s->backends[i] = (backend){"cuda",
                                   &s->precisions[i],
                                   has_kernel,
                                   can_fuse,
                                   takes_epilogue,
                                   lower,
                                   emit_copy,
                                   .keeps_members = keeps_members,
                                   .takes_reduction = takes_reduction,
                                   .emit_batch = cuda_emit_batch,
                                   .expand = expand_gradient_by_scale,
                                   .accelerator = &s->accelerator,
                                   .matmul_type = precisions[i].matmul_type};
    }
    s->is_open = status == ONR_OK;
    return status;
}

onr_status cuda_device(int ordinal, const device **found)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    *found = NULL;
    if (ordinal >= MAX_GPUS) {
        return fail(ONR_ERROR_DEVICE, "there is no cuda:%d; at most %d GPUs can be used", ordinal,
                    MAX_GPUS);
    }
    gpu_backends *s = &per_gpu[ordinal];
    pthread_mutex_lock(&lock);
    onr_status status = s->is_open ? ONR_OK : open_backends(ordinal, s);
    pthread_mutex_unlock(&lock);
    *found = status == ONR_OK ? &s->gpu.memory : NULL;
    return status;
}

onr_status cuda_backend(const device *gpu, const char *precision_name, const backend **found)
{
    const gpu_backends *s = &per_gpu[gpu_of(gpu)->ordinal];
    *found = NULL;
    for (size_t i = 0; i < COUNT_OF(precisions); i++) {
        const precision *p = &precisions[i];
        if (strcmp(p->name, precision_name) != 0) {
            continue;
        }
        if ((p->allows_tf32 || p->matmul_type == ONR_TYPE_BFLOAT16) &&
            s->gpu.architecture < AMPERE) {
            return fail(ONR_ERROR_DEVICE, "%s (%s) is too old for %s; use f32 or f16", s->gpu.name,
                        s->gpu.model_name, p->name);
        }
        *found = &s->backends[i];
        return ONR_OK;
    }
    return fail(ONR_ERROR_UNSUPPORTED, "%s has no precision \"%s\"", s->gpu.name, precision_name);
}
