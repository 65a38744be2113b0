/* The upper or lower triangle of each matrix: a row is a run of zeros and a run that is copied. */
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/data/copy.h"
#include "kernels/data/lowerings.h"
#include "kernels/loop_nest.h"

static void keep_rows(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const view *source = &call->views[1];
    const int last = source->rank - 1;
    const int64_t size = (int64_t)onr_type_size(source->type);
    const int64_t rows = source->shape[last - 1];
    const int64_t columns = source->shape[last];
    const int64_t diagonal = larger(-rows, smaller(*(const int64_t *)call->views[2].data, columns));
    const bool is_upper = call->node->is.integers[0];
    const loop_nest batch = loop_nest_over(source->shape, last - 1, source, 1);
    const int64_t step = source->strides[last] * size;
    for (int64_t index = first; index < end;) {
        char *elements =
            (char *)source->data + loop_nest_offset(&batch, source, index / rows) * size;
        for (int64_t row = index % rows; row < rows && index < end; row++, index++) {
            const int64_t cut = larger(0, smaller(row + diagonal + !is_upper, columns));
            const int64_t start = is_upper ? cut : 0;
            const int64_t kept = is_upper ? columns - cut : cut;
            char *target = (char *)call->views->data + index * columns * size;
            char *from = elements + row * source->strides[last - 1] * size + start * step;
            memset(target + (is_upper ? 0 : cut * size), 0, (size_t)((columns - kept) * size));
            if (step == size) {
                memcpy(target + start * size, from, (size_t)(kept * size));
            } else {
                copy_bytes(size, 1, kept, (matrix){target + start * size, 0, size},
                           (matrix){from, 0, step});
            }
        }
    }
}

static onr_status run_triangle(const kernel_call *call)
{
    const int64_t columns = call->views->shape[call->views->rank - 1];
    run_ranges(call->workers, view_count(call->views) / columns, columns + 16, keep_rows,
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
    const placement source = lower_operand_unaligned(l, operand(x, 0));
    const placement diagonal = lower_operand(l, operand(x, 1));
    const placement placements[] = {lower_result(l, x, &order), source, diagonal};
    lower_emit(l, &triangle_kernel, x, NULL, 0, placements, 3);
}
