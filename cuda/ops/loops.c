#include "cuda/ops/loops.h"

#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"

_Static_assert((int)MAX_AXES == (int)MAX_RANK, "kernels must take every rank");

enum {
    WARP = 32,
    BLOCKS_TO_FILL_A_GPU = 1024,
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

int64_t stride_along(const view *v, int rank, int axis)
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

bool view_is_aligned(const view *v, int64_t offset, int except, int64_t bytes)
{
    for (int axis = 0; axis < v->rank; axis++) {
        offset |= axis == except ? 0 : v->strides[axis] * (int64_t)onr_type_size(v->type);
    }
    return offset % bytes == 0;
}

/* ---- Nests ---- */

typedef struct merged_part {
    loops over;
    strided strides[1 + MAX_PROGRAM_VIEWS]; /* The lead's come first. */
} merged_part;

static bool is_trivial(const merged_part *part)
{
    return part->over.count == 1;
}

static int packed_part(const nest_views *given, const merged_part *parts)
{
    int best = 0;
    for (int i = 1; i < PARTS; i++) {
        const bool is_deeper = (uint64_t)llabs(parts[i].strides->strides[0]) - 1 <
                               (uint64_t)llabs(parts[best].strides->strides[0]) - 1;
        const bool is_better =
            given->packed_axis >= 0
                ? (given->parts[i] & axis_bit(given->packed_axis)) != 0
                : !is_trivial(&parts[i]) && (is_trivial(&parts[best]) || is_deeper);
        best = is_better ? i : best;
    }
    return best;
}

static void append_loop(nest *over, int part, int64_t size, int count, const strided *from,
                        int loop, strided *operands)
{
    const int index = over->ends[part]++;
    over->sizes[index] = loops_divisor(size);
    over->counts[part] *= size;
    for (int i = 0; i < count; i++) {
        operands[i].strides[index] = from ? from[i].strides[loop] : 0;
    }
}

static void append_part(const nest_views *given, const merged_part *merged, int part,
                        bool is_packed, nest *over, strided *operands)
{
    over->ends[part] = part > 0 ? over->ends[part - 1] : 0;
    over->counts[part] = merged->over.count > 0;
    int loop = 0;
    if (is_packed) {
        const bool is_lone = given->packed_axis >= 0 && given->lead->shape[given->packed_axis] == 1;
        over->packed = over->ends[part];
        over->length = is_lone ? 1 : merged->over.sizes[loop++].size;
        append_loop(over, part, divide_up(over->length, given->pack), given->count,
                    is_lone ? NULL : merged->strides + 1, 0, operands);
    }
    for (; !is_trivial(merged) && loop < merged->over.rank; loop++) {
        append_loop(over, part, merged->over.sizes[loop].size, given->count, merged->strides + 1,
                    loop, operands);
    }
}

static bool is_wide(const nest_views *given, const nest *over, int index, const strided *operand)
{
    const int64_t size = (int64_t)onr_type_size(given->views[index].type);
    int64_t bits = given->offsets[index];
    for (int loop = 0; loop < over->ends[PARTS - 1]; loop++) {
        bits |= loop == over->packed ? 0 : operand->strides[loop] * size;
    }
    return operand->strides[over->packed] == 1 &&
           bits % smaller(size * given->pack, WIDEST_ACCESS) == 0;
}

void loops_nest(const nest_views *given, nest *over, strided *operands)
{
    view all[1 + MAX_PROGRAM_VIEWS];
    all[0] = *given->lead;
    memcpy(all + 1, given->views, (size_t)given->count * sizeof(view));
    merged_part parts[PARTS] = {0};
    for (int i = 0; i < PARTS; i++) {
        loops_merge(all, 1 + given->count, given->parts[i], &parts[i].over, parts[i].strides);
    }
    const int packed = packed_part(given, parts);
    *over = (nest){0};
    for (int i = 0; i < PARTS; i++) {
        append_part(given, &parts[i], i, i == packed, over, operands);
    }
    for (int i = 0; i < given->count; i++) {
        over->wide |= (uint64_t)is_wide(given, over, i, &operands[i]) << i;
    }
}

/* ---- Threads ---- */

int64_t loops_blocks_for(int64_t rows, thread_group threads)
{
    return divide_up(rows, THREADS / threads.lanes);
}

int64_t loops_chunk_count(int64_t blocks, int64_t length, int64_t least_length)
{
    return larger(smaller(BLOCKS_TO_FILL_A_GPU / larger(blocks, 1), length / least_length), 1);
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
