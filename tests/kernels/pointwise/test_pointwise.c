/* The pointwise program: accuracy, broadcasting, strides and reuse of buffers. */
#include <float.h>
#include <math.h>

#include "tests/kernels/fixture.h"

static const float special[] = {
    0,      -0.0F,   1,      -1,     0.5F,    -0.5F,    1.5F,     2.5F,      -2.5F,  3,
    -3,     3.92F,   -3.93F, 9.1F,   -17,     20,       87,       -87,       88.7F,  88.8F,
    -100,   -104,    200,    -200,   1e-4F,   -1e-4F,   1e-20F,   -1e-20F,   1e-40F, 1e10F,
    -1e10F, 8388609, 1e30F,  -1e30F, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};

enum {
    SPECIAL_COUNT = COUNT_OF(special),
    ROW_ELEMENTS = SPECIAL_COUNT * SPECIAL_COUNT + 2002
};

/* Every pair of special values, and then random ones of every size from 2^-12 to 2^7. */
static value row_operand(fixture *f, int index, bool is_bool)
{
    if (is_bool) {
        return fixture_typed_input(f, ONR_TYPE_BOOL, SIZES(ROW_ELEMENTS));
    }
    value x = fixture_input(f, SIZES(ROW_ELEMENTS));
    float *elements = fixture_floats(f);
    for (int i = 0; i < ROW_ELEMENTS; i++) {
        int which = index == 1 ? i / SPECIAL_COUNT : i;
        elements[i] = i < SPECIAL_COUNT * SPECIAL_COUNT ? special[which % SPECIAL_COUNT]
                                                        : ldexpf(elements[i], i % 20 - 12);
    }
    return x;
}

/* The formulas that add numbers near 1 have an absolute error; the rest underflow at worst. */
static double absolute_error_of(opcode op)
{
    switch (op) {
    case OP_GELU:
    case OP_GELU_TANH:
    case OP_HARD_SIGMOID:
    case OP_HARD_SWISH:
    case OP_SWISH_DERIVATIVE:
    case OP_GELU_DERIVATIVE:
        return 1e-6;
    default:
        return 1e-36;
    }
}

TEST(tuned_pointwise, every_row_is_within_a_few_units_in_the_last_place)
{
    for (opcode op = 0; op < POINTWISE_COUNT; op++) {
        const pointwise_row *row = &pointwise_rows[op];
        if (row->typing == TYPING_INTEGER) {
            continue;
        }
        fixture f = {.absolute = absolute_error_of(op), .relative = 5 * FLT_EPSILON};
        fixture_open(&f, "%s", row->name);
        value operands[MAX_POINTWISE_OPERANDS];
        for (int i = 0; i < row->operand_count; i++) {
            operands[i] = row_operand(&f, i,
                                      row->typing == TYPING_LOGICAL ||
                                          (row->typing == TYPING_SELECTION && i == 0));
        }
        fixture_check(&f, ir_pointwise(op, operands, NULL));
    }
}

TEST(tuned_pointwise, every_row_reads_its_scalars)
{
    const double scalars[MAX_POINTWISE_SCALARS] = {0.25, 0.625};
    for (opcode op = 0; op < POINTWISE_COUNT; op++) {
        if (pointwise_rows[op].scalar_count > 0) {
            fixture f = {.absolute = 1e-6};
            fixture_open(&f, "%s", pointwise_rows[op].name);
            value x = fixture_input(&f, SIZES(101));
            fixture_check(&f, ir_pointwise(op, (value[]){x, x}, scalars));
        }
    }
}

TEST(tuned_pointwise, operands_broadcast)
{
    const sizes pairs[][2] = {
        {SIZES(0, 3), SIZES(3)},
        {SIZES(1), SIZES(1, 1)},
        {SIZES(5, 1), SIZES(1, 7)},
        {SIZES(3001, 3), SIZES(3)},
        {SIZES(3001, 3), SIZES(3001, 1)},
        {SIZES(2, 3, 17, 19), SIZES(3, 1, 1)},
        {SIZES(2, 5, 3, 33), SIZES(2, 1, 3, 1)},
        {SIZES(3, 9001), SIZES(9001)},
        {SIZES(701, 37), SIZES(1)},
        {SIZES(2, 1, 4, 1, 3), SIZES(3, 1, 2, 1)},
        {SIZES(2001, 2, 3), SIZES(2001, 1, 3)},
        {SIZES(3, 301, 4, 2, 5), SIZES(301, 4, 1, 1)},
        {SIZES(9, 70, 49), SIZES(70, 1)},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        for (int is_chain = 0; is_chain <= 1; is_chain++) {
            fixture f = {.absolute = 1e-6};
            fixture_open(&f, "pair %zu, chain %d", i, is_chain);
            value x = fixture_input(&f, pairs[i][0]);
            value y = fixture_input(&f, pairs[i][1]);
            value z = ir_subtract(y, x);
            fixture_check(&f, is_chain ? ir_multiply(ir_unary(OP_TANH, z), ir_add(z, y)) : z);
        }
    }
}

