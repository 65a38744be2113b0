/* Kernels in which each result combines many elements. */
#include <string.h>

#include "base/stop.h"
#include "kernels/reference/kernels.h"

/* ---- Reductions ---- */

static number neutral(opcode op, onr_type type)
{
    if (op == OP_REDUCE_MINIMUM) {
        return number_highest(type);
    }
    return op == OP_REDUCE_MAXIMUM ? number_lowest(type) : number_from(op == OP_REDUCE_PRODUCT);
}

static number combine(opcode op, onr_type type, number total, number next)
{
    if (op == OP_REDUCE_MINIMUM || op == OP_REDUCE_MAXIMUM) {
        return number_beats(op == OP_REDUCE_MINIMUM, type, next, total) ? next : total;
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
        for (bool has_more = count > 0; has_more;) {
            total = combine(op, x->type, total, number_load(x, x->rank, position));
            has_more =
                position_advance(position, x->shape, x->rank, (axis_set)call->node->is.integers[0]);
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
        for (int64_t i = 0; i < x->shape[axis] && !stop_gives_up_soon(); i++) {
            position[axis] = last_wins ? x->shape[axis] - 1 - i : i;
            number next = number_load(x, x->rank, position);
            if (i == 0 || number_beats(call->node->is.op == OP_ARG_MINIMUM, x->type, next, best)) {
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

/* ---- Scans: cumulative sums and products, and linear recurrences ---- */

/* The result at this position, given the one before it. */
static number accumulate(const kernel_call *call, const int64_t *position, number total)
{
    const view *x = &call->views[1];
    opcode op = call->node->is.op;
    number next = number_load(x, x->rank, position);
    if (position[call->node->is.integers[0]] == 0) {
        return next;
    }
    if (op == OP_RECURRENCE) {
        return number_add_product(next, total, number_load(&call->views[2], x->rank, position));
    }
    return combine(op == OP_CUMULATIVE_SUM ? OP_REDUCE_SUM : OP_REDUCE_PRODUCT, x->type, total,
                   next);
}

static onr_status run_cumulative(const kernel_call *call)
{
    const view *result = &call->views[0];
    axis_set along = axis_bit((int)call->node->is.integers[0]);
    axis_set others = axes_between(0, result->rank) & ~along;
    int64_t position[MAX_RANK] = {0};
    do {
        number total = {0};
        do {
            total = accumulate(call, position, total);
            number_store(result, position, total);
        } while (position_advance(position, result->shape, result->rank, along));
    } while (position_advance(position, result->shape, result->rank, others));
    return ONR_OK;
}

const kernel reference_cumulative = {.name = "reference_cumulative", .run = run_cumulative};

/* ---- Matmul ---- */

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
                     number_add_dot(number_from(0), a, row, last, &call->views[2], column, last - 1,
                                    a->shape[last]));
    } while (next_element(position, result));
    return ONR_OK;
}

const kernel reference_matmul = {.name = "reference_matmul", .run = run_matmul};
