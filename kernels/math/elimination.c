/* Determinants and inverses, with each matrix on one thread. They are computed in double. */
#include "kernels/loop_nest.h"
#include "kernels/math/loops.h"
#include "kernels/math/lowerings.h"
#include "kernels/pointwise/loops.h"

enum {
    /* Matrices up to the first size share a vector's lanes, and those up to the second do if they
     * fill them. */
    LARGEST_TINY_SIZE = 6,
    LARGEST_SMALL_SIZE = 16,
    /* Those are converted together, about this many elements at a time. */
    BATCH_ELEMENTS = 1024,
    FLOATS_FOR_A_PIVOT = 16
};

typedef struct elimination_state {
    elimination_job batch;
    size_t work_bytes;
    size_t buffer_bytes;     /* The work space, and then a batch of matrices. */
    bool has_worker_buffers; /* Or else there are so few matrices that each has its own. */
} elimination_state;

static void eliminate_range(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const elimination_state *state = call->state;
    const simd *isa = isa_of(call);
    const onr_type type = call->views->type;
    elimination_job job = state->batch;
    const int64_t elements = job.size * job.size;
    const int64_t results = job.inverts ? elements : 1;
    char *buffer = (char *)call->scratch +
                   (size_t)(state->has_worker_buffers ? worker : first) * state->buffer_bytes;
    job.scratch = (double *)buffer;
    job.matrices = (double *)(buffer + state->work_bytes);
    for (int64_t at = first; at < end; at += job.count) {
        job.count = smaller(job.count, end - at);
        const char *x = (char *)call->views[1].data + (size_t)(at * elements) * onr_type_size(type);
        char *y = (char *)call->views[0].data + (size_t)(at * results) * onr_type_size(type);
        isa->elements->convert(type, x, 1, ONR_TYPE_FLOAT64, job.matrices, 1, job.count * elements);
        isa->math->eliminate(&job);
        isa->elements->convert(ONR_TYPE_FLOAT64, job.matrices, 1, type, y, 1, job.count * results);
    }
}

static size_t bind_elimination(const kernel_call *call)
{
    elimination_state *state = call->state;
    elimination_job *batch = &state->batch;
    const int64_t count = call->views[1].shape[0];
    const int64_t size = call->views[1].shape[1];
    const int64_t lanes = isa_of(call)->math->double_lanes;
    batch->size = size;
    batch->inverts = call->node->is.op == OP_INVERSE;
    batch->shares_lanes =
        size <= LARGEST_TINY_SIZE || (size <= LARGEST_SMALL_SIZE && count >= lanes);
    batch->count = batch->shares_lanes ? round_up(BATCH_ELEMENTS / (size * size), lanes) : 1;
    state->work_bytes = (size_t)elimination_scratch(batch) * sizeof(double);
    state->buffer_bytes =
        state->work_bytes + memory_align((size_t)(batch->count * size * size) * sizeof(double));
    state->has_worker_buffers = pool_size(call->workers) < count;
    return (size_t)smaller(pool_size(call->workers), count) * state->buffer_bytes;
}

static onr_status run_elimination(const kernel_call *call)
{
    const int64_t size = call->views[1].shape[1];
    const int64_t cost = size * (FLOATS_FOR_A_PIVOT + smaller(size * size, INT32_MAX));
    run_ranges(call->workers, call->views[1].shape[0], cost, eliminate_range, (void *)call);
    return ONR_OK;
}

static const kernel elimination_kernel = {"elimination", sizeof(elimination_state),
                                          bind_elimination, .run = run_elimination};

void lower_elimination(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order order = order_row_major();
    const placement matrices = lower_operand_in(l, operand(x, 0), &order);
    const placement placements[] = {lower_result(l, x, &order), matrices};
    lower_step(isa, l, x, &elimination_kernel, placements, COUNT_OF(placements));
}
