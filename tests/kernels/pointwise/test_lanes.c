/* Pointwise programs in types other than float32, and in several at once. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/tensor/types.h"
#include "tests/kernels/fixture.h"

static const onr_type integer_types[] = {ONR_TYPE_INT8,   ONR_TYPE_UINT8, ONR_TYPE_INT16,
                                         ONR_TYPE_UINT16, ONR_TYPE_INT32, ONR_TYPE_UINT32,
                                         ONR_TYPE_INT64,  ONR_TYPE_UINT64};

static void *latest_elements(fixture *f)
{
    return f->tensors[f->count - 1]->data;
}

static uint64_t next_bits(fixture *f)
{
    f->seed = f->seed * 6364136223846793005U + 1442695040888963407U;
    return f->seed ^ f->seed >> 29;
}

/* Every pair of special values, and then random ones whose width grows slowly, so that some vectors
 * have only small lanes. */
static value integer_operand(fixture *f, onr_type type, int index)
{
    const int bits = type_bits(type);
    const uint64_t top = 1ULL << (bits - 1);
    const uint64_t special[] = {0, 1, 2, 3, 7, bits - 1, bits, 64, top - 1, top, top + 1, -2, -1};
    const int64_t count = COUNT_OF(special);
    value x = fixture_typed_input(f, type, SIZES(count * count + 1283));
    for (int64_t i = 0; type != ONR_TYPE_BOOL && i < count * count + 1283; i++) {
        const uint64_t size = next_bits(f) >> (63 - i / (index ? 50 : 20) % bits);
        const uint64_t random = i % 3 || type_is_unsigned(type) ? size : 0 - size;
        const uint64_t element =
            i < count * count ? special[index ? i / count : i % count] : random;
        store_integers(type, (char *)latest_elements(f) + i * bits / 8, 1, 1, &(int64_t){element});
    }
    return x;
}

/* The fixture compares doubles, which lack the low bits of a wide integer. */
static value in_halves(value x)
{
    if (onr_type_size(x->type) < sizeof(int64_t)) {
        return x;
    }
    const value halves[] = {ir_binary(OP_SHIFT_RIGHT, x, ir_scalar(x, 32)),
                            ir_binary(OP_BIT_AND, x, ir_scalar(x, UINT32_MAX))};
    return ir_concat(2, halves, 0);
}

static void check_integer_row(opcode op, onr_type type)
{
    const pointwise_row *row = &pointwise_rows[op];
    fixture f = {0};
    fixture_open(&f, "%s of %s", row->name, onr_type_name(type));
    value operands[MAX_POINTWISE_OPERANDS];
    for (int i = 0; i < row->operand_count; i++) {
        const bool is_condition = row->typing == TYPING_SELECTION && i == 0;
        operands[i] = integer_operand(&f, is_condition ? ONR_TYPE_BOOL : type, i % 2);
    }
    fixture_check(&f, in_halves(ir_pointwise(op, operands, NULL)));
}

TEST(tuned_pointwise, every_integer_row_is_exact_in_every_width)
{
    for (opcode op = 0; op < POINTWISE_COUNT; op++) {
        const typing kind = pointwise_rows[op].typing;
        for (size_t i = 0; i < COUNT_OF(integer_types); i++) {
            if (kind != TYPING_FLOATING && kind != TYPING_LOGICAL) {
                check_integer_row(op, integer_types[i]);
            }
        }
        if (kind == TYPING_LOGICAL || kind == TYPING_COMPARISON || kind == TYPING_SELECTION) {
            check_integer_row(op, ONR_TYPE_BOOL);
        }
    }
}

static const double special_doubles[] = {
    0,         -0.0, 1,      -1,      0.5,      -0.5,     1.5,       2,     -2.5,   3,
    -3,        5.9,  -17,    39,      41,       709.7,    709.9,     710.4, -710.5, -708,
    -745,      -746, 1e-9,   -1e-20,  1e-300,   -1e-310,  4e9,       -5e9,  0x1p53, 1 - 1e-16,
    1 + 3e-16, 1e18, -1e200, DBL_MAX, -DBL_MAX, INFINITY, -INFINITY, NAN};

