/* GPU kernels for the types and operators that tests/kernels/ leaves out, because the CPU runs them
 * on the reference kernels. */
#include <math.h>

#include "base/tensor/types.h"
#include "cuda/ops/families.h"
#include "graph/ops/window.h"
#include "tests/kernels/fixture.h"

static const onr_type all_types[] = {
    ONR_TYPE_FLOAT32, ONR_TYPE_FLOAT64, ONR_TYPE_FLOAT16, ONR_TYPE_BFLOAT16, ONR_TYPE_INT8,
    ONR_TYPE_UINT8,   ONR_TYPE_INT16,   ONR_TYPE_UINT16,  ONR_TYPE_INT32,    ONR_TYPE_UINT32,
    ONR_TYPE_INT64,   ONR_TYPE_UINT64,  ONR_TYPE_BOOL,
};

enum {
    FLOATING_TYPES = 4,
    NUMERIC_TYPES = COUNT_OF(all_types) - 1
};

/* A sum may differ by one rounding in the result's type, and slightly in the accumulator's. */
static fixture fixture_for_sums(onr_type type)
{
    switch (type) {
    case ONR_TYPE_FLOAT32:
        return (fixture){.absolute = 1e-5, .relative = 1e-6};
    case ONR_TYPE_FLOAT64:
        return (fixture){.absolute = 1e-13, .relative = 1e-14};
    case ONR_TYPE_FLOAT16:
        return (fixture){.absolute = 1e-5, .relative = 0x1p-10};
    case ONR_TYPE_BFLOAT16:
        return (fixture){.absolute = 1e-5, .relative = 0x1p-7};
    default:
        return (fixture){0};
    }
}

TEST(cuda_table, every_numeric_primitive_has_a_lowering)
{
    for (opcode op = 0; op < OP_INVALID; op++) {
        const bool is_the_runtime_s = op == OP_INPUT || op == OP_CONSTANT || op == OP_MARK ||
                                      op == OP_UPDATE || (op >= OP_RELAY && op <= OP_LOOP) ||
                                      op == OP_HOST_CALL || is_view(op);
        CHECK_THAT(is_the_runtime_s || is_composite(op) || cuda_lowers(op), "%s has none",
                   opcode_name(op));
    }
}

TEST(cuda_loops, prepared_division_is_exact)
{
    static const int64_t numbers[] = {
        1, 2, 3, 7, 224, 65535, 65537, INT32_MAX, 0x100000001, MAX_ELEMENTS - 1, MAX_ELEMENTS};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        const fixed_divisor by = loops_divisor(numbers[i]);
        const int64_t multiple = INT64_MAX / numbers[i] * numbers[i];
        const int64_t dividends[] = {0,        numbers[i] - 1, numbers[i], multiple - 1,
                                     multiple, INT64_MAX};
        for (size_t j = 0; j < COUNT_OF(dividends); j++) {
            const uint64_t high = (uint64_t)((__uint128_t)dividends[j] * by.magic >> 64);
            CHECK_EQUAL((high + (uint64_t)dividends[j]) >> by.shift, dividends[j] / numbers[i]);
        }
    }
}

/* ---- Pointwise ---- */

static const double awkward[] = {
    0,
    -0.0,
    1,
    -1,
    2,
    -2,
    3,
    7,
    63,
    64,
    -128,
    255,
    0.5,
    -2.5,
    65504,
    65520,
    1e-7,
    6e-8,
    3e9,
    -3e9,
    0x1p63,
    -1e19,
    1e30,
    1e300,
    INFINITY,
    -INFINITY,
    NAN,
    /* Rounding these to float32 first would leave a tie. */
    1 + 0x1p-11 + 0x1p-40,
    1 + 0x1p-8 + 0x1p-40,
};

/* With `spacing` 1 and then COUNT_OF(awkward), two of these make every pair. */
static value awkward_input(fixture *f, onr_type type, int64_t spacing)
{
    const int64_t count = COUNT_OF(awkward);
    value x = fixture_typed_input(f, type, SIZES(count * count));
    for (int64_t i = 0; i < count * count; i++) {
        store_doubles(type, (char *)f->tensors[f->count - 1]->data + i * onr_type_size(type), 1, 1,
                      &awkward[i / spacing % count]);
    }
    return x;
}