TEST(tuned_pointwise, operands_have_any_strides)
{
    for (int64_t channels = 3; channels < 50; channels += 21) {
        fixture f = {.absolute = 1e-6};
        fixture_open(&f, "%d channels", (int)channels);
        value image = fixture_image(&f, SIZES(2, channels, 13, 21));
        value planes = fixture_input(&f, SIZES(2, channels, 13, 42));
        value backwards =
            ir_slice(planes, 3, dim_constant(f.dims, 41), dim_constant(f.dims, 21), -2);
        value scale = fixture_weight(&f, SIZES(channels, 1, 1));
        fixture_check(&f, ir_add(ir_multiply(image, scale), backwards));
    }
}

TEST(tuned_pointwise, a_transposed_operand_is_read_in_tiles)
{
    fixture f = {0};
    fixture_open(&f, "transposed");
    value x = fixture_input(&f, SIZES(2, 301, 203));
    fixture_check(&f, ir_subtract(x, ir_transpose(fixture_input(&f, SIZES(2, 203, 301)))));
}

TEST(tuned_pointwise, bools_mix_with_floats)
{
    for (int ends_in_bool = 0; ends_in_bool <= 1; ends_in_bool++) {
        fixture f = {0};
        fixture_open(&f, "ends in bool %d", ends_in_bool);
        value x = fixture_batched_input(&f, SIZES(67, 131));
        value keep = fixture_typed_input(&f, ONR_TYPE_BOOL, SIZES(131));
        value rows = fixture_typed_input(&f, ONR_TYPE_BOOL, SIZES(1, 1));
        value test = ir_binary(OP_AND, ir_binary(OP_LESS, x, ir_scalar(x, 0.25)), keep);
        value chosen = ir_where(ir_binary(OP_OR, test, rows), x, ir_cast(test, x->type));
        fixture_check(&f,
                      ends_in_bool ? ir_cast(ir_unary(OP_RELU, chosen), ONR_TYPE_BOOL) : chosen);
    }
}

TEST(tuned_pointwise, a_long_chain_keeps_many_values_alive)
{
    fixture f = {.absolute = 1e-5};
    fixture_open(&f, "tree");
    value terms[12];
    for (size_t i = 0; i < COUNT_OF(terms); i++) {
        terms[i] = ir_multiply(fixture_input(&f, SIZES(9, 257)), fixture_input(&f, SIZES(257)));
    }
    value sum = terms[0];
    for (size_t i = COUNT_OF(terms); i-- > 0;) {
        sum = ir_subtract(terms[i], sum);
    }
    fixture_check(&f, sum);
}

TEST(tuned_pointwise, overwrites_no_operand_that_is_still_needed)
{
    for (int which = 0; which < 3; which++) {
        fixture f = {.absolute = 1e-5};
        fixture_open(&f, "case %d", which);
        value x = ir_softmax(fixture_input(&f, SIZES(131, 131)), 1);
        const value others[] = {x, ir_transpose(x), ir_pick(x, 0, 0)};
        value y = ir_softmax(ir_times(ir_add(x, others[which]), 100), 1);
        fixture_check(&f, ir_softmax(ir_times(which == 0 ? ir_add(y, x) : y, 100), 1));
    }
}

TEST(tuned_pointwise, sines_keep_their_digits_near_far_zeros)
{
    const int count = 90000;
    for (int is_cosine = 0; is_cosine < 2; is_cosine++) {
        fixture f = {.absolute = 1e-36, .relative = 5 * FLT_EPSILON};
        fixture_open(&f, "%s", is_cosine ? "cos" : "sin");
        value x = fixture_input(&f, SIZES(count));
        for (int i = 0; i < count; i++) {
            fixture_floats(&f)[i] = (float)(i * (i % 3 ? M_PI_2 : -M_PI_2));
        }
        fixture_check(&f, ir_unary(is_cosine ? OP_COS : OP_SIN, x));
    }
}

TEST(tuned_pointwise, a_product_is_rounded_before_it_is_added)
{
    for (int i = 0; i < 7; i++) {
        fixture f = {0};
        fixture_open(&f, "case %d", i);
        value x = fixture_input(&f, SIZES(5, 77));
        value number = ir_scalar(x, 0.3);
        value shift = fixture_input(&f, SIZES(77));
        value product = ir_multiply(ir_unary(OP_NEGATE, x), fixture_input(&f, SIZES(5, 1)));
        const value sums[] = {ir_add(product, shift),
                              ir_add(x, product),
                              ir_add(product, product),
                              ir_multiply(ir_add(product, shift), product),
                              ir_plus(ir_multiply(x, number), -2),
                              ir_add(number, ir_multiply(ir_scalar(x, 7), x)),
                              ir_add(ir_multiply(x, number), shift)};
        fixture_check(&f, sums[i]);
    }
}
