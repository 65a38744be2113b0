#include "kernels/gemm/gemv.h"

#include "base/arithmetic.h"

enum {
    /* The most vectors for each loop. Packing a transposed B is slow, so dot products gain longer.
     */
    MAX_SCALED_ROWS = 4,
    MAX_NARROW_DEPTH = 64,
    MAX_DOT_ROWS = 16,
    MAX_DOT_COLUMNS = 4,
    /* A dot product ends in a sum across lanes, which costs as much as this depth of a panel. */
    DEPTH_PER_DOT_PRODUCT = 8,
    MIN_SHORT_ROWS = 64, /* Fewer would not repay arranging B. */
    /* What several vectors read of the matrix in turn, and so should stay in the L1 cache. */
    PIECE_ELEMENTS = 4096,
    /* Shorter runs of a row would defeat the processor's prefetcher. */
    SCALED_PIECE = 1024
};

bool gemv_suits_columns(int64_t columns, int64_t depth)
{
    return columns <= MAX_DOT_COLUMNS && depth >= columns * DEPTH_PER_DOT_PRODUCT;
}

bool gemv_has_short_rows(const simd *isa, onr_type type, int64_t columns, int64_t depth)
{
    return depth > 0 && larger(columns, depth) <= isa->lanes / 2 / words_in(type);
}

typedef struct axis {
    int64_t size;
    int64_t stride;
} axis;

static axis axis_from_end(const view *v, int place)
{
    return (axis){v->shape[v->rank - place], v->strides[v->rank - place]};
}

static bool is_contiguous(int64_t size, int64_t stride)
{
    return stride == 1 || size <= 1;
}

/* Sets the sizes and strides for vectors that are the rows of A, or else the columns of B. */
static void describe_vectors(const kernel_call *call, gemv *thin, bool by_rows)
{
    const view *vectors = &call->views[by_rows ? 1 : 2];
    const view *matrix = &call->views[by_rows ? 2 : 1];
    const int inner = by_rows ? 1 : 2;
    const int outer = by_rows ? 2 : 1;
    thin->has_few_rows = by_rows;
    thin->outputs = axis_from_end(call->views, inner).size;
    thin->matrix_step = axis_from_end(matrix, inner).stride;
    thin->job = (gemv_job){.vectors = axis_from_end(vectors, outer).size,
                           .vector_step = axis_from_end(vectors, outer).stride,
                           .vector_stride = axis_from_end(vectors, inner).stride,
                           .depth = axis_from_end(vectors, inner).size,
                           .matrix_stride = axis_from_end(matrix, outer).stride,
                           .output_step = axis_from_end(call->views, outer).stride,
                           .output_stride = axis_from_end(call->views, inner).stride};
}

static bool suits_short_rows(const gemv *thin, onr_type type)
{
    const gemv_job *job = &thin->job;
    return !thin->has_few_rows && is_contiguous(job->depth, job->matrix_stride) &&
           thin->matrix_step == job->depth && thin->outputs >= MIN_SHORT_ROWS &&
           gemv_has_short_rows(thin->problem->isa, type, job->vectors, job->depth);
}

static bool suits_dot_products(const gemv *thin)
{
    return thin->has_few_rows ? thin->problem->batch_rows <= MAX_DOT_ROWS
                              : gemv_suits_columns(thin->job.vectors, thin->job.depth);
}

static bool suits_scaled_rows(const gemv *thin)
{
    /* Long sums of few outputs wait on one another, unless a tile interleaves them. */
    const bool is_deep =
        thin->job.depth > MAX_NARROW_DEPTH && thin->outputs <= thin->problem->isa->lanes;
    const int64_t most_rows = is_deep ? 1 : MAX_SCALED_ROWS;
    return is_contiguous(thin->outputs, thin->matrix_step) &&
           is_contiguous(thin->outputs, thin->job.output_stride) &&
           (thin->has_few_rows ? thin->problem->batch_rows <= most_rows : thin->job.vectors == 1);
}

