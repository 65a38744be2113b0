/* Float32 weights that are packed in 16 bits. */
#include <math.h>
#include <string.h>

#include "base/tensor/types.h"
#include "graph/composites/block_matmul.h"
#include "runtime/compile/narrowing.h"
#include "runtime/compile/weights.h"
#include "tests/hardening/oom_injection.h"
#include "tests/kernels/gemm/cases.h"

static const onr_type half_types[] = {ONR_TYPE_FLOAT16, ONR_TYPE_BFLOAT16};

/* Whether it takes this type. The number follows one that only that type holds. */
static bool narrows_to(onr_type type, uint32_t bits, uint16_t *code)
{
    float floats[] = {type == ONR_TYPE_FLOAT16 ? 1 + 0x1p-10F : 0x1p100F, 0};
    memcpy(floats + 1, &bits, sizeof bits);
    void *halves = NULL;
    onr_type taken = ONR_TYPE_UNDEFINED;
    REQUIRE_OK(
        narrow_exactly(NULL, (view_extent){(char *)floats, sizeof floats}, NULL, &halves, &taken));
    const bool narrows = halves && taken == type;
    *code = narrows ? ((uint16_t *)halves)[1] : 0;
    memory_free(halves);
    return narrows;
}

static uint32_t bits_of(float real)
{
    uint32_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

TEST(narrowing, keeps_every_16_bit_number_and_refuses_its_neighbours_and_nans)
{
    for (int i = 0; i < 2 << 16; i++) {
        const onr_type type = half_types[i >> 16];
        const uint16_t given = (uint16_t)i;
        float real = 0;
        convert_elements(type, &given, 1, ONR_TYPE_FLOAT32, &real, 1, 1);
        uint16_t code = 0;
        const bool is_kept = narrows_to(type, bits_of(real), &code) && code == given;
        REQUIRE(is_kept == !isnan(real));
        REQUIRE(!narrows_to(type, bits_of(real) ^ 1U << i % 13, &code));
    }
}

TEST(narrowing, refuses_what_lies_outside_the_range_of_float16)
{
    static const float reals[] = {65536,    -0x1p127F,           0x1p-25F,
                                  0x3p-25F, 0x1p-14F - 0x1p-25F, 0x1p-140F};
    for (size_t i = 0; i < COUNT_OF(reals); i++) {
        uint16_t code = 0;
        CHECK_THAT(!narrows_to(ONR_TYPE_FLOAT16, bits_of(reals[i]), &code), "%a", reals[i]);
    }
}

/* It is rounded to the type, but for so many elements at its end. */
static value rounded_weight(fixture *f, onr_type type, sizes wanted, int64_t left)
{
    value weight = fixture_weight(f, wanted);
    const onr_tensor *tensor = weight->is.tensor;
    for (int64_t i = 0; i < tensor->count - left; i++) {
        const float real = (float)type_round(type, tensor_double(tensor, i));
        memcpy((char *)tensor->data + i * sizeof real, &real, sizeof real);
    }
    return weight;
}

TEST(narrowing, halves_the_panels_of_a_weight_only_if_its_last_element_fits_too)
{
    for (int i = 0; i < 8; i++) {
        const int64_t left = i & 1;
        fixture f = fixture_for_depth(273);
        f.packed_bytes = (size_t)273 * 256 * (left ? 4 : 2);
        f.plain_packed_bytes = (size_t)273 * 256 * 4;
        fixture_open(&f, "case %d", i);
        value b =
            rounded_weight(&f, half_types[i / 4], i & 2 ? SIZES(256, 273) : SIZES(273, 256), left);
        fixture_check(&f, ir_matmul(fixture_input(&f, SIZES(3, 273)), i & 2 ? ir_transpose(b) : b));
    }
}

TEST(narrowing, many_rows_with_epilogues_by_a_short_or_a_long_weight)
{
    for (int i = 0; i < EPILOGUE_COUNT; i++) {
        const int64_t depth = i % 2 ? 810 : 130;
        fixture f = fixture_for_depth(2 * depth);
        fixture_open(&f, "epilogue %d", i);
        value a = fixture_input(&f, SIZES(50, depth));
        value b = rounded_weight(&f, half_types[i / 2 % 2], SIZES(depth, i % 2 ? 85 : 507), 0);
        fixture_check(&f, add_epilogue(&f, ir_matmul(a, b), 1, i));
    }
}

TEST(narrowing, halves_the_scales_of_a_block_quantized_weight)
{
    enum {
        COLUMNS = 256,
        BLOCKS = 17,
        SIZE = 16
    };
    for (int i = 0; i < 8; i++) {
        const int64_t left = i & 1;
        fixture f = {.absolute = 1e-3,
                     .packed_bytes = (size_t)COLUMNS * BLOCKS * (SIZE / 2 + (left ? 4 : 2)),
                     .plain_packed_bytes = (size_t)COLUMNS * BLOCKS * (SIZE / 2 + 4)};
        fixture_open(&f, "case %d", i);
        const block_weight w = {
            .format = {4, .size = SIZE},
            .codes = fixture_typed_weight(&f, ONR_TYPE_UINT8, SIZES(COLUMNS, BLOCKS * SIZE / 2)),
            .scales = rounded_weight(&f, half_types[i / 4], SIZES(COLUMNS, BLOCKS), left)};
        fixture_check(&f,
                      ir_block_matmul(fixture_input(&f, SIZES(i & 2 ? 20 : 1, BLOCKS * SIZE)), &w));
    }
}

static const onr_tensor *source;

static uint64_t scenario_packing(const char *argument)
{
    (void)argument;
    packer form = late_dense_packer;
    form.least_narrowed = 1;
    const view whole = view_dense(source->data, source->type, source->rank, source->shape);
    weight_store store;
    weight_store_initialise(&store, NULL);
    packed_weight *weight = NULL;
    RETRY_ON_OOM(weight_acquire(&store, source, &whole, whole.type, &form, 0, NULL, &weight));
    RETRY_ON_OOM(weights_pack(&store, &weight, 1, NULL));
    const uint64_t hash =
        hash_bytes(weight->packed_type, weight->packed->data, tensor_bytes(weight->packed));
    weight_release(&store, weight);
    weight_store_finish(&store);
    return hash;
}

TEST(narrowing, survives_each_failed_allocation_whether_or_not_the_weight_fits)
{
    for (int left = 0; left <= 1; left++) {
        fixture f = {0};
        fixture_open(&f, "%d left", left);
        source = rounded_weight(&f, ONR_TYPE_FLOAT16, SIZES(1001), left)->is.tensor;
        const char *fault = fail_each_allocation(scenario_packing, "");
        CHECK_THAT(!fault, "%s", fault);
        fixture_close(&f);
    }
}
