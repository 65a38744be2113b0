/* ONNX's Cast between numbers and strings. The caller's locale has no bearing on it. */
#ifndef BASE_TENSOR_NUMBER_TEXT_H
#define BASE_TENSOR_NUMBER_TEXT_H

#include <locale.h>

#include "base/tensor/tensor.h"

enum {
    /* Holds any number's text and its terminator. */
    NUMBER_TEXT_BYTES = 32
};

/* The caller's locale may write a comma for the decimal point. Returns it, or 0 on failure. */
locale_t enter_plain_locale(void);
void return_to_locale(locale_t callers);

/* Sets each of the strings to the shortest text that reads back as that number, or to "NaN", "INF"
 * or "-INF". The text goes in `buffer`, which has NUMBER_TEXT_BYTES for each element. */
onr_status numbers_to_strings(const onr_tensor *numbers, onr_string *strings, char *buffer);

/* Fills `numbers`, which are of a convertible type. Text that is no number is ONR_ERROR_INPUT. */
onr_status strings_to_numbers(const onr_tensor *strings, onr_type type, void *numbers);

#endif
