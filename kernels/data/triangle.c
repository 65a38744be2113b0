/* The upper or lower triangle of each matrix: a row is a run of zeros and a run that is copied. */
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/data/lowerings.h"
#include "kernels/data/moves.h"
#include "kernels/loop_nest.h"

/* Some rows, counted through all the matrices. */
typedef struct triangle_job {
    const kernel_call *call;
    int64_t first;
    int64_t end;
} triangle_job;

ALWAYS_INLINE void move_masked(int64_t size, char *target, const char *source, const char *mask)
{
    const size_t word_size = (size_t)smaller(size, sizeof(uint64_t));
#pragma GCC unroll 4
    for (int64_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        uint64_t kept = 0;
        memcpy(&word, source + at, word_size);
        memcpy(&kept, mask + at, word_size);
        word &= kept;
        memcpy(target + at, &word, word_size);
    }
}

/* An upper triangle keeps the bytes from the cut on. A short row is masked, since the two calls
 * would cost more than its bytes do. `ones` is a longest such row of them, between two of zeros. */
ALWAYS_INLINE void keep_row(move m, char *target, const char *source, int64_t cut, bool is_upper,
                            const char *ones)
{
    if (m.unit == 0) {
        const int64_t start = is_upper ? cut : 0;
        const int64_t kept = is_upper ? m.size - cut : cut;
        memset(target + (is_upper ? 0 : cut), 0, (size_t)(m.size - kept));
        memcpy(target + start, source + start, (size_t)kept);
        return;
    }
    const char *mask = ones + (is_upper ? 0 : LONGEST_SHORT_MOVE) - cut;
    const int64_t last = m.size - m.unit;
    move_masked(m.unit, target, source, mask);
    move_masked(m.unit, target + last, source + last, mask + last);
}

ALWAYS_INLINE void keep_rows(move m, const void *argument)
{
    const triangle_job job = *(const triangle_job *)argument;
    const view *views = job.call->views;
    const view *source = &views[1];
    const int down = source->rank - 2;
    const int64_t size = (int64_t)onr_type_size(source->type);
    const int64_t rows = source->shape[down];
    const int64_t columns = source->shape[down + 1];
    const int64_t step = source->strides[down] * size;
    const bool is_upper = job.call->node->is.integers[0];
    const int64_t diagonal = larger(-rows, smaller(*(const int64_t *)views[2].data, columns));
    const loop_nest batch = loop_nest_over(source->shape, down, source, 1);
    char masks[3 * LONGEST_SHORT_MOVE] = {0};
    const char *ones = memset(masks + LONGEST_SHORT_MOVE, -1, LONGEST_SHORT_MOVE);
    char *target = (char *)views->data + job.first * m.size;
    int64_t row = job.first % rows;
    for (int64_t which = job.first / rows; which * rows < job.end; which++, row = 0) {
        const char *from = (char *)source->data + loop_nest_offset(&batch, source, which) * size;
        for (; row < smaller(rows, job.end - which * rows); row++, target += m.size) {
            const int64_t cut = larger(0, smaller(row + diagonal + !is_upper, columns));
            keep_row(m, target, from + row * step, cut * size, is_upper, ones);
        }
    }
}

static void keep_triangles(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const view *result = call->views;
    run_moves(keep_rows, result->shape[result->rank - 1] * (int64_t)onr_type_size(result->type),
              &(triangle_job){call, first, end});
}

static onr_status run_triangle(const kernel_call *call)
{
    const int64_t columns = call->views->shape[call->views->rank - 1];
    run_ranges(call->workers, view_count(call->views) / columns, columns + 16, keep_triangles,
               (void *)call);
    return ONR_OK;
}

static const kernel triangle_kernel = {"triangle", 0, NULL, .run = run_triangle};

bool has_blank_zero(value x)
{
    return x->type != ONR_TYPE_FLOAT8E8M0;
}

void lower_triangle(const simd *isa, lowering *l, const group *fused)
{
    (void)isa;
    value x = fused->result;
    const axis_order order = order_row_major();
    const placement source = lower_operand_rows(l, operand(x, 0));
    const placement diagonal = lower_operand(l, operand(x, 1));
    const placement placements[] = {lower_result(l, x, &order), source, diagonal};
    lower_emit(l, &triangle_kernel, x, NULL, 0, placements, 3);
}
