/* Matmul with block-quantized weights, with float32 and int8 activations. */
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/os/cpu.h"
#include "graph/composites/block_matmul.h"
#include "kernels/simd/block_quantized/loops.h"
#include "tests/kernels/fixture.h"

typedef struct block_case {
    int64_t rows;
    int64_t depth;
    int64_t columns;
    int64_t block_size;
    onr_type zero_points; /* Undefined for none. */
} block_case;

static const block_case cases[] = {
    {1, 96, 70, 32, ONR_TYPE_UNDEFINED},  {1, 300, 1100, 16, ONR_TYPE_UINT8},
    {3, 45, 5, 16, ONR_TYPE_FLOAT32},     {7, 130, 67, 128, ONR_TYPE_UINT8},
    {13, 531, 83, 32, ONR_TYPE_UINT8},    {10, 600, 17, 512, ONR_TYPE_FLOAT16},
    {199, 33, 21, 64, ONR_TYPE_UNDEFINED}};

static value random_weight(fixture *f, onr_type type, int64_t rows, int64_t length)
{
    (void)fixture_typed_input(f, type, SIZES(rows, length));
    onr_tensor *tensor = f->tensors[f->count - 1];
    uint8_t *bytes = tensor->data;
    for (int64_t i = 0; type == ONR_TYPE_UINT8 && i < tensor->count; i++) {
        bytes[i] = (uint8_t)hash_word(bytes[i], (uint64_t)i);
    }
    return ir_constant(f->graph, tensor);
}

static value times_random_weight(fixture *f, value a, const block_case *c, block_format format)
{
    const int64_t blocks = divide_up(c->depth, format.size);
    const int64_t per_byte = 8 / format.bits;
    value codes = random_weight(f, ONR_TYPE_UINT8, c->columns, blocks * format.size / per_byte);
    value scales = c->zero_points == ONR_TYPE_FLOAT16
                       ? random_weight(f, ONR_TYPE_FLOAT16, c->columns, blocks)
                       : fixture_weight(f, SIZES(c->columns, blocks));
    value zero_points = NULL;
    if (c->zero_points != ONR_TYPE_UNDEFINED) {
        const bool is_packed = c->zero_points == ONR_TYPE_UINT8;
        zero_points = random_weight(f, c->zero_points, c->columns,
                                    is_packed ? divide_up(blocks, per_byte) : blocks);
    }
    return ir_block_matmul(a, &(block_weight){format, codes, scales, zero_points, NULL});
}

/* Quantizing these to int8 is exact, and each block has a scale of its own. */
static void make_exact_in_int8(float *a, const block_case *c)
{
    for (int64_t i = 0; i < c->rows * c->depth; i++) {
        const int64_t k = i % c->depth;
        const float steps = k % c->block_size == 0 ? copysignf(127, a[i]) : rintf(a[i] * 127);
        a[i] = steps / (float)(128 << (i / c->depth + k / c->block_size) % 3);
    }
}

TEST(tuned_block_matmul, every_width_with_any_zero_points_and_an_epilogue)
{
    for (int bits = 2; bits <= 8; bits *= 2) {
        for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
            const block_case *c = &cases[i / 2];
            const block_format format = {bits, c->block_size, .allows_int8 = i % 2};
            fixture f = {.absolute = 2e-5 * (1 << bits),
                         .expected_kernel = i % 2 ? "block_matmul_int8" : "block_matmul"};
            fixture_open(&f, "%d bits, case %zu", bits, i);
            value a = fixture_batched_input(&f, SIZES(c->rows, c->depth));
            if (format.allows_int8) {
                make_exact_in_int8(fixture_floats(&f), c);
            }
            value y = times_random_weight(&f, a, c, format);
            y = ir_add(y, fixture_weight(&f, SIZES(c->columns)));
            y = ir_add(y, fixture_input(&f, SIZES(c->rows, c->columns)));
            fixture_check(&f, ir_unary(OP_ABS, y));
        }
    }
}

