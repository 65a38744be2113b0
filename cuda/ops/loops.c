#include "cuda/ops/loops.h"

#include <stdlib.h>

#include "base/arithmetic.h"

_Static_assert((int)MAX_AXES == (int)MAX_RANK, "kernels must take every rank");

enum {
    WARP = 32,
    ELEMENTS_PER_LANE = 4 /* With fewer, the shuffles would cost more than the loads. */
};

int64_t power_of_two_above(int64_t count)
{
    int64_t power = 1;
    while (power < count) {
        power *= 2;
    }
    return power;
}

/* Granlund and Montgomery's method, which is exact for any dividend under 2^63. */
fixed_divisor loops_divisor(int64_t size)
{
    const int64_t power = power_of_two_above(size);
    const __uint128_t excess = (__uint128_t)(power - size) << 64;
    return (fixed_divisor){size, (uint64_t)(excess / (uint64_t)size) + 1, __builtin_ctzll(power)};
}

static int64_t stride_along(const view *v, int rank, int axis)
{
    const int own = axis - (rank - v->rank);
    return own < 0 ? 0 : v->strides[own];
}

/* A broadcast axis goes outside all others. */
static uint64_t depth_in_memory(const view *v, int axis)
{
    return (uint64_t)llabs(v->strides[axis]) - 1;
}

/* Lists the axes that need a loop, the innermost first. */
static int sort_axes(const view *v, axis_set axes, int sorted[MAX_RANK])
{
    int count = 0;
    for (int axis = v->rank - 1; axis >= 0; axis--) {
        if (!(axes & axis_bit(axis)) || v->shape[axis] == 1) {
            continue;
        }
        int hole = count++;
        for (; hole > 0 && depth_in_memory(v, sorted[hole - 1]) > depth_in_memory(v, axis);
             hole--) {
            sorted[hole] = sorted[hole - 1];
        }
        sorted[hole] = axis;
    }
    return count;
}

static bool continues(const view *views, int count, int axis, const strided *operands, int loop,
                      int64_t size)
{
    for (int i = 0; i < count; i++) {
        if (stride_along(&views[i], views->rank, axis) != operands[i].strides[loop] * size) {
            return false;
        }
    }
    return true;
}

void loops_merge(const view *views, int count, axis_set axes, loops *over, strided *operands)
{
    int sorted[MAX_RANK];
    int64_t sizes[MAX_RANK] = {1};
    int rank = 0;
    const int axis_count = sort_axes(views, axes, sorted);
    for (int i = 0; i < count; i++) {
        operands[i].strides[0] = 0;
    }
    for (int next = 0; next < axis_count; next++) {
        const int axis = sorted[next];
        if (rank > 0 && continues(views, count, axis, operands, rank - 1, sizes[rank - 1])) {
            sizes[rank - 1] *= views->shape[axis];
            continue;
        }
        for (int i = 0; i < count; i++) {
            operands[i].strides[rank] = stride_along(&views[i], views->rank, axis);
        }
        sizes[rank++] = views->shape[axis];
    }
    over->rank = larger(rank, 1);
    over->count = 1;
    for (int loop = 0; loop < over->rank; loop++) {
        over->count *= sizes[loop];
        over->sizes[loop] = loops_divisor(larger(sizes[loop], 1));
    }
}

void loops_set_pointers(const view *views, int count, strided *operands)
{
    for (int i = 0; i < count; i++) {
        operands[i].data = views[i].data;
    }
}

thread_group loops_thread_group(int64_t rows, int64_t row_stride, int64_t length,
                                int64_t element_stride)
{
    const int64_t useful = power_of_two_above(divide_up(length, ELEMENTS_PER_LANE));
    const bool rows_are_adjacent =
        rows > 1 && row_stride != 0 && llabs(row_stride) < llabs(element_stride);
    if (!rows_are_adjacent) {
        return (thread_group){(int)smaller(useful, THREADS), 1};
    }
    const int lanes = (int)smaller(useful, THREADS / smaller(power_of_two_above(rows), WARP));
    return (thread_group){lanes, THREADS / lanes};
}