/* Returns whether the strides allow one of the loops, and the vectors are few enough for it. */
static bool choose_loop(const kernel_call *call, gemv *thin)
{
    const typed_gemm_loops *loops = thin->problem->isa->gemm->by_type[call->views->type];
    gemv_job *job = &thin->job;
    if (suits_short_rows(thin, call->views->type)) {
        thin->loop = loops->short_rows;
        thin->piece = PIECE_ELEMENTS;
        return true;
    }
    if (is_contiguous(job->depth, job->vector_stride) &&
        is_contiguous(job->depth, job->matrix_stride)) {
        thin->loop = loops->dot_products;
        job->matrix_stride = thin->matrix_step;
        thin->piece = round_up(PIECE_ELEMENTS / larger(job->depth, 1) + 1, 4);
        return suits_dot_products(thin);
    }
    const int64_t share = divide_up(thin->outputs, pool_size(call->workers));
    thin->loop = loops->scaled_rows;
    thin->piece = smaller(SCALED_PIECE, round_up(share, MEMORY_ALIGNMENT));
    return suits_scaled_rows(thin);
}

bool gemv_bind(const kernel_call *call, const gemm *problem, gemv *thin)
{
    thin->problem = problem;
    /* Columns come first, since dot products with them round a row alike in any batch. The loops
     * for few rows do not: they may sum in another order than a packed matmul of more rows. */
    describe_vectors(call, thin, false);
    if (!choose_loop(call, thin)) {
        describe_vectors(call, thin, true);
        if (!choose_loop(call, thin)) {
            return false;
        }
    }
    thin->batches = loop_nest_over(call->views->shape, call->views->rank - 2, call->views, 3);
    thin->element_size = (int64_t)onr_type_size(call->views->type);
    thin->pieces = divide_up(thin->outputs, thin->piece);
    return true;
}

typedef struct gemv_call {
    const kernel_call *call;
    const gemv *thin;
} gemv_call;

static void finish_piece(const gemv_call *both, int64_t batch, int64_t first, int64_t count,
                         int worker)
{
    const kernel_call *call = both->call;
    const gemv *thin = both->thin;
    const region part = thin->has_few_rows
                            ? (region){batch * thin->job.vectors, first, thin->job.vectors, count}
                            : (region){batch * thin->outputs + first, 0, count, thin->job.vectors};
    const microkernel_job job = gemm_result_job(call, part);
    thin->problem->isa->gemm->finish_rows(&job.finish, job.output, job.output_stride, part.rows,
                                          part.columns);
    epilogue_run(call, &thin->problem->result, part, worker);
}

static void multiply_pieces(void *argument, int64_t first, int64_t end, int worker)
{
    const gemv_call *both = argument;
    const gemv *thin = both->thin;
    const view *result = both->call->views;
    const view *vectors = &result[thin->has_few_rows ? 1 : 2];
    const view *matrix = &result[thin->has_few_rows ? 2 : 1];
    const epilogue *after = both->call->parameters;
    const bool has_epilogue =
        after->bias || after->residual || after->clamp.clamps || after->rest.length > 0;
    const int64_t size = thin->element_size;
    gemv_job job = thin->job;
    for (int64_t index = first; index < end; index++) {
        const int64_t batch = thin->pieces > 1 ? index / thin->pieces : index;
        const int64_t start = (index - batch * thin->pieces) * thin->piece;
        const int64_t in_vectors = loop_nest_offset(&thin->batches, vectors, batch);
        const int64_t in_matrix =
            loop_nest_offset(&thin->batches, matrix, batch) + start * thin->matrix_step;
        const int64_t in_result =
            loop_nest_offset(&thin->batches, result, batch) + start * job.output_stride;
        job.matrix = (const char *)matrix->data + in_matrix * size;
        job.count = smaller(thin->piece, thin->outputs - start);
        job.vector = (const char *)vectors->data + in_vectors * size;
        job.output = (char *)result->data + in_result * size;
        thin->loop(&job);
        if (has_epilogue) {
            finish_piece(both, batch, start, job.count, worker);
        }
    }
}

void gemv_run(const kernel_call *call, const gemv *thin)
{
    const int64_t cost =
        (thin->job.depth + 1) * smaller(thin->piece, thin->outputs) * thin->job.vectors;
    run_ranges(call->workers, loop_nest_count(&thin->batches) * thin->pieces, cost, multiply_pieces,
               &(gemv_call){call, thin});
}