/* A double holds half of any integer exactly. */
static int add_comparable(value *parts, int count, value x)
{
    if (onr_type_size(x->type) == 8 && type_is_integer(x->type)) {
        const value bits = ir_cast(x, ONR_TYPE_UINT64);
        parts[count++] =
            ir_cast(ir_binary(OP_SHIFT_RIGHT, bits, ir_scalar(bits, 32)), ONR_TYPE_FLOAT64);
        x = ir_cast(bits, ONR_TYPE_UINT32);
    }
    parts[count++] = ir_cast(x, ONR_TYPE_FLOAT64);
    return count;
}

TEST(cuda_pointwise, casts_between_all_types_are_exact)
{
    for (size_t from = 0; from < COUNT_OF(all_types); from++) {
        fixture f = {0};
        fixture_open(&f, "from %s", onr_type_name(all_types[from]));
        value x = awkward_input(&f, all_types[from], 1);
        value parts[2 * COUNT_OF(all_types)];
        int count = 0;
        for (size_t to = 0; to < COUNT_OF(all_types); to++) {
            count = add_comparable(parts, count, ir_round(x, all_types[to]));
        }
        fixture_check(&f, ir_concat(count, parts, 0));
    }
}

/* Every code, and every half-way point between two. */
TEST(cuda_pointwise, casts_of_the_compact_types_are_exact)
{
    for (onr_type type = ONR_TYPE_FLOAT8E4M3FN; compact_format_of(type); type++) {
        fixture f = {0};
        fixture_open(&f, "%s", onr_type_name(type));
        value codes = fixture_typed_input(&f, type, SIZES(256));
        for (int code = 0; code < 256; code++) {
            ((uint8_t *)f.tensors[0]->data)[code] = (uint8_t)code;
        }
        value reals = ir_cast(codes, ONR_TYPE_FLOAT64);
        value halves = ir_times(ir_add(reals, ir_delay(reals, 0, 0)), 0.5);
        value odd = awkward_input(&f, ONR_TYPE_FLOAT64, 1);
        const value sources[] = {halves, ir_cast(halves, ONR_TYPE_FLOAT32), ir_times(reals, 1.1),
                                 odd, ir_cast(odd, ONR_TYPE_INT64)};
        value parts[1 + COUNT_OF(sources)] = {reals};
        for (size_t i = 0; i < COUNT_OF(sources); i++) {
            parts[1 + i] = ir_cast(ir_cast(sources[i], type), ONR_TYPE_FLOAT64);
        }
        fixture_check(&f, ir_concat(COUNT_OF(parts), parts, 0));
    }
}

/* As halves and floats, some of these integers are NaNs. */
TEST(cuda_pointwise, moves_and_casts_of_bits_keep_every_bit)
{
    static const onr_type pairs[][2] = {{ONR_TYPE_INT8, ONR_TYPE_FLOAT8E5M2},
                                        {ONR_TYPE_INT16, ONR_TYPE_FLOAT16},
                                        {ONR_TYPE_INT32, ONR_TYPE_FLOAT32},
                                        {ONR_TYPE_INT64, ONR_TYPE_COMPLEX64}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        fixture f = {0};
        fixture_open(&f, "%s", onr_type_name(pairs[i][1]));
        value x = awkward_input(&f, pairs[i][0], 1);
        value y = ir_binary(OP_BIT_CAST, x, ir_number(x->graph, pairs[i][1], 0));
        y = ir_where(awkward_input(&f, ONR_TYPE_BOOL, COUNT_OF(awkward)), y, ir_flip(y, 0));
        value parts[2];
        const int count = add_comparable(parts, 0, ir_binary(OP_BIT_CAST, y, x));
        fixture_check(&f, ir_concat(count, parts, 0));
    }
}

