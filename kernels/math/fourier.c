/* The Fourier transform of each row, with a row in each lane of a vector. It has no simpler form of
 * tolerable cost, so the reference back end uses it too, with the loops of plain C. */
#include "graph/ops/fourier.h"

#include <math.h>
#include <string.h>

#include "kernels/loop_nest.h"
#include "kernels/math/loops.h"
#include "kernels/math/lowerings.h"

enum {
    /* Roughly, for each number of a span. */
    FLOATS_READ = 32,
    /* Past this, the buffers of a wide vector would cost more memory than they save time. */
    LONGEST_WIDE_SPAN = 1 << 16
};

/* ---- Tables ---- */

/* exp(-2 pi i turn / whole). Quarter turns are taken out first, which makes them exact. */
static fft_factor root_of_unity(int64_t turn, int64_t whole)
{
    const int64_t quarters = (4 * turn + whole / 2) / whole;
    const double angle = M_PI_2 * (double)(4 * turn - quarters * whole) / (double)whole;
    fft_factor root = {cos(angle), sin(angle)};
    for (int64_t i = 0; i < quarters; i++) {
        root = (fft_factor){-root.imaginary, root.real};
    }
    return (fft_factor){root.real, -root.imaginary};
}

static size_t buffer_bytes(const math_loops *loops, int64_t span)
{
    return memory_align((size_t)(2 * span * loops->double_lanes) * sizeof(fft_factor));
}

/* Bluestein's filter is the transform of the chirp's conjugate, mirrored around zero. */
static onr_status prepare_chirp(const fft_tables *tables)
{
    const int64_t span = tables->span;
    memset(tables->filter, 0, (size_t)span * sizeof *tables->filter);
    int64_t square = 0;
    for (int64_t j = 0; j < tables->length; j++) {
        const fft_factor root = root_of_unity(square, 2 * tables->length);
        tables->chirp[j] = root;
        tables->filter[j] = (fft_factor){root.real / (double)span, -root.imaginary / (double)span};
        tables->filter[(span - j) % span] = tables->filter[j];
        square = (square + 2 * j + 1) % (2 * tables->length);
    }
    const math_loops *loops = simd_plain.math;
    fft_rows filter = {.count = span, .stride = 2, .parts = 2, .part_stride = 1};
    for (int64_t lane = 0; lane < loops->double_lanes; lane++) {
        filter.starts[lane] = tables->filter;
    }
    void *scratch = memory_allocate_aligned(buffer_bytes(loops, span));
    if (!scratch) {
        return fail_memory();
    }
    const fft_tables whole_span = {.length = span, .span = span, .roots = tables->roots};
    loops->transform(&(fft_job){&whole_span, true, false, 1, filter, filter, scratch});
    memory_free(scratch);
    return ONR_OK;
}

static void release_tables(const kernel_call *call)
{
    fft_tables *tables = call->persistent_state;
    memory_free(tables->roots);
    *tables = (fft_tables){0};
}

/* The roots' allocation also holds the other two arrays. */
static onr_status prepare_tables(const kernel_call *call, int64_t length)
{
    fft_tables *tables = call->persistent_state;
    release_tables(call);
    const int64_t span = fourier_span(length);
    const int64_t count = span == length ? span : 2 * span + length;
    fft_factor *block = memory_allocate_aligned((size_t)count * sizeof *block);
    if (!block) {
        return fail_memory();
    }
    *tables = (fft_tables){.length = length, .span = span, .roots = block};
    for (int64_t turn = 0; turn < span; turn++) {
        block[turn] = root_of_unity(turn, span);
    }
    if (span == length) {
        return ONR_OK;
    }
    tables->filter = block + span;
    tables->chirp = block + 2 * span;
    const onr_status status = prepare_chirp(tables);
    if (status != ONR_OK) {
        release_tables(call);
    }
    return status;
}

/* ---- The step ---- */

typedef struct fourier_state {
    const math_loops *loops;
    loop_nest rows;
    int64_t row_count;
    int64_t group_count; /* A group fills the lanes. */
    size_t buffer_bytes;
    bool has_worker_buffers; /* Or else there are so few groups that each has its own. */
} fourier_state;

/* Spare lanes repeat the last row. */
static fft_rows rows_of(const fourier_state *state, const view *v, int64_t first)
{
    const int axis = v->rank - 2;
    fft_rows rows = {.count = v->shape[axis],
                     .stride = v->strides[axis],
                     .parts = v->shape[axis + 1],
                     .part_stride = v->strides[axis + 1]};
    for (int64_t lane = 0; rows.count > 0 && lane < state->loops->double_lanes; lane++) {
        const int64_t row = smaller(first + lane, state->row_count - 1);
        rows.starts[lane] = (char *)v->data + loop_nest_offset(&state->rows, v, row) *
                                                  (int64_t)onr_type_size(v->type);
    }
    return rows;
}

static void transform_groups(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const fourier_state *state = call->state;
    const int64_t lanes = state->loops->double_lanes;
    const size_t buffer = (size_t)(state->has_worker_buffers ? worker : first);
    for (int64_t row = first * lanes; row < end * lanes; row += lanes) {
        state->loops->transform(
            &(fft_job){.tables = call->persistent_state,
                       .is_double = call->views->type == ONR_TYPE_FLOAT64,
                       .is_inverse = fourier_is_inverse(call->node),
                       .rows = smaller(lanes, state->row_count - row),
                       .input = rows_of(state, &call->views[1], row),
                       .output = rows_of(state, &call->views[0], row),
                       .scratch = (char *)call->scratch + buffer * state->buffer_bytes});
    }
}

static onr_status bind_fourier(const kernel_call *call, size_t *scratch_size)
{
    fourier_state *state = call->state;
    const fft_tables *tables = call->persistent_state;
    const int64_t length = call->sizes[0];
    const onr_status status = tables->length == length ? ONR_OK : prepare_tables(call, length);
    state->rows = loop_nest_over(call->views->shape, call->views->rank - 2, call->views, 2);
    state->row_count = loop_nest_count(&state->rows);
    const bool is_narrow =
        state->row_count <= simd_plain.math->double_lanes || tables->span > LONGEST_WIDE_SPAN;
    state->loops = is_narrow ? simd_plain.math : isa_of(call)->math;
    state->group_count = divide_up(state->row_count, state->loops->double_lanes);
    state->buffer_bytes = buffer_bytes(state->loops, tables->span);
    state->has_worker_buffers = pool_size(call->workers) < state->group_count;
    *scratch_size =
        (size_t)smaller(pool_size(call->workers), state->group_count) * state->buffer_bytes;
    return status;
}

static onr_status run_fourier(const kernel_call *call)
{
    const fourier_state *state = call->state;
    const fft_tables *tables = call->persistent_state;
    run_ranges(call->workers, state->group_count, FLOATS_READ * tables->span, transform_groups,
               (void *)call);
    return ONR_OK;
}

static const kernel fourier_kernel = {"fourier",
                                      sizeof(fourier_state),
                                      .run = run_fourier,
                                      .try_to_bind = bind_fourier,
                                      .persistent_state_size = sizeof(fft_tables),
                                      .release = release_tables};

void lower_fourier(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const placement signals = lower_operand(l, operand(x, 0));
    /* A transform along an outer axis is swapped back, which then takes no copy. */
    const axis_order order = order_by_rows(&signals);
    const placement placements[] = {lower_result(l, x, &order), signals};
    lower_step(isa, l, x, &fourier_kernel, placements, COUNT_OF(placements));
}
