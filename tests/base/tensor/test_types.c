#include <math.h>

#include "base/tensor/types.h"
#include "tests/harness.h"

TEST(types, every_16_bit_float_survives_a_round_trip)
{
    const onr_type types[] = {ONR_TYPE_FLOAT16, ONR_TYPE_BFLOAT16};
    for (int t = 0; t < 2; t++) {
        int changed = 0;
        for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
            uint16_t before = (uint16_t)bits;
            uint16_t after = 0;
            double real = 0;
            load_doubles(types[t], &before, 1, 1, &real);
            store_doubles(types[t], &after, 1, 1, &real);
            changed += isnan(real) ? !isnan(type_round(types[t], real)) : before != after;
        }
        CHECK_EQUAL(changed, 0);
    }
}

TEST(types, half_floats_round_to_nearest_even)
{
    CHECK_NEAR(type_round(ONR_TYPE_FLOAT16, 2049), 2048, 0);
    CHECK_NEAR(type_round(ONR_TYPE_FLOAT16, 2051), 2052, 0);
    CHECK_NEAR(type_round(ONR_TYPE_FLOAT16, 2049.0000001), 2050, 0);
    CHECK_NEAR(type_round(ONR_TYPE_FLOAT16, 65519), 65504, 0);
    CHECK_NEAR(type_round(ONR_TYPE_FLOAT16, 65520), INFINITY, 0);
    CHECK_NEAR(type_round(ONR_TYPE_FLOAT16, 0x1p-25), 0, 0);
    CHECK_NEAR(type_round(ONR_TYPE_FLOAT16, 0x1.1p-25), 0x1p-24, 0);
    CHECK_NEAR(type_round(ONR_TYPE_BFLOAT16, 257), 256, 0);
    CHECK_NEAR(type_round(ONR_TYPE_BFLOAT16, -1e39), -INFINITY, 0);
}

TEST(types, integers_convert_without_passing_through_double)
{
    const int64_t source = (1LL << 62) + 1;
    uint64_t target = 0;
    convert_elements(ONR_TYPE_INT64, &source, 1, ONR_TYPE_UINT64, &target, 1, 1);
    CHECK_EQUAL(target, source);

    const uint64_t large = UINT64_MAX;
    float real = 0;
    convert_elements(ONR_TYPE_UINT64, &large, 1, ONR_TYPE_FLOAT32, &real, 1, 1);
    CHECK_NEAR(real, 0x1p64, 0);
}

TEST(types, reals_that_no_integer_holds_convert_to_something_defined)
{
    const double reals[] = {NAN, INFINITY, -INFINITY, -2.9};
    int64_t integers[4];
    convert_elements(ONR_TYPE_FLOAT64, reals, 1, ONR_TYPE_INT64, integers, 1, 4);
    CHECK_EQUAL(integers[0], 0);
    CHECK_EQUAL(integers[1], INT64_MAX);
    CHECK_EQUAL(integers[2], INT64_MIN);
    CHECK_EQUAL(integers[3], -2);
}