static bool takes_type(typing wanted, onr_type type)
{
    return wanted != TYPING_LOGICAL &&
           wanted != (onr_type_is_floating(type) ? TYPING_INTEGER : TYPING_FLOATING);
}

TEST(cuda_pointwise, every_row_works_in_the_other_types)
{
    static const onr_type types[] = {ONR_TYPE_FLOAT64, ONR_TYPE_INT8, ONR_TYPE_UINT16,
                                     ONR_TYPE_INT64, ONR_TYPE_UINT64};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        fixture f = fixture_for_sums(types[i]);
        fixture_open(&f, "%s", onr_type_name(types[i]));
        const value operands[] = {
            awkward_input(&f, ONR_TYPE_BOOL, 1), awkward_input(&f, types[i], 1),
            awkward_input(&f, types[i], COUNT_OF(awkward)), awkward_input(&f, types[i], 3)};
        value parts[2 * POINTWISE_COUNT];
        int count = 0;
        for (opcode op = 0; op < POINTWISE_COUNT; op++) {
            const typing wanted = pointwise_rows[op].typing;
            if (takes_type(wanted, types[i])) {
                value y = ir_pointwise(op, operands + (wanted != TYPING_SELECTION), NULL);
                count = add_comparable(parts, count, y);
            }
        }
        fixture_check(&f, ir_concat(count, parts, 0));
    }
}

TEST(cuda_pointwise, a_chain_of_halves_rounds_after_each_member)
{
    for (size_t i = 2; i < FLOATING_TYPES; i++) {
        fixture f = {0};
        fixture_open(&f, "%s", onr_type_name(all_types[i]));
        value x = fixture_typed_input(&f, all_types[i], SIZES(999));
        value y = fixture_typed_input(&f, all_types[i], SIZES(999));
        /* The CPU rounds only where it is told to. */
        value product = ir_round(ir_multiply(ir_widen(x), ir_widen(y)), x->type);
        f.oracle = ir_subtract(ir_round(ir_plus(ir_widen(product), 3), x->type), y);
        fixture_check(&f, ir_subtract(ir_add(ir_multiply(x, y), ir_scalar(x, 3)), y));
    }
}

TEST(cuda_pointwise, whole_powers_are_exact_and_products_are_rounded)
{
    for (size_t i = 0; i < 2; i++) {
        fixture f = {0};
        fixture_open(&f, "%s", onr_type_name(all_types[i]));
        value bases = ir_cast(fixture_typed_input(&f, ONR_TYPE_INT8, SIZES(200, 1)), all_types[i]);
        value exponents = ir_cast(ir_iota(f.graph, dim_constant(f.dims, 4)), all_types[i]);
        value x = fixture_typed_input(&f, all_types[i], SIZES(200, 4));
        const value parts[] = {
            ir_binary(OP_POWER, ir_subtract(bases, ir_scalar(x, 50)), exponents),
            ir_subtract(ir_multiply(x, ir_scalar(x, 0.7)), x),
        };
        fixture_check(&f, ir_concat(COUNT_OF(parts), parts, 0));
    }
}

TEST(cuda_pointwise, twelve_axes_and_more_elements_than_threads)
{
    fixture f = {0};
    fixture_open(&f, "large");
    value x = fixture_input(&f, SIZES(2, 1, 3, 1, 2, 1, 3, 1, 2, 1, 251, 1));
    value y = fixture_input(&f, SIZES(1, 2, 1, 2, 1, 3, 1, 2, 1, 2, 1, 5));
    fixture_check(&f, ir_add(x, y));
}

/* ---- Reductions and rows ---- */

TEST(cuda_reduction, every_kind_in_every_type)
{
    for (size_t i = 0; i < NUMERIC_TYPES; i++) {
        fixture f = fixture_for_sums(all_types[i]);
        fixture_open(&f, "%s", onr_type_name(all_types[i]));
        value x = fixture_typed_input(&f, all_types[i], SIZES(5, 9));
        value empty = fixture_typed_input(&f, all_types[i], SIZES(5, 0));
        value parts[2 * (OP_REDUCE_MAXIMUM - OP_REDUCE_SUM + 1)];
        int count = 0;
        for (opcode op = OP_REDUCE_SUM; op <= OP_REDUCE_MAXIMUM; op++) {
            parts[count++] = ir_reduce(op, x, axis_bit(1));
            parts[count++] = ir_reduce(op, empty, axis_bit(1));
        }
        fixture_check(&f, ir_concat(count, parts, 0));
    }
}

