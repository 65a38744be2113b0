/* Kernels in which each result combines many elements. */
#include <math.h>
#include <string.h>

#include "graph/window.h"
#include "kernels/reference/kernels.h"

/* ---- Reductions ---- */

static number neutral(opcode op, onr_type type)
{
    if (op == OP_REDUCE_MINIMUM) {
        return number_highest(type);
    }
    return op == OP_REDUCE_MAXIMUM ? number_lowest(type) : number_from(op == OP_REDUCE_PRODUCT);
}

/* A NaN wins, and stays. */
static bool beats(bool wants_least, onr_type type, number challenger, number best)
{
    if (isnan(best.real) || isnan(challenger.real)) {
        return !isnan(best.real);
    }
    return wants_least ? number_is_less(type, challenger, best)
                       : number_is_less(type, best, challenger);
}

static number combine(opcode op, onr_type type, number total, number next)
{
    if (op == OP_REDUCE_MINIMUM || op == OP_REDUCE_MAXIMUM) {
        return beats(op == OP_REDUCE_MINIMUM, type, next, total) ? next : total;
    }
    if (op == OP_REDUCE_PRODUCT) {
        return number_add_product((number){-0.0, 0}, total, next);
    }
    return number_add_product(total, next, number_from(1));
}

static number mean(onr_type type, number total, int64_t count)
{
    number result = {total.real / (double)count, 0};
    if (count > 0) {
        result.integer = type_is_unsigned(type)
                             ? (int64_t)((uint64_t)total.integer / (uint64_t)count)
                             : total.integer / count;
    }
    return result;
}

static onr_status run_reduce(const kernel_call *call)
{
    const view *result = &call->views[0];
    const view *x = &call->views[1];
    opcode op = call->node->is.op;
    int64_t count = view_count(x) / view_count(result);
    int64_t position[MAX_RANK] = {0};
    do {
        number total = neutral(op, x->type);
        for (int64_t i = 0; i < count; i++) {
            total = combine(op, x->type, total, number_load(x, x->rank, position));
            (void)position_advance(position, x->shape, x->rank,
                                   (axis_set)call->node->is.integers[0]);
        }
        number_store(result, position, op == OP_REDUCE_MEAN ? mean(x->type, total, count) : total);
    } while (next_element(position, result));
    return ONR_OK;
}

const kernel reference_reduce = {.name = "reference_reduce", .run = run_reduce};

static onr_status run_arg_reduce(const kernel_call *call)
{
    const view *result = &call->views[0];
    const view *x = &call->views[1];
    int64_t axis = call->node->is.integers[0];
    bool last_wins = call->node->is.integers[1];
    int64_t position[MAX_RANK] = {0};
    do {
        number best = {0};
        int64_t winner = 0;
        for (int64_t i = 0; i < x->shape[axis]; i++) {
            position[axis] = last_wins ? x->shape[axis] - 1 - i : i;
            number next = number_load(x, x->rank, position);
            if (i == 0 || beats(call->node->is.op == OP_ARG_MINIMUM, x->type, next, best)) {
                best = next;
                winner = position[axis];
            }
        }
        position[axis] = 0;
        number_store(result, position, number_from(winner));
    } while (next_element(position, result));
    return ONR_OK;
}

const kernel reference_arg_reduce = {.name = "reference_arg_reduce", .run = run_arg_reduce};

/* ---- Sums of products ---- */

/* Adds the products of `count` pairs, which start at these positions and run along these axes. */
static number add_dot(number total, const view *a, const int64_t *a_at, int a_axis, const view *b,
                      const int64_t *b_at, int b_axis, int64_t count)
{
    enum {
        BLOCK = 128
    };
    const char *a_start = view_element(a, a->rank, a_at);
    const char *b_start = view_element(b, b->rank, b_at);
    int64_t a_stride = a->strides[a_axis];
    int64_t b_stride = b->strides[b_axis];
    int64_t size = (int64_t)onr_type_size(a->type);
    for (int64_t done = 0; done < count; done += BLOCK) {
        int64_t length = count - done < BLOCK ? count - done : BLOCK;
        if (onr_type_is_floating(a->type)) {
            double reals[2][BLOCK];
            load_reals(a->type, a_start + done * a_stride * size, a_stride, length, reals[0]);
            load_reals(b->type, b_start + done * b_stride * size, b_stride, length, reals[1]);
            for (int64_t i = 0; i < length; i++) {
                total.real += reals[0][i] * reals[1][i];
            }
        } else {
            int64_t whole[2][BLOCK];
            load_integers(a->type, a_start + done * a_stride * size, a_stride, length, whole[0]);
            load_integers(b->type, b_start + done * b_stride * size, b_stride, length, whole[1]);
            for (int64_t i = 0; i < length; i++) {
                total =
                    number_add_product(total, number_from(whole[0][i]), number_from(whole[1][i]));
            }
        }
    }
    return total;
}

static onr_status run_matmul(const kernel_call *call)
{
    const view *result = &call->views[0];
    const view *a = &call->views[1];
    int last = result->rank - 1;
    int64_t position[MAX_RANK] = {0};
    do {
        int64_t row[MAX_RANK];
        int64_t column[MAX_RANK];
        memcpy(row, position, sizeof row);
        memcpy(column, position, sizeof column);
        row[last] = 0;
        column[last - 1] = 0;
        number_store(result, position,
                     add_dot(number_from(0), a, row, last, &call->views[2], column, last - 1,
                             a->shape[last]));
    } while (next_element(position, result));
    return ONR_OK;
}

const kernel reference_matmul = {.name = "reference_matmul", .run = run_matmul};

/* ---- Convolution and pooling ---- */

/* Sets the spatial coordinates of the input under this tap, and returns false if it is padding. */
static bool locate_tap(const kernel_call *call, const window *over, const int64_t *position,
                       const int64_t *tap, int64_t *source)
{
    bool is_inside = true;
    for (int axis = 0; axis < over->rank; axis++) {
        int64_t along = position[2 + axis] * over->strides[axis] - call->sizes[axis] +
                        tap[axis] * over->dilations[axis];
        is_inside &= along >= 0 && along < call->views[1].shape[2 + axis];
        source[2 + axis] = along;
    }
    return is_inside;
}

static number slide_to(const kernel_call *call, const window *over, const int64_t *position)
{
    const view *x = &call->views[1];
    const view *weight = call->node->is.op == OP_CONVOLUTION ? &call->views[2] : NULL;
    opcode combiner = call->node->is.op == OP_MAX_POOL ? OP_REDUCE_MAXIMUM : OP_REDUCE_SUM;
    int64_t source[MAX_RANK] = {position[0], position[1]};
    int64_t in_weight[MAX_RANK] = {position[1]};
    int64_t *tap = in_weight + 2;
    if (weight) {
        source[1] = position[1] / (weight->shape[0] / over->groups) * weight->shape[1];
    }
    number total = neutral(combiner, x->type);
    do {
        if (locate_tap(call, over, position, tap, source)) {
            total = weight ? add_dot(total, x, source, 1, weight, in_weight, 1, weight->shape[1])
                           : combine(combiner, x->type, total, number_load(x, x->rank, source));
        }
    } while (position_advance(tap, over->kernel, over->rank, axes_between(0, over->rank)));
    return total;
}

static onr_status run_window(const kernel_call *call)
{
    window over = window_of(call->node);
    int64_t position[MAX_RANK] = {0};
    do {
        number_store(&call->views[0], position, slide_to(call, &over, position));
    } while (next_element(position, &call->views[0]));
    return ONR_OK;
}

const kernel reference_window = {.name = "reference_window", .run = run_window};
