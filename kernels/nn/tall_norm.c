#include "kernels/nn/tall_norm.h"

#include <math.h>

#include "base/arithmetic.h"

enum {
    SLAB_FLOATS = 4096, /* It stays in the L1 cache while it is measured. */
    LEAST_SLAB_ROWS = 64,
    LEAST_SLABS = 8,
    STATISTICS = 3
};

static int64_t slab_rows(int64_t columns)
{
    return larger(SLAB_FLOATS / columns, LEAST_SLAB_ROWS);
}

static int64_t slab_count(int64_t rows, int64_t columns)
{
    return divide_up(rows, slab_rows(columns));
}

bool is_tall_norm(int64_t rows, int64_t columns)
{
    return slab_count(rows, columns) >= LEAST_SLABS;
}

size_t tall_norm_bytes(int64_t matrices, int64_t rows, int64_t columns)
{
    return (size_t)(matrices * slab_count(rows, columns) * STATISTICS * columns) * sizeof(float);
}

typedef struct tall_call {
    const kernel_call *call;
    const tall_norm *norm;
    int64_t slabs; /* Of a matrix. */
} tall_call;

/* The slab's first row, counting through all the matrices. */
static int64_t first_row(const tall_call *t, int64_t slab)
{
    const lines_job *whole = &t->norm->first;
    return slab / t->slabs * whole->length + slab % t->slabs * slab_rows(whole->count);
}

static lines_job slab_job(const tall_call *t, int64_t slab)
{
    lines_job job = t->norm->first;
    const int64_t row = slab % t->slabs * slab_rows(job.count);
    job.input += first_row(t, slab) * job.stride;
    job.output += first_row(t, slab) * job.stride;
    job.length = smaller(slab_rows(job.count), job.length - row);
    job.scale.data += job.scale.is_splat ? 0 : row;
    job.bias.data += job.bias.is_splat ? 0 : row;
    job.statistics += slab * STATISTICS * job.count;
    return job;
}

static void measure_slabs(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const tall_call *t = argument;
    for (int64_t slab = first; slab < end; slab++) {
        const lines_job job = slab_job(t, slab);
        epilogue_isa(t->call)->nn->measure_columns(&job);
    }
}

/* Joins the moments of a column's slabs about the centre of the first, whose statistics then become
 * the column's. */
static void join_column(const lines_job *whole, float *first)
{
    const int64_t columns = whole->count;
    const int64_t height = slab_rows(columns);
    double sum = 0;
    double squares = 0;
    const float *slab = first;
    for (int64_t row = 0; row < whole->length; row += height, slab += STATISTICS * columns) {
        const double shift = (double)*slab - *first;
        const double shifts = shift * (double)smaller(height, whole->length - row);
        sum += slab[columns] + shifts;
        squares += slab[2 * columns] + shift * (2.0 * slab[columns] + shifts);
    }
    const double drift = whole->op == OP_LAYER_NORM ? sum / (double)whole->length : 0;
    const double variance = squares / (double)whole->length - drift * drift;
    const double mean = *first + drift;
    first[0] = (float)mean;
    first[columns] = (float)(mean - first[0]);
    first[2 * columns] = (float)(1 / sqrt((variance < 0 ? 0 : variance) + whole->epsilon));
}

static void join_columns(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const tall_call *t = argument;
    const lines_job *whole = &t->norm->first;
    for (int64_t column = first; column < end; column++) {
        float *matrix =
            whole->statistics + column / whole->count * t->slabs * STATISTICS * whole->count;
        join_column(whole, matrix + column % whole->count);
    }
}

static void write_slabs(void *argument, int64_t first, int64_t end, int worker)
{
    const tall_call *t = argument;
    for (int64_t slab = first; slab < end; slab++) {
        lines_job job = slab_job(t, slab);
        job.statistics -= slab % t->slabs * STATISTICS * job.count;
        epilogue_isa(t->call)->nn->rescale_columns(&job);
        if (t->norm->result) {
            const region part = {first_row(t, slab), 0, job.length, job.count};
            epilogue_run(t->call, t->norm->result, part, worker);
        }
    }
}

void tall_norm_run(const kernel_call *call, const tall_norm *norm)
{
    const int64_t columns = norm->first.count;
    tall_call t = {call, norm, slab_count(norm->first.length, columns)};
    const int64_t slab_cost = 2 * slab_rows(columns) * columns;
    run_ranges(call->workers, norm->matrices * t.slabs, slab_cost, measure_slabs, &t);
    run_ranges(call->workers, norm->matrices * columns, 16 * t.slabs, join_columns, &t);
    run_ranges(call->workers, norm->matrices * t.slabs, slab_cost, write_slabs, &t);
}