TEST(cuda_reduction, ties_and_nans_choose_the_right_index)
{
    const sizes cases[] = {SIZES(7, 1, 3), SIZES(3, 50, 40), SIZES(3, 20011, 1), SIZES(1, 3001, 3)};
    for (size_t i = 0; i < 4 * COUNT_OF(cases); i++) {
        fixture f = {0};
        fixture_open(&f, "case %zu, form %zu", i / 4, i % 4);
        value x = fixture_input(&f, cases[i / 4]);
        for (int64_t j = 0; j < f.tensors[0]->count; j++) {
            const float level = roundf(fixture_floats(&f)[j]);
            fixture_floats(&f)[j] = level == 0 ? 0 : level * INFINITY;
        }
        fixture_floats(&f)[6] = NAN;
        fixture_floats(&f)[12] = NAN;
        fixture_check(&f, ir_arg_reduce(i & 1 ? OP_ARG_MINIMUM : OP_ARG_MAXIMUM, x, 1, i & 2));
    }
}

static value scans(value x, value factors, int axis)
{
    const value parts[] = {
        ir_cumulative(OP_CUMULATIVE_SUM, x, axis),
        ir_cumulative(OP_CUMULATIVE_PRODUCT, ir_flip(factors, axis), axis),
        ir_recurrence(x, factors, axis),
    };
    return ir_concat(COUNT_OF(parts), parts, 0);
}

TEST(cuda_cumulative, every_kind_in_every_type)
{
    for (size_t i = 0; i < NUMERIC_TYPES; i++) {
        fixture f = fixture_for_sums(all_types[i]);
        fixture_open(&f, "%s", onr_type_name(all_types[i]));
        value x = fixture_typed_input(&f, all_types[i], SIZES(5, 19));
        fixture_check(&f, scans(x, fixture_typed_input(&f, all_types[i], SIZES(5, 19)), 1));
    }
}

static const sizes row_shapes[] = {SIZES(7, 1, 3), SIZES(3, 50, 40), SIZES(3, 4099, 1),
                                   SIZES(1, 700, 3)};

/* Odd factors never wrap to zero, so every element bears on all that follow it. */
TEST(cuda_cumulative, rows_of_many_tiles_in_either_layout)
{
    for (size_t i = 0; i < COUNT_OF(row_shapes); i++) {
        fixture f = {0};
        fixture_open(&f, "case %zu", i);
        value x = fixture_typed_input(&f, ONR_TYPE_INT32, row_shapes[i]);
        fixture_check(&f, scans(x, ir_add(ir_add(x, x), ir_scalar(x, 1)), 1));
    }
}

TEST(cuda_order, both_directions_in_every_type)
{
    for (size_t i = 0; i < COUNT_OF(all_types); i++) {
        fixture f = {0};
        fixture_open(&f, "%s", onr_type_name(all_types[i]));
        value x = fixture_typed_input(&f, all_types[i], SIZES(5, 19));
        const value parts[] = {ir_sorted_order(x, 1, x->shape.sizes[1], false),
                               ir_sorted_order(x, 1, dim_constant(f.dims, 7), true)};
        fixture_check(&f, ir_concat(COUNT_OF(parts), parts, 1));
    }
}

TEST(cuda_order, ties_zeros_and_nans_keep_their_order)
{
    const float levels[] = {-INFINITY, -NAN, -2, -0.0F, 0, 1e-40F, NAN, INFINITY};
    for (size_t i = 0; i < 2 * COUNT_OF(row_shapes); i++) {
        fixture f = {0};
        fixture_open(&f, "case %zu, form %zu", i / 2, i % 2);
        value x = fixture_input(&f, row_shapes[i / 2]);
        for (int64_t j = 0; j < f.tensors[0]->count; j++) {
            fixture_floats(&f)[j] = levels[(int)(fabsf(fixture_floats(&f)[j]) * 1000) % 8];
        }
        fixture_check(&f, ir_sorted_order(x, 1, x->shape.sizes[1], i % 2));
    }
}

