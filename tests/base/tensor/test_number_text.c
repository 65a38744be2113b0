/* Numbers as text, against the C library's printing. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/tensor/number_text.h"
#include "base/tensor/types.h"
#include "tests/harness.h"

enum {
    COUNT = 3000
};

static void print_shortest(char *buffer, onr_type type, double real)
{
    snprintf(buffer, NUMBER_TEXT_BYTES, "%.0f", real);
    for (int digits = 1; real != floor(real) && digits <= 17; digits++) {
        snprintf(buffer, NUMBER_TEXT_BYTES, "%.*g", digits, real);
        if (type_round(type, strtod(buffer, NULL)) == real) {
            return;
        }
    }
}

TEST(number_text, a_number_has_the_fewest_digits_that_read_back)
{
    static const onr_type types[] = {ONR_TYPE_FLOAT32, ONR_TYPE_FLOAT64, ONR_TYPE_FLOAT16,
                                     ONR_TYPE_BFLOAT16, ONR_TYPE_INT32};
    static onr_string strings[COUNT];
    static char buffer[COUNT * NUMBER_TEXT_BYTES];
    for (size_t which = 0; which < COUNT_OF(types); which++) {
        const onr_type type = types[which];
        onr_tensor *numbers = NULL;
        REQUIRE_OK(tensor_allocate(type, 1, &(int64_t){COUNT}, &numbers));
        for (int i = 0; i < COUNT; i++) {
            const double kinds[] = {ldexp(sin(i), i % 32 - 16), i / -1000.0, ldexp(1, -(i % 17))};
            store_doubles(type, (char *)numbers->data + i * onr_type_size(type), 1, 1,
                          &kinds[i % 7 % 3]);
        }
        REQUIRE_OK(numbers_to_strings(numbers, strings, buffer));
        for (int i = 0; i < COUNT; i++) {
            char expected[NUMBER_TEXT_BYTES];
            print_shortest(expected, type, tensor_double(numbers, i));
            CHECK_THAT(strcmp(strings[i].bytes, expected) == 0 &&
                           strings[i].size == strlen(expected),
                       "%s: %s, not %s", onr_type_name(type), strings[i].bytes, expected);
        }
        onr_tensor_release(numbers);
    }
}

TEST(number_text, text_is_read_as_the_c_library_reads_it)
{
    static const char *const words[] = {"0",
                                        "-0",
                                        "7.",
                                        "-.5",
                                        "0.1",
                                        "123456789012345",
                                        "9007199254740993",
                                        "0.3000000000001",
                                        "1e3",
                                        " 2",
                                        "",
                                        "-",
                                        ".",
                                        "-.",
                                        "1.2.3",
                                        "1-"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        onr_string word = {words[i], strlen(words[i])};
        const onr_tensor strings = {.type = ONR_TYPE_STRING, .count = 1, .data = &word};
        char *end = NULL;
        const double expected = strtod(words[i], &end);
        double real = 0;
        const bool is_read = strings_to_numbers(&strings, ONR_TYPE_FLOAT64, &real) == ONR_OK;
        CHECK_THAT(is_read == (end != words[i] && !*end), "%s", words[i]);
        CHECK_THAT(!is_read || (real == expected && signbit(real) == signbit(expected)), "%s",
                   words[i]);
    }
}