static value double_operand(fixture *f, int index)
{
    const int count = COUNT_OF(special_doubles);
    value x = fixture_typed_input(f, ONR_TYPE_FLOAT64, SIZES(count * count + 4001));
    double *elements = latest_elements(f);
    for (int i = 0; i < count * count + 4001; i++) {
        elements[i] = i < count * count ? special_doubles[(index == 1 ? i / count : i) % count]
                                        : ldexp((double)(int64_t)next_bits(f), i % 16 - 7 - 63);
    }
    return x;
}

/* These add numbers near 1, or magnify a rounding that the compiler may fuse away. */
static bool has_absolute_error(opcode op)
{
    return op == OP_GELU || op == OP_GELU_TANH || op == OP_HARD_SIGMOID || op == OP_HARD_SWISH ||
           op == OP_SWISH_DERIVATIVE || op == OP_GELU_DERIVATIVE;
}

TEST(tuned_pointwise, every_float64_row_is_within_a_few_units_in_the_last_place)
{
    for (opcode op = 0; op < POINTWISE_COUNT; op++) {
        const pointwise_row *row = &pointwise_rows[op];
        if (row->typing == TYPING_INTEGER || row->typing == TYPING_LOGICAL ||
            row->typing == TYPING_SELECTION) {
            continue;
        }
        fixture f = {.absolute = has_absolute_error(op) ? 1e-14 : 1e-322,
                     .relative = 4 * DBL_EPSILON};
        fixture_open(&f, "%s of doubles", row->name);
        value operands[MAX_POINTWISE_OPERANDS];
        for (int i = 0; i < row->operand_count; i++) {
            operands[i] = double_operand(&f, i);
        }
        fixture_check(&f, ir_pointwise(op, operands, NULL));
    }
}

TEST(tuned_pointwise, a_power_that_the_type_holds_is_exact)
{
    for (int is_double = 0; is_double <= 1; is_double++) {
        const onr_type type = is_double ? ONR_TYPE_FLOAT64 : ONR_TYPE_FLOAT32;
        fixture f = {0};
        fixture_open(&f, "whole powers in %s", onr_type_name(type));
        double pairs[2][4000];
        int count = 0;
        for (int base = 2; base < 200; base++) {
            for (int power = 0; pow(base, power) < (is_double ? 0x1p53 : 0x1p24); power++) {
                pairs[0][count] = base % 3 ? base : -base;
                pairs[1][count++] = power;
            }
            pairs[0][count] = base * base;
            pairs[1][count++] = 1.5;
        }
        value operands[2];
        for (int i = 0; i < 2; i++) {
            operands[i] = fixture_typed_input(&f, type, SIZES(count));
            store_doubles(type, latest_elements(&f), 1, count, pairs[i]);
        }
        fixture_check(&f, ir_binary(OP_POWER, operands[0], operands[1]));
    }
}

TEST(tuned_pointwise, every_width_broadcasts)
{
    const onr_type types[] = {ONR_TYPE_UINT8,   ONR_TYPE_FLOAT16,      ONR_TYPE_INT32,
                              ONR_TYPE_FLOAT64, ONR_TYPE_FLOAT8E4M3FN, ONR_TYPE_COMPLEX128};
    const sizes shapes[][3] = {
        {SIZES(1201, 3), SIZES(3), SIZES(1201, 1)},
        {SIZES(37, 1), SIZES(37, 301), SIZES(1)},
        {SIZES(301, 1, 5), SIZES(301, 3, 1), SIZES(3, 5)},
        {SIZES(9001), SIZES(1), SIZES(2, 9001)},
    };
    for (size_t i = 0; i < COUNT_OF(types) * COUNT_OF(shapes); i++) {
        const onr_type type = types[i % COUNT_OF(types)];
        const sizes *three = shapes[i / COUNT_OF(types)];
        fixture f = {0};
        fixture_open(&f, "case %zu, of %s", i, onr_type_name(type));
        value test = fixture_typed_input(&f, ONR_TYPE_BOOL, three[0]);
        value x = fixture_typed_input(&f, type, three[1]);
        fixture_check(&f, ir_where(test, x, fixture_typed_input(&f, type, three[2])));
    }
}