TEST(cuda_rows, other_floating_types)
{
    for (size_t i = 1; i < FLOATING_TYPES; i++) {
        fixture f = fixture_for_sums(all_types[i]);
        fixture_open(&f, "%s", onr_type_name(all_types[i]));
        value x = fixture_typed_input(&f, all_types[i], SIZES(2, 70, 20));
        const value parts[] = {
            ir_softmax(x, 1),
            ir_log_softmax(x, 2),
            ir_layer_norm(x, NULL, NULL, 2, 1e-5),
            ir_rms_norm(x, NULL, 2, 1e-5),
            ir_attention(x, x, x, NULL, 0.5, false),
        };
        fixture_check(&f, ir_concat(COUNT_OF(parts), parts, 0));
    }
}

TEST(cuda_rows, attention_at_and_past_the_widest_kernel)
{
    for (int64_t width = MAX_ATTENTION_WIDTH; width <= MAX_ATTENTION_WIDTH + 1; width++) {
        fixture f = {.absolute = 3e-6};
        fixture_open(&f, "width %d", (int)width);
        value q = fixture_input(&f, SIZES(65, 70));
        value k = fixture_input(&f, SIZES(66, 70));
        fixture_check(&f,
                      ir_attention(q, k, fixture_input(&f, SIZES(66, width)), NULL, 0.25, false));
    }
}

/* ---- Indexing and sources ---- */

/* In [-size, size). */
static value fixture_indices(fixture *f, sizes wanted, int64_t size)
{
    value x = fixture_typed_input(f, ONR_TYPE_INT64, wanted);
    int64_t *indices = f->tensors[f->count - 1]->data;
    for (int64_t i = 0; i < f->tensors[f->count - 1]->count; i++) {
        indices[i] = indices[i] % (2 * size) - size;
    }
    return x;
}

TEST(cuda_indexing, several_indices_between_other_axes)
{
    static const opcode ops[] = {OP_GATHER,          OP_SCATTER_ADD,     OP_SCATTER_MULTIPLY,
                                 OP_SCATTER_MINIMUM, OP_SCATTER_MAXIMUM, OP_SCATTER_REPLACE};
    static const onr_type types[] = {ONR_TYPE_FLOAT32, ONR_TYPE_FLOAT16, ONR_TYPE_INT8};
    for (size_t i = 0; i < COUNT_OF(ops) * COUNT_OF(types); i++) {
        const opcode op = ops[i % COUNT_OF(ops)];
        fixture f = {0};
        fixture_open(&f, "case %zu", i);
        value x = ir_swap_axes(fixture_typed_input(&f, types[i / COUNT_OF(ops)], SIZES(3, 4, 5, 2)),
                               0, 3);
        value indices[] = {fixture_indices(&f, SIZES(6, 1), 4), fixture_indices(&f, SIZES(7), 5)};
        value updates = ir_swap_axes(fixture_typed_input(&f, x->type, SIZES(2, 7, 6, 3)), 1, 2);
        if (is_half(x->type) && (op == OP_SCATTER_ADD || op == OP_SCATTER_MULTIPLY)) {
            /* The GPU rounds after each update and the CPU once, so no element gets two. */
            indices[0] = ir_unsqueeze(ir_iota(f.graph, x->shape.sizes[1]), axis_bit(1));
            indices[1] = ir_iota(f.graph, x->shape.sizes[2]);
            updates = ir_swap_axes(fixture_typed_input(&f, x->type, SIZES(2, 5, 4, 3)), 1, 2);
        }
        fixture_check(&f, op == OP_GATHER ? ir_gather(x, 1, 2, indices)
                                          : ir_scatter(op, x, updates, 1, 2, indices));
    }
}

