/* Sums, means, minima and maxima. */
#include <math.h>

#include "tests/kernels/fixture.h"

TEST(tuned_reduction, any_axes_of_any_layout)
{
    static const opcode ops[] = {OP_REDUCE_SUM, OP_REDUCE_MEAN, OP_REDUCE_MINIMUM,
                                 OP_REDUCE_MAXIMUM};
    for (axis_set axes = 1; axes < 16; axes++) {
        for (size_t i = 0; i < COUNT_OF(ops); i++) {
            fixture f = {.absolute = 5e-5, .expected_kernel = "reduce"};
            fixture_open(&f, "axes %u, operator %zu", axes, i);
            const sizes whole = SIZES(2, 19, 5, 17);
            value x = (axes + i) % 2 ? fixture_image(&f, whole) : fixture_batched_input(&f, whole);
            fixture_floats(&f)[77] = axes == 15 ? 0 : NAN;
            fixture_check(&f, ir_reduce(ops[i], x, axes));
        }
    }
}

TEST(tuned_reduction, long_and_empty_axes)
{
    const sizes cases[] = {SIZES(1, 70001, 1), SIZES(2, 4200, 5), SIZES(1, 70, 1101),
                           SIZES(3, 0, 5), SIZES(3, 0, 1)};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        fixture f = {.relative = 5e-7};
        fixture_open(&f, "case %zu", i);
        value x = ir_unary(OP_ABS, fixture_input(&f, cases[i / 2]));
        fixture_check(&f, ir_reduce(i % 2 ? OP_REDUCE_MEAN : OP_REDUCE_MAXIMUM, x, axis_bit(1)));
    }
}