TEST(tuned_block_matmul, rows_may_be_strided_and_hold_zeros_or_a_nan)
{
    const block_case c = {6, 64, 20, 32, ONR_TYPE_UINT8};
    for (int allows_int8 = 0; allows_int8 <= 1; allows_int8++) {
        fixture f = {.absolute = 2e-4,
                     .expected_kernel = allows_int8 ? "block_matmul_int8" : "block_matmul"};
        fixture_open(&f, "int8: %d", allows_int8);
        value a = ir_swap_axes(fixture_input(&f, SIZES(2, 3, c.depth)), 0, 1);
        make_exact_in_int8(fixture_floats(&f), &c);
        memset(fixture_floats(&f), 0, (size_t)c.depth * sizeof(float));
        fixture_floats(&f)[c.depth + 5] = NAN;
        fixture_check(
            &f, times_random_weight(&f, a, &c, (block_format){4, 32, .allows_int8 = allows_int8}));
    }
}

TEST(tuned_block_matmul, float_activations_keep_their_accuracy_at_any_magnitude)
{
    const block_case c = {5, 128, 20, 64, ONR_TYPE_UINT8};
    static const float magnitudes[] = {0x1p-90F, 1, 0x1p100F};
    for (size_t i = 0; i < COUNT_OF(magnitudes); i++) {
        fixture f = {.absolute = 4e-5 * magnitudes[i], .expected_kernel = "block_matmul"};
        fixture_open(&f, "magnitude %g", magnitudes[i]);
        value a = fixture_input(&f, SIZES(c.rows, c.depth));
        float *elements = fixture_floats(&f);
        /* The largest and the smallest that a block's top digit must hold. */
        elements[0] = nextafterf(1, 0);
        elements[c.depth] = -1;
        elements[2 * c.depth] = 0.984F;
        for (int64_t k = 0; k < c.rows * c.depth; k++) {
            elements[k] *= magnitudes[i];
        }
        fixture_check(&f, times_random_weight(&f, a, &c, (block_format){4, .size = 64}));
    }
}

/* Any bits, of which a compact type ignores the high ones. */
static value random_codes(fixture *f, onr_type type, int64_t rows, int64_t length, bool is_constant)
{
    value input = fixture_typed_input(f, type, SIZES(rows, length));
    onr_tensor *tensor = f->tensors[f->count - 1];
    for (int64_t i = 0; i < tensor->count; i++) {
        ((uint8_t *)tensor->data)[i] = (uint8_t)(hash_word((uint64_t)f->count, (uint64_t)i) >> 20);
    }
    return is_constant ? ir_constant(f->graph, tensor) : input;
}

static value shuffled_groups(fixture *f, int64_t depth, int64_t blocks)
{
    value groups = fixture_typed_input(f, ONR_TYPE_INT64, SIZES(depth));
    for (int64_t k = 0; k < depth; k++) {
        ((int64_t *)f->tensors[f->count - 1]->data)[k] = k * 7 % blocks;
    }
    return groups;
}

typedef struct weight_case {
    onr_type type;
    block_format format;
    int64_t depth;
    bool has_zero_points;
    bool has_groups;
} weight_case;

static const weight_case weight_cases[] = {
    {ONR_TYPE_UINT8, {4, 64, .codebook = CODEBOOK_NF4}, .depth = 320},
    {ONR_TYPE_UINT8, {4, 8, .codebook = CODEBOOK_FP4}, .depth = 40},
    {ONR_TYPE_UINT8, {4, .size = 16}, 75, .has_zero_points = true, .has_groups = true},
    {ONR_TYPE_UINT8, {2, .size = 32}, 2100, .has_zero_points = true},
    {ONR_TYPE_UINT8, {8, .size = 16}, 37, .has_zero_points = true},
    {ONR_TYPE_INT8, {8, .size = 128}, 132, .has_zero_points = true},
    {ONR_TYPE_INT8, {8, .size = 12}, .depth = 300},
    {ONR_TYPE_INT4, {4, .size = 48}, 100, .has_zero_points = true},
    {ONR_TYPE_INT4, {4, .size = 5}, .depth = 23},
    {ONR_TYPE_UINT4, {4, .size = 32}, 64, .has_zero_points = true},
    {ONR_TYPE_INT2, {2, .size = 16}, .depth = 50},
};

enum {
    CASE_COLUMNS = 70
};

