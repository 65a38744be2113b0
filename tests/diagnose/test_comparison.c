/* onr_tensor_compare(), and the descriptions of tensors and elements that its messages use. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/table.h"
#include "tests/api/formulas.h"
#include "tests/hardening/oom_injection.h"

static const onr_tolerance usual = {.relative = 1e-3, .absolute = 1e-7};

/* Takes over both tensors. The report's text lasts until the next call. */
static onr_comparison compare(onr_tensor *actual, onr_tensor *expected, onr_tolerance allowed)
{
    static char mismatch[256];
    onr_comparison *made = NULL;
    REQUIRE_OK(onr_tensor_compare(actual, expected, &allowed, &made));
    onr_tensor_release(actual);
    onr_tensor_release(expected);
    onr_comparison report = *made;
    snprintf(mismatch, sizeof mismatch, "%s", made->mismatch);
    report.mismatch = mismatch;
    onr_comparison_release(made);
    CHECK_EQUAL(report.agrees, !mismatch[0]);
    return report;
}

static onr_tensor *pair(onr_type type, double first, double second)
{
    return tensor_of(type, "2", DOUBLES(first, second));
}

/* The element must outlive the tensor. */
static onr_tensor *scalar_at(onr_type type, const void *element)
{
    onr_tensor *tensor = NULL;
    REQUIRE_OK(onr_tensor_borrow(type, 0, NULL, element, &tensor));
    return tensor;
}

/* Takes over the items. The second may be NULL. */
static onr_tensor *container_of(onr_type kind, onr_tensor *first, onr_tensor *second)
{
    const onr_tensor *items[] = {first, second};
    onr_tensor *container = NULL;
    REQUIRE_OK(onr_container_create(kind, items, second ? 2 : 1, &container));
    onr_tensor_release(first);
    onr_tensor_release(second);
    return container;
}

static onr_tensor *map_of(double second_key, double first_value, double second_value)
{
    return container_of(ONR_TYPE_MAP, pair(ONR_TYPE_INT64, 1, second_key),
                        pair(ONR_TYPE_FLOAT32, first_value, second_value));
}

TEST(comparison, floats_agree_within_the_tolerance_or_as_the_same_nan_or_infinity)
{
    const struct {
        onr_type type;
        bool agrees;
        double actual;
        double expected;
        onr_tolerance allowed;
    } cases[] = {
        {ONR_TYPE_FLOAT32, true, 1001, 1000, usual},
        {ONR_TYPE_FLOAT32, false, 1002, 1000, usual},
        {ONR_TYPE_FLOAT32, true, 0.5, 0, {.absolute = 0.5}},
        {ONR_TYPE_FLOAT32, true, NAN, NAN, usual},
        {ONR_TYPE_FLOAT32, false, NAN, 1, usual},
        {ONR_TYPE_FLOAT32, true, INFINITY, INFINITY, usual},
        {ONR_TYPE_FLOAT32, false, -INFINITY, INFINITY, usual},
        {ONR_TYPE_FLOAT32, false, 1, INFINITY, usual},
        {ONR_TYPE_FLOAT32, false, 0.05, 0, usual},
        {ONR_TYPE_FLOAT32, true, 0.05, 0, {.relative = 1e-3, .is_scaled = true}},
        {ONR_TYPE_BFLOAT16, true, 1 + 0x1p-7, 1, usual},
        {ONR_TYPE_BFLOAT16, false, 1 + 0x1p-7, 1, {.relative = 1e-3, .is_strict = true}},
        {ONR_TYPE_FLOAT8E4M3FN, true, 1.125, 1, {.relative = 0.2}},
        {ONR_TYPE_INT32, false, 1001, 1000, {.relative = 1, .absolute = 10}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const onr_comparison report =
            compare(pair(cases[i].type, 128, cases[i].actual),
                    pair(cases[i].type, 128, cases[i].expected), cases[i].allowed);
        CHECK_THAT(report.agrees == cases[i].agrees, "case %zu: %s", i, report.mismatch);
    }
}

TEST(comparison, the_worst_element_is_found_across_blocks)
{
    onr_tensor *actual = NULL;
    onr_tensor *expected = NULL;
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_FLOAT32, 2, (int64_t[]){3, 1000}, &actual));
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_FLOAT32, 2, (int64_t[]){3, 1000}, &expected));
    float *got = onr_tensor_mutable_data(actual);
    float *wanted = onr_tensor_mutable_data(expected);
    got[7] = 0.25F;
    got[2999] = 5;
    wanted[2999] = 4;
    const onr_comparison report = compare(actual, expected, usual);
    CHECK_STRING(report.mismatch, "2 of 3000 elements differ; worst at [2,999]: got 5, expected 4 "
                                  "(off by 1; rtol 0.001, atol 1e-07)");
    CHECK_NEAR(report.error, 0.25, 0);
}

TEST(comparison, another_type_or_shape_is_a_mismatch_with_no_error)
{
    onr_comparison report =
        compare(pair(ONR_TYPE_FLOAT32, 1, 2), pair(ONR_TYPE_FLOAT64, 1, 2), usual);
    CHECK_STRING(report.mismatch, "got float32 [2], expected float64 [2]");
    report = compare(pair(ONR_TYPE_FLOAT32, 1, 2), tensor_of(ONR_TYPE_FLOAT32, "1 2", NULL), usual);
    CHECK_STRING(report.mismatch, "got float32 [2], expected float32 [1,2]");
    CHECK(isnan(report.error));
}

