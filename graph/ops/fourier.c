#include "graph/ops/fourier.h"

#include <inttypes.h>

#include "graph/build.h"
#include "graph/rules.h"

value ir_fourier(value x, const fourier *wanted)
{
    const int64_t integers[] = {wanted->is_inverse, wanted->parts};
    const dim sizes[] = {wanted->length, wanted->count};
    value wide = ir_widen(x);
    value y = ir_node(x->graph, &(recipe){.op = OP_FOURIER,
                                          .operand_count = 1,
                                          .operands = &wide,
                                          .integer_count = COUNT_OF(integers),
                                          .integers = integers,
                                          .size_count = COUNT_OF(sizes),
                                          .sizes = sizes});
    return ir_cast(y, x->type);
}

static void infer_fourier(node *n)
{
    const int axis = n->shape.rank - 2;
    if (!require_floating(n) || !require_axis(n, axis)) {
        return;
    }
    dim *sizes = n->shape.sizes + axis;
    dim length = n->is.sizes[0];
    dim count = n->is.sizes[1];
    if ((!dim_is(sizes[1], 1) && !dim_is(sizes[1], 2)) || dim_is_negative(count) ||
        dim_less(length, dim_maximum(sizes[0], count)) ||
        dim_less(dim_constant(length->table, MAX_ELEMENTS), length)) {
        graph_fail(n->graph, "a transform of length %" PRId64 " cannot make %" PRId64 " bins of %s",
                   length->present, count->present, shape_text(&n->shape).characters);
    }
    sizes[0] = count;
    sizes[1] = dim_constant(n->graph->dims, n->is.integers[1]);
}

static value fourier_vjp(value n, int index, value g)
{
    const dim *sizes = operand(n, index)->shape.sizes + n->shape.rank - 2;
    return ir_fourier(g, &(fourier){.length = n->is.sizes[0],
                                    .count = sizes[0],
                                    .parts = (int)dim_value(sizes[1]),
                                    .is_inverse = !fourier_is_inverse(n)});
}

const rules fourier_rules = {"fourier",
                             infer_fourier,
                             linear_jvp,
                             fourier_vjp,
                             .integers_label = "is_inverse_and_parts",
                             .sizes_label = "length_and_count"};

int fourier_radix(int64_t length)
{
    if (length % 4 == 0) {
        return 4;
    }
    for (int radix = 2; radix <= LARGEST_RADIX; radix++) {
        if (length % radix == 0) {
            return radix;
        }
    }
    return 0;
}

int64_t fourier_span(int64_t length)
{
    int64_t rest = length;
    while (rest > 1 && fourier_radix(rest) != 0) {
        rest /= fourier_radix(rest);
    }
    int64_t span = rest > 1 ? 1 : length;
    while (rest > 1 && span < 2 * length - 1) {
        span *= 2;
    }
    return span;
}