/* The form says whether the codes are constant, and whether they are stored transposed. */
static block_weight random_case(fixture *f, const weight_case *c, int form)
{
    const int64_t blocks = divide_up(c->depth, c->format.size);
    const int64_t per_byte = c->type == ONR_TYPE_UINT8 ? 8 / c->format.bits : 1;
    const int64_t length = divide_up(c->depth, per_byte);
    block_weight w = {.format = c->format};
    w.codes = form & 2 ? ir_transpose(random_codes(f, c->type, length, CASE_COLUMNS, form & 1))
                       : random_codes(f, c->type, CASE_COLUMNS, length, form & 1);
    w.scales = fixture_input(f, SIZES(CASE_COLUMNS, blocks));
    if (c->has_zero_points) {
        w.zero_points =
            random_codes(f, c->type, CASE_COLUMNS, divide_up(blocks, per_byte), form & 1);
    }
    w.groups = c->has_groups ? shuffled_groups(f, c->depth, blocks) : NULL;
    return w;
}

TEST(tuned_block_matmul, codebooks_signed_codes_irregular_blocks_and_weights_that_are_inputs)
{
    static const int64_t rows[] = {1, 3, 50, 2};
    for (size_t i = 0; i < 4 * COUNT_OF(weight_cases); i++) {
        const weight_case *c = &weight_cases[i / 4];
        fixture f = {.absolute = 4e-5 * (1 << c->format.bits), .expected_kernel = "block_matmul"};
        fixture_open(&f, "case %zu, form %zu", i / 4, i % 4);
        value a = fixture_batched_input(&f, SIZES(rows[i % 4], c->depth));
        const block_weight w = random_case(&f, c, (int)(i % 4));
        fixture_check(&f, ir_block_matmul(a, &w));
    }
}

TEST(tuned_block_dequantize, rows_of_every_format)
{
    for (size_t i = 0; i < 2 * COUNT_OF(weight_cases); i++) {
        weight_case c = weight_cases[i / 2];
        c.has_groups = false;
        fixture f = {.expected_kernel = "block_dequantize"};
        fixture_open(&f, "case %zu, form %zu", i / 2, i % 2);
        const block_weight w = random_case(&f, &c, i % 2 ? 2 : 1);
        fixture_check(&f, ir_block_dequantize(&w, dim_constant(f.dims, c.depth)));
    }
}

#ifdef HAVE_ISA_AVX512
enum {
    DEPTH = 64,
    ROWS = 7,
    WIDTH = 64
};

static void multiply_by(const block_method *method, int bits, int64_t columns, float *output)
{
    uint32_t codes[DEPTH / 8 * WIDTH];
    float numbers[ROWS * DEPTH];
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        codes[i] = i % 3 ? (uint32_t)hash_word(0, i) : UINT32_MAX;
    }
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        numbers[i] = i < DEPTH ? 1 : sinf((float)i);
    }
    float staged[ROWS][DEPTH];
    const block_job job = {
        {bits, DEPTH / 2, 2, columns, codes, numbers, .scale_type = ONR_TYPE_FLOAT32},
        (const char *)staged,
        sizeof staged[0],
        ROWS,
        output,
        .output_stride = WIDTH};
    for (int64_t row = 0; row < ROWS; row++) {
        method->stage(staged[row], numbers + row * DEPTH, DEPTH, &job.panel);
    }
    method->multiply(&job);
}

static void check_methods_agree(const block_loops *loops, int64_t columns)
{
    for (int bits = 2; bits <= loops->int8->max_code_bits; bits *= 2) {
        float without[ROWS * WIDTH] = {0};
        float with[ROWS * WIDTH] = {0};
        multiply_by(loops->int8, bits, columns, without);
        multiply_by(loops->int8_dot, bits, columns, with);
        for (size_t i = 0; i < COUNT_OF(with); i++) {
            CHECK_THAT(with[i] == without[i], "%d bits: %g, not %g", bits, without[i], with[i]);
        }
    }
}

/* On a processor with VNNI, no other test reaches the loop without it. */
TEST(tuned_block_matmul, int8_gives_the_same_sums_without_vnni)
{
    if (cpu_has_avx512_vnni()) {
        check_methods_agree(&block_loops_avx512, 64);
    }
    if (cpu_has_avx_vnni()) {
        check_methods_agree(&block_loops_avx2, 16);
    }
}
#endif
