#include "cli/elements.h"

#include <string.h>

#include "cli/scratch.h"

element_kind kind_of(onr_type type)
{
    if (type == ONR_TYPE_STRING) {
        return ELEMENT_STRING;
    }
    if (type == ONR_TYPE_COMPLEX64 || type == ONR_TYPE_COMPLEX128) {
        return ELEMENT_COMPLEX;
    }
    /* By name, to take in the floats of 8 bits and fewer. */
    return strstr(onr_type_name(type), "float") ? ELEMENT_FLOAT : ELEMENT_INTEGER;
}

bool holds_numbers(const onr_tensor *tensor)
{
    return kind_of(onr_tensor_type(tensor)) <= ELEMENT_FLOAT;
}

static void read_as(onr_type type, const onr_tensor *tensor, int64_t first, int64_t count,
                    void *target)
{
    onr_type stored = onr_tensor_type(tensor);
    const char *start = (const char *)onr_tensor_data(tensor) + first * onr_type_size(stored);
    onr_tensor *part = NULL;
    onr_tensor *converted = NULL;
    if (onr_tensor_borrow(stored, 1, &count, start, &part) != ONR_OK ||
        onr_tensor_convert(part, type, &converted) != ONR_OK) {
        exit_for_memory();
    }
    memcpy(target, onr_tensor_data(converted), count * onr_type_size(type));
    onr_tensor_release(converted);
    onr_tensor_release(part);
}

int64_t read_doubles(const onr_tensor *tensor, int64_t first, int64_t count, double *doubles)
{
    int64_t remaining = onr_tensor_count(tensor) - first;
    count = count < remaining ? count : remaining;
    read_as(ONR_TYPE_FLOAT64, tensor, first, count, doubles);
    return count;
}

double element_double(const onr_tensor *tensor, int64_t index)
{
    double number = 0;
    read_as(ONR_TYPE_FLOAT64, tensor, index, 1, &number);
    return number;
}

int64_t element_integer(const onr_tensor *tensor, int64_t index)
{
    int64_t integer = 0;
    read_as(ONR_TYPE_INT64, tensor, index, 1, &integer);
    return integer;
}

onr_string element_string(const onr_tensor *tensor, int64_t index)
{
    return ((const onr_string *)onr_tensor_data(tensor))[index];
}

void element_complex(const onr_tensor *tensor, int64_t index, double parts[2])
{
    const void *data = onr_tensor_data(tensor);
    const bool is_single = onr_tensor_type(tensor) == ONR_TYPE_COMPLEX64;
    for (int part = 0; part < 2; part++) {
        const int64_t at = 2 * index + part;
        parts[part] = is_single ? ((const float *)data)[at] : ((const double *)data)[at];
    }
}
