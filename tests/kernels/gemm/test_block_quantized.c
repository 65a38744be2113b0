#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/os/cpu.h"
#include "graph/composites/block_matmul.h"
#include "kernels/simd/block_quantized/loops.h"
#include "tests/kernels/scene.h"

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

static value random_weight(scene *s, onr_type type, int64_t rows, int64_t length)
{
    (void)scene_typed_input(s, type, SIZES(rows, length));
    onr_tensor *tensor = s->tensors[s->count - 1];
    uint8_t *bytes = tensor->data;
    for (int64_t i = 0; type == ONR_TYPE_UINT8 && i < tensor->count; i++) {
        bytes[i] = (uint8_t)hash_word(bytes[i], (uint64_t)i);
    }
    return ir_constant(s->graph, tensor);
}

static value times_random_weight(scene *s, value a, const block_case *c, block_format format)
{
    const int64_t blocks = divide_up(c->depth, format.size);
    const int64_t per_byte = 8 / format.bits;
    value codes = random_weight(s, ONR_TYPE_UINT8, c->columns, blocks * format.size / per_byte);
    value scales = c->zero_points == ONR_TYPE_FLOAT16
                       ? random_weight(s, ONR_TYPE_FLOAT16, c->columns, blocks)
                       : scene_weight(s, SIZES(c->columns, blocks));
    value zero_points = NULL;
    if (c->zero_points != ONR_TYPE_UNDEFINED) {
        const bool is_packed = c->zero_points == ONR_TYPE_UINT8;
        zero_points = random_weight(s, c->zero_points, c->columns,
                                    is_packed ? divide_up(blocks, per_byte) : blocks);
    }
    return ir_block_matmul(a, codes, scales, zero_points, format);
}

/* Rounding these to bytes loses nothing, and each block has a unit of its own. */
static void put_on_a_grid(float *a, const block_case *c)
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
            const block_format format = {bits, c->block_size, .allows_bytes = i % 2};
            scene s = {.absolute = 2e-5 * (1 << bits), .expected_kernel = "block_matmul"};
            scene_open(&s, "%d bits, case %zu", bits, i);
            value a = scene_batched_input(&s, SIZES(c->rows, c->depth));
            if (format.allows_bytes) {
                put_on_a_grid(scene_floats(&s), c);
            }
            value y = times_random_weight(&s, a, c, format);
            y = ir_add(y, scene_weight(&s, SIZES(c->columns)));
            y = ir_add(y, scene_input(&s, SIZES(c->rows, c->columns)));
            scene_check(&s, ir_unary(OP_ABS, y));
        }
    }
}

TEST(tuned_block_matmul, rows_may_be_strided_and_hold_zeros_or_a_nan)
{
    const block_case c = {6, 64, 20, 32, ONR_TYPE_UINT8};
    for (int allows_bytes = 0; allows_bytes <= 1; allows_bytes++) {
        scene s = {.absolute = 2e-4, .expected_kernel = "block_matmul"};
        scene_open(&s, "bytes: %d", allows_bytes);
        value a = ir_swap_axes(scene_input(&s, SIZES(2, 3, c.depth)), 0, 1);
        put_on_a_grid(scene_floats(&s), &c);
        memset(scene_floats(&s), 0, (size_t)c.depth * sizeof(float));
        scene_floats(&s)[c.depth + 5] = NAN;
        scene_check(&s, times_random_weight(&s, a, &c, (block_format){4, 32, allows_bytes}));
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
    const block_job job = {{bits, DEPTH / 2, 2, columns, codes, .scales = numbers},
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
    for (int bits = 2; bits <= loops->bytes->widest_codes; bits *= 2) {
        float without[ROWS * WIDTH] = {0};
        float with[ROWS * WIDTH] = {0};
        multiply_by(loops->bytes, bits, columns, without);
        multiply_by(loops->bytes_dot, bits, columns, with);
        for (size_t i = 0; i < COUNT_OF(with); i++) {
            CHECK_THAT(with[i] == without[i], "%d bits: %g, not %g", bits, without[i], with[i]);
        }
    }
}

/* No scene reaches the loop without it on a processor that has VNNI. */
TEST(tuned_block_matmul, bytes_give_the_same_sums_without_vnni)
{
    if (cpu_has_avx512_vnni()) {
        check_methods_agree(&block_loops_avx512, 64);
    }
    if (cpu_has_avx_vnni()) {
        check_methods_agree(&block_loops_avx2, 16);
    }
}
#endif
