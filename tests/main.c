/* Runs the tests that registered themselves through tests/harness.h.
 *
 *     unit [--list] [--verbose] [TEXT...]
 *
 * Runs each test whose "suite.name" contains a TEXT, or all of them. */
#include "tests/harness.h"

#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A check in a loop over a tensor can fail a million times. */
enum {
    MAX_FAILURES_SHOWN = 10
};

static test_case *first_test;
static test_case **end_of_tests = &first_test;
static char running_name[256];
static unsigned running_failures;
static bool verbose;

void test_register(test_case *test)
{
    *end_of_tests = test;
    end_of_tests = &test->next;
}

bool test_check(test_place place, bool held, const char *format, ...)
{
    if (held || ++running_failures > MAX_FAILURES_SHOWN) {
        return held;
    }
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    CU_assertImplementation(CU_FALSE, place.line, message, place.file, "", CU_FALSE);
    return false;
}

bool test_check_equal(test_place place, const char *code, int64_t actual, int64_t expected)
{
    return test_check(place, actual == expected, "%s is %" PRId64 ", not %" PRId64, code, actual,
                      expected);
}

bool test_check_near(test_place place, const char *code, double actual, double expected,
                     double tolerance)
{
    bool near = actual == expected || (isnan(actual) && isnan(expected)) ||
                (isfinite(expected) && fabs(actual - expected) <= tolerance);
    return test_check(place, near, "%s is %.9g, not within %g of %.9g", code, actual, tolerance,
                      expected);
}

bool test_check_string(test_place place, const char *code, const char *actual, const char *expected)
{
    return test_check(place, actual && strcmp(actual, expected) == 0, "%s is \"%s\", not \"%s\"",
                      code, actual ? actual : "(null)", expected);
}

bool test_check_contains(test_place place, const char *code, const char *text, const char *part)
{
    return test_check(place, text && strstr(text, part), "%s: \"%s\" lacks \"%s\"", code,
                      text ? text : "(null)", part);
}

bool test_check_ok(test_place place, const char *code, onr_status status)
{
    return test_check(place, status == ONR_OK, "%s: %s", code, onr_last_error());
}

bool test_check_fails(test_place place, const char *code, onr_status status, const char *part)
{
    return test_check(place, status != ONR_OK, "%s succeeded", code) &&
           test_check_contains(place, code, onr_last_error(), part);
}

_Noreturn void test_abandon(void)
{
    longjmp(*CU_get_current_test()->pJumpBuf, 1);
}

static void on_test_start(CU_Test *const test, CU_Suite *const suite)
{
    snprintf(running_name, sizeof running_name, "%s.%s", suite->pName, test->pName);
    running_failures = 0;
    if (verbose) {
        puts(running_name);
    }
}

static void on_test_end(CU_Test *const test, CU_Suite *const suite, CU_FailureRecord *const first)
{
    if (first) {
        printf("FAILED %s.%s\n", suite->pName, test->pName);
    }
    int shown = 0;
    for (const CU_FailureRecord *failure = first; failure && shown < MAX_FAILURES_SHOWN;
         failure = failure->pNext, shown++) {
        printf("    %s:%u: %s\n", failure->strFileName, failure->uiLineNumber,
               failure->strCondition);
    }
}

static void on_crash(int signal_number)
{
    static const char prefix[] = "CRASHED ";
    /* Nothing can be done here about a failed write. */
    (void)!write(STDOUT_FILENO, prefix, sizeof prefix - 1);
    (void)!write(STDOUT_FILENO, running_name, strlen(running_name));
    (void)!write(STDOUT_FILENO, "\n", 1);
    raise(signal_number);
}

/* Names the running test when it crashes, unless a sanitizer has a better handler in place. */
static void report_crashes(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    const struct sigaction action = {.sa_handler = on_crash, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < sizeof signals / sizeof signals[0]; i++) {
        struct sigaction present;
        if (sigaction(signals[i], NULL, &present) == 0 && present.sa_handler == SIG_DFL) {
            sigaction(signals[i], &action, NULL);
        }
    }
}

static bool is_selected(const test_case *test, char **filters, int filter_count)
{
    char name[sizeof running_name];
    snprintf(name, sizeof name, "%s.%s", test->suite, test->name);
    for (int i = 0; i < filter_count; i++) {
        if (strstr(name, filters[i])) {
            return true;
        }
    }
    return filter_count == 0;
}

static bool add_to_registry(const test_case *test)
{
    CU_pSuite suite = CU_get_suite(test->suite);
    if (!suite) {
        suite = CU_add_suite(test->suite, NULL, NULL);
    }
    return suite && CU_add_test(suite, test->name, test->run);
}

static int run_registry(void)
{
    report_crashes();
    CU_set_test_start_handler(on_test_start);
    CU_set_test_complete_handler(on_test_end);
    CU_run_all_tests();
    unsigned run = CU_get_number_of_tests_run();
    unsigned failed = CU_get_number_of_tests_failed();
    if (run == 0) {
        fputs("no test matches\n", stderr);
    }
    printf("%u passed, %u failed\n", run - failed, failed);
    return run > 0 && failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    bool list = false;
    int filter_count = 0;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--list") == 0) {
            list = true;
        } else if (strcmp(argv[i], "--verbose") == 0) {
            verbose = true;
        } else {
            argv[1 + filter_count++] = argv[i];
        }
    }
    setvbuf(stdout, NULL, _IOLBF, 0);

    bool ready = CU_initialize_registry() == CUE_SUCCESS;
    for (const test_case *test = first_test; ready && test; test = test->next) {
        if (!is_selected(test, argv + 1, filter_count)) {
            continue;
        }
        if (list) {
            printf("%s.%s\n", test->suite, test->name);
        } else {
            ready = add_to_registry(test);
        }
    }
    int status = EXIT_SUCCESS;
    if (!ready) {
        fprintf(stderr, "CUnit: %s\n", CU_get_error_msg());
        status = EXIT_FAILURE;
    } else if (!list) {
        status = run_registry();
    }
    CU_cleanup_registry();
    return status;
}