TEST(cuda_indexing, long_scatters_keep_the_order_of_their_updates)
{
    static const int64_t counts[] = {0, 1, 2, 2048, 2049, 9000};
    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++) {
        fixture f = {0};
        fixture_open(&f, "%d indices, form %zu", (int)counts[i / 2], i % 2);
        value x = fixture_input(&f, SIZES(50));
        value indices = fixture_indices(&f, SIZES(counts[i / 2]), 50);
        /* Thirds are inexact, so a sum in another order has other bits. */
        value updates = fixture_input(&f, SIZES(counts[i / 2]));
        for (int64_t j = 0; j < counts[i / 2]; j++) {
            fixture_floats(&f)[j] /= 3;
        }
        fixture_check(&f, ir_scatter(i % 2 ? OP_SCATTER_ADD : OP_SCATTER_REPLACE, x, updates, 0, 1,
                                     &indices));
    }
}

TEST(cuda_sources, sizes_iota_and_labels)
{
    fixture f = {0};
    fixture_open(&f, "sources");
    dim batch = fixture_batched_input(&f, SIZES(300))->shape.sizes[0];
    dim listed[SMALL_CONSTANT_ELEMENTS];
    for (int i = 0; i < SMALL_CONSTANT_ELEMENTS; i++) {
        listed[i] = dim_times(batch, i - 5);
    }
    const value parts[] = {
        ir_sizes(f.graph, SMALL_CONSTANT_ELEMENTS, listed),
        ir_iota(f.graph, batch),
        ir_check_labels(fixture_typed_input(&f, ONR_TYPE_INT64, SIZES(9)), batch),
    };
    fixture_check(&f, ir_concat(COUNT_OF(parts), parts, 0));
}

TEST(cuda_sources, random_numbers_of_every_floating_type)
{
    for (size_t i = 0; i < FLOATING_TYPES; i++) {
        fixture f = {0};
        fixture_open(&f, "%s", onr_type_name(all_types[i]));
        const shape wanted = shape_from_sizes(f.graph, 1, ORDER(777));
        value seed = fixture_typed_input(&f, ONR_TYPE_INT64, SIZES(2));
        fixture_check(&f, ir_random(seed, 5, all_types[i], &wanted));
    }
}

/* ---- Matmul, convolution and pooling ---- */

TEST(cuda_matmul, every_type)
{
    for (size_t i = 0; i < NUMERIC_TYPES; i++) {
        fixture f = fixture_for_sums(all_types[i]);
        f.expects_fallback = i >= FLOATING_TYPES;
        fixture_open(&f, "%s", onr_type_name(all_types[i]));
        value a = fixture_typed_input(&f, all_types[i], SIZES(2, 1, 5, 9));
        value b = ir_transpose(fixture_typed_input(&f, all_types[i], SIZES(3, 7, 9)));
        fixture_check(&f, ir_matmul(a, b));
    }
}

static value awkward_matrices(fixture *f, int form, int64_t rows, int64_t columns)
{
    dim one = f->dims->one;
    switch (form) {
    case 0:
        return fixture_input(f, SIZES(2, 3, rows, columns));
    case 1:
        return ir_transpose(fixture_input(f, SIZES(2, 3, columns, rows)));
    case 2: /* Off any alignment, with gaps between the rows. */
        return ir_slice(fixture_input(f, SIZES(2, 3, rows, columns + 2)), 3, one,
                        dim_constant(f->dims, columns), 1);
    case 3: /* Heads. */
        return ir_swap_axes(fixture_batched_input(f, SIZES(2, rows, 3, columns)), 1, 2);
    case 4:
        return ir_slice(fixture_input(f, SIZES(2, 3, rows, columns)), 2,
                        dim_constant(f->dims, rows - 1), dim_constant(f->dims, rows), -1);
    case 5: {
        const shape whole = shape_from_sizes(f->graph, 4, ORDER(2, 3, rows, columns));
        return ir_broadcast(fixture_input(f, SIZES(2, 1, 1, columns)), &whole);
    }
    default:
        return ir_transpose(fixture_weight(f, SIZES(columns, rows)));
    }
}