TEST(tuned_pointwise, one_program_passes_through_many_types)
{
    fixture f = {.expected_kernel = "pointwise"};
    fixture_open(&f, "types");
    value bytes = fixture_typed_input(&f, ONR_TYPE_UINT8, SIZES(23, 411));
    value x = ir_multiply(ir_cast(bytes, ONR_TYPE_FLOAT32), fixture_input(&f, SIZES(411)));
    value wide = ir_cast(ir_round(x, ONR_TYPE_FLOAT16), ONR_TYPE_FLOAT64);
    value whole = ir_cast(ir_times(wide, 4096), ONR_TYPE_INT64);
    value rest = ir_binary(OP_REMAINDER, whole, ir_scalar(whole, 1001));
    value bits = ir_binary(OP_BIT_CAST, ir_cast(rest, ONR_TYPE_INT8), ir_scalar(bytes, 0));
    fixture_check(&f, ir_where(ir_binary(OP_LESS, wide, ir_scalar(wide, 9)), bits, bytes));
}

TEST(tuned_pointwise, an_epilogue_passes_through_other_types)
{
    fixture f = {0};
    fixture_open(&f, "epilogue");
    value a = ir_cast(fixture_typed_input(&f, ONR_TYPE_UINT8, SIZES(67, 9)), ONR_TYPE_FLOAT32);
    value b = ir_cast(fixture_typed_input(&f, ONR_TYPE_INT8, SIZES(9, 131)), ONR_TYPE_FLOAT32);
    value whole = ir_cast(ir_round(ir_matmul(a, b), ONR_TYPE_BFLOAT16), ONR_TYPE_INT32);
    value mixed = ir_binary(OP_BIT_XOR, whole, fixture_typed_input(&f, whole->type, SIZES(67, 1)));
    fixture_check(&f, ir_cast(mixed, ONR_TYPE_FLOAT32));
}

TEST(tuned_pointwise, a_literal_keeps_all_its_digits)
{
    fixture f = {0};
    fixture_open(&f, "literal");
    value x = fixture_typed_input(&f, ONR_TYPE_INT64, SIZES(19));
    fixture_check(&f, in_halves(ir_add(x, ir_integer(f.graph, x->type, INT64_MAX - 200))));
}

TEST(tuned_pointwise, an_iota_counts_across_blocks_and_threads)
{
    for (int is_fused = 0; is_fused <= 1; is_fused++) {
        fixture f = {.expected_kernel = "pointwise"};
        fixture_open(&f, "iota, fused %d", is_fused);
        dim count = fixture_batched_input(&f, SIZES(30011))->shape.sizes[0];
        value positions = ir_iota(f.graph, count);
        value scaled = ir_cast(ir_multiply(positions, ir_size(f.graph, count)), ONR_TYPE_INT32);
        fixture_check(&f, is_fused ? scaled : positions);
    }
}

TEST(tuned_pointwise, an_iota_that_is_narrowed_counts_in_int32)
{
    for (int is_shared = 0; is_shared <= 1; is_shared++) {
        fixture f = {.expected_kernel = "pointwise"};
        fixture_open(&f, "iota, shared %d", is_shared);
        dim count = fixture_batched_input(&f, SIZES(30011))->shape.sizes[0];
        value positions = ir_iota(f.graph, count);
        value y = ir_times(ir_cast(positions, ONR_TYPE_INT32), 100003);
        fixture_check(&f, is_shared ? ir_add(ir_cast(y, ONR_TYPE_INT64), positions) : y);
    }
}
