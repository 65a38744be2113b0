/* The Fourier transform of each row, for every floating type. Its inverse is the forward transform
 * with the real and imaginary parts exchanged on the way in and on the way out. */
#include "graph/ops/fourier.h"

#include "base/arithmetic.h"
#include "kernels/nn/fft.h"
#include "kernels/reference/kernels.h"

enum {
    NUMBERS_FOR_A_THREAD = 1 << 13
};

/* Each task takes a range of rows, and has two buffers of its own in the scratch memory. */
typedef struct fourier_state {
    int64_t row_count;
    int64_t task_count;
    int64_t rows_per_task;
} fourier_state;

/* Where one part of a row's first number lies. */
static char *start_of(const view *v, int64_t row, int part)
{
    int64_t position[MAX_RANK] = {0};
    position[v->rank - 1] = part;
    for (int axis = v->rank - 3; axis >= 0; axis--) {
        position[axis] = row % v->shape[axis];
        row /= v->shape[axis];
    }
    return view_element(v, v->rank, position);
}

static void load_row(const kernel_call *call, int64_t row, int lane, fft_number *signal,
                     double *reals)
{
    const view *x = &call->views[1];
    const int axis = x->rank - 2;
    for (int part = 0; x->shape[axis] > 0 && part < x->shape[axis + 1]; part++) {
        const bool is_real = part == fourier_is_inverse(call->node);
        load_doubles(x->type, start_of(x, row, part), x->strides[axis], x->shape[axis], reals);
        for (int64_t j = 0; j < x->shape[axis]; j++) {
            (*(is_real ? &signal[j].real : &signal[j].imaginary))[lane] = reals[j];
        }
    }
}

static void store_row(const kernel_call *call, int64_t row, int lane, const fft_number *spectrum,
                      double *reals)
{
    const view *y = &call->views[0];
    const int axis = y->rank - 2;
    for (int part = 0; part < y->shape[axis + 1]; part++) {
        const bool is_real = part == fourier_is_inverse(call->node);
        for (int64_t k = 0; k < y->shape[axis]; k++) {
            reals[k] = is_real ? spectrum[k].real[lane] : spectrum[k].imaginary[lane];
        }
        store_doubles(y->type, start_of(y, row, part), y->strides[axis], y->shape[axis], reals);
    }
}

static size_t task_bytes(const fft_tables *tables)
{
    return memory_align((size_t)tables->span * (2 * sizeof(fft_number) + sizeof(double)));
}

static void transform_rows(void *argument, int64_t task, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const fourier_state *state = call->state;
    const fft_tables *tables = call->persistent_state;
    fft_number *signal = (fft_number *)((char *)call->scratch + (size_t)task * task_bytes(tables));
    fft_number *spare = signal + tables->span;
    double *reals = (double *)(spare + tables->span);
    const int64_t end = smaller((task + 1) * state->rows_per_task, state->row_count);
    for (int64_t row = task * state->rows_per_task; row < end; row += FFT_LANES) {
        const int lanes = (int)smaller(FFT_LANES, end - row);
        for (int64_t j = 0; j < tables->length; j++) {
            signal[j] = (fft_number){0};
        }
        for (int lane = 0; lane < lanes; lane++) {
            load_row(call, row + lane, lane, signal, reals);
        }
        const fft_number *spectrum = fft_transform(tables, signal, spare);
        for (int lane = 0; lane < lanes; lane++) {
            store_row(call, row + lane, lane, spectrum, reals);
        }
    }
}

static onr_status bind_fourier(const kernel_call *call, size_t *scratch_size)
{
    fourier_state *state = call->state;
    fft_tables *tables = call->persistent_state;
    const view *y = &call->views[0];
    onr_status status = fft_prepare(tables, call->sizes[0]);
    if (status != ONR_OK) {
        return status;
    }
    state->row_count = view_count(y) / (y->shape[y->rank - 2] * y->shape[y->rank - 1]);
    const int64_t share = larger(divide_up(state->row_count, pool_size(call->workers)),
                                 NUMBERS_FOR_A_THREAD / tables->span);
    state->rows_per_task = round_up(share, FFT_LANES);
    state->task_count = divide_up(state->row_count, state->rows_per_task);
    *scratch_size = (size_t)state->task_count * task_bytes(tables);
    return ONR_OK;
}

static onr_status run_fourier(const kernel_call *call)
{
    const fourier_state *state = call->state;
    pool_run(call->workers, state->task_count, transform_rows, (void *)call);
    return ONR_OK;
}

static void release_fourier(const kernel_call *call)
{
    fft_release(call->persistent_state);
}

const kernel reference_fourier = {"fourier",
                                  sizeof(fourier_state),
                                  .run = run_fourier,
                                  .try_to_bind = bind_fourier,
                                  .persistent_state_size = sizeof(fft_tables),
                                  .release = release_fourier};