TEST(cuda_matmul, every_pair_of_layouts_and_sizes_of_one)
{
    enum {
        FORMS = 7
    };
    for (int i = 0; i < 8 * FORMS * FORMS; i++) {
        const int64_t depth = i & 1 ? 1 : 6;
        fixture f = {.absolute = 1e-5};
        fixture_open(&f, "sizes %d, forms %d and %d", i % 8, i / 8 % FORMS, i / 8 / FORMS);
        value a = awkward_matrices(&f, i / 8 % FORMS, i & 2 ? 1 : 5, depth);
        fixture_check(&f, ir_matmul(a, awkward_matrices(&f, i / 8 / FORMS, depth, i & 4 ? 1 : 4)));
    }
}

static window small_window(const fixture *f, int rank, int64_t groups)
{
    window over = {.rank = rank, .groups = groups};
    for (int axis = 0; axis < rank; axis++) {
        over.kernel[axis] = 2;
        over.strides[axis] = 2 - axis % 2;
        over.dilations[axis] = 1 + axis % 2;
        over.pads_before[axis] = f->dims->one;
        over.pads_after[axis] = dim_constant(f->dims, axis % 2);
    }
    return over;
}

static value flattened(value x)
{
    dim count = element_count(x);
    const shape flat = shape_from_dims(x->graph, 1, &count);
    return ir_reshape(x, &flat);
}

static void check_convolution(onr_type type, sizes input, sizes filter)
{
    fixture f = fixture_for_sums(type);
    f.expects_fallback = !onr_type_is_floating(type) || input.rank > MAX_ENGINE_RANK;
    fixture_open(&f, "%s, rank %d", onr_type_name(type), input.rank);
    const window over = small_window(&f, input.rank - 2, input.of[1] / filter.of[1]);
    value x = fixture_typed_input(&f, type, input);
    value weight = fixture_typed_input(&f, type, filter);
    value y = ir_convolution(x, weight, &over);
    sizes output = {.rank = input.rank};
    REQUIRE(shape_is_static(&y->shape, output.of));
    value g = fixture_typed_input(&f, type, output);
    const value parts[] = {
        flattened(y),
        flattened(ir_convolution_input_gradient(g, weight, &over, x->shape.sizes + 2)),
        flattened(ir_convolution_weight_gradient(x, g, &over)),
    };
    fixture_check(&f, ir_concat(COUNT_OF(parts), parts, 0));
}

TEST(cuda_convolution, other_types_and_ranks)
{
    for (size_t i = 0; i <= FLOATING_TYPES; i++) {
        check_convolution(all_types[i], SIZES(2, 8, 7), SIZES(16, 8, 2));
        check_convolution(all_types[i], SIZES(2, 4, 5, 6), SIZES(6, 2, 2, 2));
        check_convolution(all_types[i], SIZES(1, 3, 4, 5, 3), SIZES(5, 3, 2, 2, 2));
    }
    check_convolution(ONR_TYPE_FLOAT32, SIZES(2, 4, 3, 3, 2, 4), SIZES(2, 2, 2, 2, 2, 2));
}

TEST(cuda_pool, integers_and_the_tangent)
{
    fixture f = {0};
    fixture_open(&f, "int8");
    const window over = small_window(&f, 2, 1);
    value x = fixture_typed_input(&f, ONR_TYPE_INT8, SIZES(2, 3, 9, 8));
    value y = ir_max_pool(x, &over);
    const value operands[] = {x, fixture_typed_input(&f, ONR_TYPE_INT8, SIZES(2, 3, 9, 8))};
    recipe tangent = y->is;
    tangent.op = OP_MAX_POOL_TANGENT;
    tangent.operand_count = 2;
    tangent.operands = operands;
    const value parts[] = {y, ir_sum_pool(x, &over), graph_intern(f.graph, &tangent)};
    fixture_check(&f, ir_concat(COUNT_OF(parts), parts, 0));
}
