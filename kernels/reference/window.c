/* Convolution, pooling and their derivatives, one element of the result at a time. */
#include <string.h>

#include "graph/ops/window.h"
#include "kernels/reference/kernels.h"

/* One tap of one window: where it lies in the input, the output and the weight. */
typedef struct window_tap {
    const kernel_call *call;
    window over;
    int64_t input[MAX_RANK];
    int64_t output[MAX_RANK];
    int64_t weight[MAX_RANK];
} window_tap;

static bool next_tap(window_tap *at)
{
    return position_advance(at->weight + 2, at->over.kernel, at->over.rank,
                            axes_between(0, at->over.rank));
}

/* Sets the input's spatial coordinates from the other two. False if they are in the padding. */
static bool locate_input(window_tap *at, const view *input)
{
    bool is_inside = true;
    for (int axis = 0; axis < at->over.rank; axis++) {
        int64_t along = at->output[2 + axis] * at->over.strides[axis] - at->call->sizes[axis] +
                        at->weight[2 + axis] * at->over.dilations[axis];
        is_inside &= along >= 0 && along < input->shape[2 + axis];
        at->input[2 + axis] = along;
    }
    return is_inside;
}

/* Likewise the output's, and returns false if no window has this tap there. */
static bool locate_output(window_tap *at, const view *output)
{
    bool exists = true;
    for (int axis = 0; axis < at->over.rank; axis++) {
        int64_t start = at->input[2 + axis] + at->call->sizes[axis] -
                        at->weight[2 + axis] * at->over.dilations[axis];
        at->output[2 + axis] = start / at->over.strides[axis];
        exists &= start >= 0 && start % at->over.strides[axis] == 0 &&
                  at->output[2 + axis] < output->shape[2 + axis];
    }
    return exists;
}

static number add_element(number total, const view *v, const int64_t *position)
{
    return number_add_product(total, number_load(v, v->rank, position), number_from(1));
}

/* Each function below computes one element of the result. Its position is in both `at->input` and
 * `at->output`. */

/* ---- Convolution ---- */

static number convolve(window_tap *at, const view *input, const view *weight)
{
    number total = number_from(0);
    at->input[1] = at->output[1] / (weight->shape[0] / at->over.groups) * weight->shape[1];
    at->weight[0] = at->output[1];
    do {
        if (locate_input(at, input)) {
            total =
                number_add_dot(total, input, at->input, 1, weight, at->weight, 1, weight->shape[1]);
        }
    } while (next_tap(at));
    return total;
}

static number input_gradient(window_tap *at, const view *output, const view *weight)
{
    number total = number_from(0);
    int64_t outputs = weight->shape[0] / at->over.groups;
    at->output[1] = at->input[1] / weight->shape[1] * outputs;
    at->weight[0] = at->output[1];
    at->weight[1] = at->input[1] % weight->shape[1];
    do {
        if (locate_output(at, output)) {
            total = number_add_dot(total, output, at->output, 1, weight, at->weight, 0, outputs);
        }
    } while (next_tap(at));
    return total;
}

static number weight_gradient(window_tap *at, const view *input, const view *output)
{
    const view *weight = &at->call->views[0];
    number total = number_from(0);
    memcpy(at->weight, at->input, sizeof at->weight);
    memset(at->output, 0, sizeof at->output);
    at->output[1] = at->weight[0];
    at->input[0] = 0;
    at->input[1] += at->weight[0] / (weight->shape[0] / at->over.groups) * weight->shape[1];
    do {
        if (locate_input(at, input)) {
            total =
                number_add_dot(total, input, at->input, 0, output, at->output, 0, input->shape[0]);
        }
    } while (
        position_advance(at->output, output->shape, output->rank, axes_between(2, output->rank)));
    return total;
}

/* ---- Pooling ---- */

static number sum_window(window_tap *at, const view *input, const view *unused)
{
    (void)unused;
    number total = number_from(0);
    do {
        total = locate_input(at, input) ? add_element(total, input, at->input) : total;
    } while (next_tap(at));
    return total;
}

/* Sets the position of the first maximum in the output's window. False if all is padding. */
static bool find_maximum(window_tap at, const view *input, int64_t *winner)
{
    bool is_found = false;
    number best = {0};
    memset(at.weight, 0, sizeof at.weight);
    do {
        if (!locate_input(&at, input)) {
            continue;
        }
        number next = number_load(input, input->rank, at.input);
        if (!is_found || number_beats(false, input->type, next, best)) {
            is_found = true;
            best = next;
            memcpy(winner, at.input, sizeof at.input);
        }
    } while (next_tap(&at));
    return is_found;
}

/* For the pool itself `source` is the input too. */
static number take_at_maximum(window_tap *at, const view *input, const view *source)
{
    int64_t winner[MAX_RANK];
    if (find_maximum(*at, input, winner)) {
        return number_load(source, source->rank, winner);
    }
    return source == input ? number_lowest(input->type) : number_from(0);
}

static number max_pool_gradient(window_tap *at, const view *input, const view *output)
{
    number total = number_from(0);
    int64_t winner[MAX_RANK];
    do {
        if (locate_output(at, output) && find_maximum(*at, input, winner) &&
            memcmp(winner, at->input, sizeof winner) == 0) {
            total = add_element(total, output, at->output);
        }
    } while (next_tap(at));
    return total;
}

static onr_status run_window(const kernel_call *call)
{
    static number (*const elements[OPCODE_COUNT])(window_tap *, const view *, const view *) = {
        [OP_CONVOLUTION] = convolve,
        [OP_CONVOLUTION_INPUT_GRADIENT] = input_gradient,
        [OP_CONVOLUTION_WEIGHT_GRADIENT] = weight_gradient,
        [OP_SUM_POOL] = sum_window,
        [OP_MAX_POOL] = take_at_maximum,
        [OP_MAX_POOL_TANGENT] = take_at_maximum,
        [OP_MAX_POOL_GRADIENT] = max_pool_gradient,
    };
    window_tap at = {.call = call, .over = window_of(call->node)};
    int64_t position[MAX_RANK] = {0};
    do {
        memcpy(at.input, position, sizeof position);
        memcpy(at.output, position, sizeof position);
        memset(at.weight, 0, sizeof at.weight);
        number_store(
            &call->views[0], position,
            elements[call->node->is.op](&at, &call->views[1], &call->views[call->view_count - 1]));
    } while (next_element(position, &call->views[0]));
    return ONR_OK;
}

const kernel reference_window = {.name = "reference_window", .run = run_window};
