/* The unit test harness, a thin layer over CUnit.
 *
 * A test registers itself, so a new file needs only a line in its folder's Makefile.inc:
 *
 *     TEST(arena, allocations_are_aligned)
 *     {
 *         CHECK(address % 64 == 0);
 *     }
 *
 * CHECK macros record a failure and go on; REQUIRE macros also end the test. CUnit's own
 * CU_ASSERT macros work too. All of them belong on the thread that runs the test. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <CUnit/CUnit.h>
#include <stdbool.h>
#include <stdint.h>

#include "onnxrun.h"

typedef struct test_case {
    const char *suite;
    const char *name;
    void (*run)(void);
    struct test_case *next;
} test_case;

typedef struct {
    const char *file;
    unsigned line;
} test_place;

/* Keeps the pointer. */
void test_register(test_case *test);

/* Each records one check, and returns whether it held. */
bool test_check(test_place place, bool held, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool test_check_equal(test_place place, const char *code, int64_t actual, int64_t expected);
bool test_check_near(test_place place, const char *code, double actual, double expected,
                     double tolerance);
bool test_check_string(test_place place, const char *code, const char *actual,
                       const char *expected);
bool test_check_contains(test_place place, const char *code, const char *text, const char *part);
bool test_check_ok(test_place place, const char *code, onr_status status);
bool test_check_fails(test_place place, const char *code, onr_status status, const char *part);

/* Leaves the running test, which has failed. */
_Noreturn void test_abandon(void);

#define TEST(suite, name)                                                    \
    static void test_##suite##_##name(void);                                 \
    __attribute__((constructor)) static void register_##suite##_##name(void) \
    {                                                                        \
        static test_case test = {#suite, #name, test_##suite##_##name, 0};   \
        test_register(&test);                                                \
    }                                                                        \
    static void test_##suite##_##name(void)

#define TEST_PLACE ((test_place){__FILE__, __LINE__})

#define CHECK(condition) test_check(TEST_PLACE, (condition), "%s", #condition)
/* With a printf message, to say which case of a table failed. */
#define CHECK_THAT(condition, ...) test_check(TEST_PLACE, (condition), __VA_ARGS__)
#define CHECK_EQUAL(actual, expected) \
    test_check_equal(TEST_PLACE, #actual, (int64_t)(actual), (int64_t)(expected))
/* The tolerance is absolute. A NaN is near a NaN, and an infinity is near itself. */
#define CHECK_NEAR(actual, expected, tolerance) \
    test_check_near(TEST_PLACE, #actual, (actual), (expected), (tolerance))
#define CHECK_STRING(actual, expected) test_check_string(TEST_PLACE, #actual, (actual), (expected))
#define CHECK_CONTAINS(text, part) test_check_contains(TEST_PLACE, #text, (text), (part))

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (test_check(TEST_PLACE, false, "%s", #condition), test_abandon()))

/* For calls that return an onr_status. A failure shows onr_last_error(). */
#define CHECK_OK(call) test_check_ok(TEST_PLACE, #call, (call))
#define REQUIRE_OK(call) (CHECK_OK(call) ? (void)0 : test_abandon())
/* The call must fail, with `part` in its message. */
#define CHECK_FAILS(call, part) test_check_fails(TEST_PLACE, #call, (call), (part))

#endif
