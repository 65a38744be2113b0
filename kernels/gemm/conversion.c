#include "kernels/gemm/conversion.h"

#include "base/arithmetic.h"
#include "kernels/workspace.h"

enum {
    BATCH = 64 /* Of the rows' offsets. */
};

/* A thread reuses its converted rows for as long as its tasks need the same ones. */
typedef struct converted_rows {
    int64_t first;                            /* Counting through all the groups. */
    _Alignas(MEMORY_ALIGNMENT) float words[]; /* After all the rows come their scales. */
} converted_rows;

static int64_t all_rows(const gemm *g)
{
    return lattice_count(&g->groups) * lattice_count(&g->rows);
}

size_t conversion_bind(const kernel_call *call, conversion *c, gemm *words, size_t used)
{
    const gemm *source = &c->source;
    const int64_t threads = pool_size(call->workers);
    c->words = words;
    c->rows_at = (int64_t)memory_align(used);
    c->runs_at = workspace_add(&c->rows_at, lattice_count(&source->runs), sizeof(int64_t));
    words->run_length = divide_up(lattice_count(&source->runs) * source->run_length, 2);
    c->row_words = round_up(words->run_length, MEMORY_ALIGNMENT / sizeof(float));
    words->matrices = source->matrices;
    lattice_append(&words->rows, lattice_count(&source->rows), c->row_words);
    lattice_append(&words->groups, lattice_count(&source->groups), 0);
    gemm_partition(words, epilogue_isa(call), words->result.columns, threads);

    const int64_t task_rows = round_up(divide_up(words->batch_rows, words->row_blocks), TILE_ROWS);
    c->held_rows = words->splits_rows ? task_rows : all_rows(words);
    c->worker_bytes = sizeof(converted_rows);
    (void)workspace_add(&c->worker_bytes, c->held_rows * (c->row_words + 1), sizeof(float));
    return (size_t)(c->rows_at + c->worker_bytes * (words->splits_rows ? threads : 1));
}

static converted_rows *rows_of(const kernel_call *call, const conversion *c, int worker)
{
    return (converted_rows *)((char *)call->scratch + c->rows_at + c->worker_bytes * worker);
}

static int64_t *run_offsets(const kernel_call *call, const conversion *c)
{
    return (int64_t *)((char *)call->scratch + c->runs_at);
}

static float *scales_of(const conversion *c, converted_rows *held)
{
    return held->words + c->held_rows * c->row_words;
}

static void convert_rows(const kernel_call *call, const conversion *c, int64_t first, int64_t end,
                         converted_rows *held)
{
    const gemm *source = &c->source;
    const view *a = &call->views[1];
    const int64_t group_rows = lattice_count(&source->rows);
    int64_t rows[BATCH];
    microkernel_job job = {.rows = rows,
                           .runs = run_offsets(call, c),
                           .run_count = lattice_count(&source->runs),
                           .run_length = source->run_length,
                           .output_stride = c->row_words};
    for (int64_t row = first; row < end; row += job.row_count) {
        job.row_count = smaller(BATCH, smaller(end - row, group_rows - row % group_rows));
        job.a = address_of(a->data, a->type, lattice_offset(&source->groups, row / group_rows));
        job.output = held->words + (row - held->first) * c->row_words;
        lattice_offsets(&source->rows, row % group_rows, job.row_count, rows);
        c->convert(&job, scales_of(c, held) + (row - held->first));
    }
}

typedef struct shared_conversion {
    const kernel_call *call;
    const conversion *how;
} shared_conversion;

static void convert_shared_rows(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const shared_conversion *s = argument;
    convert_rows(s->call, s->how, first, end, rows_of(s->call, s->how, 0));
}

void conversion_begin(const kernel_call *call, const conversion *c)
{
    lattice_offsets(&c->source.runs, 0, lattice_count(&c->source.runs), run_offsets(call, c));
    if (c->words->splits_rows) {
        for (int worker = 0; worker < pool_size(call->workers); worker++) {
            rows_of(call, c, worker)->first = -1;
        }
        return;
    }
    rows_of(call, c, 0)->first = 0;
    run_ranges(call->workers, all_rows(c->words), 2 * c->words->depth, convert_shared_rows,
               &(shared_conversion){call, c});
}

const float *conversion_take_rows(const kernel_call *call, const conversion *c, gemm_task *t,
                                  int worker)
{
    const gemm *g = c->words;
    const int64_t first = t->part.column / g->columns * lattice_count(&g->rows) + t->part.row;
    converted_rows *held = rows_of(call, c, g->splits_rows ? worker : 0);
    if (g->splits_rows && held->first != first) {
        held->first = first;
        convert_rows(call, c, first, first + t->part.rows, held);
    }
    t->a = held->words + (first - held->first) * c->row_words;
    t->part.row = 0;
    return scales_of(c, held) + (first - held->first);
}