TEST(comparison, integers_strings_and_complex_numbers_are_shown_exactly)
{
    const struct {
        onr_type type;
        const void *actual;
        const void *expected;
        const char *part;
    } cases[] = {
        {ONR_TYPE_UINT64, &(uint64_t){UINT64_MAX}, &(uint64_t){UINT64_MAX - 1},
         "got 18446744073709551615, expected 18446744073709551614"},
        {ONR_TYPE_BOOL, &(bool){true}, &(bool){false}, "got true, expected false"},
        {ONR_TYPE_STRING, &(onr_string){"a\0b", 3}, &(onr_string){"a\0c", 3},
         "got \"a\\x00b\", expected \"a\\x00c\""},
        {ONR_TYPE_COMPLEX64, (float[]){4, -2}, (float[]){1, 2},
         "got 4-2i, expected 1+2i (off by 5;"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const onr_type type = cases[i].type;
        const void *actual = cases[i].actual;
        CHECK(compare(scalar_at(type, actual), scalar_at(type, actual), usual).agrees);
        const onr_comparison report =
            compare(scalar_at(type, actual), scalar_at(type, cases[i].expected), usual);
        CHECK_CONTAINS(report.mismatch, cases[i].part);
    }
}

TEST(comparison, containers_are_compared_item_by_item)
{
    CHECK_CONTAINS(compare(map_of(2, 1, 2), map_of(3, 1, 2), usual).mismatch, "keys: 1 of 2");
    const onr_comparison report =
        compare(container_of(ONR_TYPE_SEQUENCE, map_of(2, 1, 2), map_of(2, 1, 3)),
                container_of(ONR_TYPE_SEQUENCE, map_of(2, 1, 2), map_of(2, 1, 2)), usual);
    CHECK_CONTAINS(report.mismatch, "item 1: values: 1 of 2 elements differ");
    CHECK_NEAR(report.error, 0.5, 0);
    CHECK_STRING(
        compare(container_of(ONR_TYPE_SEQUENCE, map_of(2, 1, 2), NULL), map_of(2, 1, 2), usual)
            .mismatch,
        "got sequence of 1 item, expected map of 2 keys");
    CHECK(compare(container_of(ONR_TYPE_OPTIONAL, pair(ONR_TYPE_INT8, 1, 2), NULL),
                  pair(ONR_TYPE_INT8, 1, 2), usual)
              .agrees);
}

TEST(comparison, the_evidence_says_whether_any_value_was_compared)
{
    onr_tensor *const tensors[] = {
        [ONR_EVIDENCE_EMPTY] = tensor_of(ONR_TYPE_FLOAT32, "2 0", NULL),
        [ONR_EVIDENCE_ALL_NAN] = map_of(2, NAN, NAN),
        [ONR_EVIDENCE_NOT_FINITE] = pair(ONR_TYPE_FLOAT16, NAN, INFINITY),
        [ONR_EVIDENCE_VALUES] = pair(ONR_TYPE_FLOAT32, NAN, 0),
    };
    for (size_t i = 0; i < COUNT_OF(tensors); i++) {
        const onr_comparison report = compare(tensors[i], onr_tensor_retain(tensors[i]), usual);
        CHECK(report.agrees);
        CHECK_EQUAL(report.evidence, i);
    }
}

TEST(comparison, bad_arguments_are_refused)
{
    onr_tensor *x = pair(ONR_TYPE_FLOAT32, 1, 2);
    onr_comparison *report = NULL;
    char *string = NULL;
    CHECK_FAILS(onr_tensor_compare(x, NULL, &usual, &report), "NULL");
    CHECK_FAILS(onr_tensor_compare(x, x, NULL, &report), "NULL");
    CHECK_FAILS(onr_tensor_compare(x, x, &(onr_tolerance){.relative = -1}, &report), "0 or more");
    CHECK_FAILS(onr_tensor_compare(x, x, &(onr_tolerance){.absolute = NAN}, &report), "0 or more");
    CHECK_FAILS(onr_tensor_describe(NULL, &string), "NULL");
    CHECK_FAILS(onr_tensor_describe_element(x, 2, 6, &string), "no element 2 among 2");
    CHECK_FAILS(onr_tensor_describe_element(x, -1, 6, &string), "no element -1");
    CHECK(!report && !string);
    onr_tensor_release(x);
}

static onr_tensor *kept_tensors[2];

static uint64_t compare_and_describe(const char *argument)
{
    (void)argument;
    const onr_tensor *values = onr_container_item(onr_container_item(kept_tensors[0], 0), 1);
    onr_comparison *report = NULL;
    char *shape = NULL;
    char *element = NULL;
    RETRY_ON_OOM(onr_tensor_compare(kept_tensors[0], kept_tensors[1], &usual, &report));
    RETRY_ON_OOM(onr_tensor_describe(values, &shape));
    RETRY_ON_OOM(onr_tensor_describe_element(values, 1, 3, &element));
    CHECK_STRING(shape, "float32 [2]");
    CHECK_STRING(element, "0.333");
    const uint64_t hash = hash_bytes(0, report->mismatch, strlen(report->mismatch));
    onr_text_release(element);
    onr_text_release(shape);
    onr_comparison_release(report);
    return hash;
}

TEST(comparison, any_allocation_may_fail)
{
    kept_tensors[0] = container_of(ONR_TYPE_SEQUENCE, map_of(2, 1, 1.0 / 3), NULL);
    kept_tensors[1] = container_of(ONR_TYPE_SEQUENCE, map_of(2, 1, 2), NULL);
    const char *fault = fail_each_allocation(compare_and_describe, NULL);
    CHECK_THAT(!fault, "%s", fault);
    onr_tensor_release(kept_tensors[0]);
    onr_tensor_release(kept_tensors[1]);
}
