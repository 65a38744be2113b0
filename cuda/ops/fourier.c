/* The Fourier transform, as a launch for each stage of cuda/kernels/fourier.cu. */
#include "graph/ops/fourier.h"

#include "cuda/ops/families.h"

static bool uses_chirp(const fourier_arguments *arguments)
{
    return arguments->span.size != arguments->length;
}

/* The chirp's filter is transformed with the signals, as one more row. */
static int64_t scratch_numbers(const fourier_arguments *arguments)
{
    return (arguments->rows.count + uses_chirp(arguments)) * arguments->span.size;
}

static onr_status bind_fourier(const kernel_call *call, size_t *scratch_size)
{
    fourier_arguments *arguments = call->state;
    const int axis = call->views->rank - 2;
    loops_merge(call->views, 2, axes_between(0, axis), &arguments->rows, arguments->views);
    for (int i = 0; i < 2; i++) {
        const view *v = &call->views[i];
        arguments->signals[i] = (fourier_signal){v->shape[axis], v->strides[axis],
                                                 v->shape[axis + 1], v->strides[axis + 1]};
    }
    arguments->length = call->sizes[0];
    arguments->span = loops_divisor(fourier_span(arguments->length));
    arguments->sign = fourier_is_inverse(call->node) ? -1 : 1;
    /* The kernel squares an index in 64 bits. */
    if (arguments->length > UINT32_MAX ||
        arguments->rows.count > MAX_ELEMENTS / arguments->span.size) {
        return fail(ONR_ERROR_MEMORY, "the transform is too large for the GPU");
    }
    *scratch_size = (size_t)scratch_numbers(arguments) * 2 * sizeof(complex_number);
    return ONR_OK;
}

/* What a stage writes, the next one reads. */
static onr_status launch_stage(const kernel_call *call, fourier_stage stage, int64_t count)
{
    fourier_arguments *arguments = call->state;
    arguments->stage = stage;
    arguments->count = count;
    onr_status status = queue_launch_elements(call, function_of(call), count, arguments);
    complex_number *written = arguments->to;
    arguments->to = arguments->from;
    arguments->from = written;
    return status;
}

static onr_status launch_passes(const kernel_call *call, int64_t count)
{
    fourier_arguments *arguments = call->state;
    onr_status status = ONR_OK;
    for (int64_t left = arguments->span.size; status == ONR_OK && left > 1;) {
        arguments->radix = fourier_radix(left);
        arguments->done = loops_divisor(arguments->span.size / left);
        left /= arguments->radix;
        arguments->left = loops_divisor(left);
        status = launch_stage(call, FOURIER_PASS, count);
    }
    return status;
}

static onr_status run_fourier(const kernel_call *call)
{
    fourier_arguments *arguments = call->state;
    const int64_t with_filter = scratch_numbers(arguments);
    const int64_t signals_alone = arguments->rows.count * arguments->span.size;
    loops_set_pointers(call->views, 2, arguments->views);
    arguments->from = call->scratch;
    arguments->to = arguments->from + with_filter;
    onr_status status = launch_stage(call, FOURIER_LOAD, with_filter);
    status = status == ONR_OK ? launch_passes(call, with_filter) : status;
    if (uses_chirp(arguments)) {
        status = status == ONR_OK ? launch_stage(call, FOURIER_FILTER, signals_alone) : status;
        status = status == ONR_OK ? launch_passes(call, signals_alone) : status;
    }
    return status == ONR_OK ? launch_stage(call, FOURIER_STORE, signals_alone) : status;
}

static const kernel fourier_kernel = {"fourier", sizeof(fourier_arguments), .run = run_fourier,
                                      .try_to_bind = bind_fourier};

void cuda_lower_fourier(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    placement placements[2];
    const int count = cuda_place_row_major(l, x, placements);
    text declarations = {0};
    declare_type(&declarations, "element", x->type);
    cuda_emit(l, &fourier_kernel, x, code_add(l, x, "fourier", &declarations, source_of_fourier),
              placements, count);
}
