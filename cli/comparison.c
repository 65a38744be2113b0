#include "cli/comparison.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cli/display.h"
#include "cli/elements.h"

typedef struct differences {
    int64_t count;
    int64_t worst_index;
    double worst_excess; /* By how much its error passes the tolerance. */
    double worst_error;
} differences;

/* Negative or zero if the two agree. */
static double measure_excess(double actual, double expected, tolerance allowed)
{
    if (actual == expected || (isnan(actual) && isnan(expected))) {
        return 0;
    }
    if (!isfinite(actual) || !isfinite(expected)) {
        return INFINITY;
    }
    return fabs(actual - expected) - (allowed.absolute + allowed.relative * fabs(expected));
}

/* By their bytes, since a double can't tell large 64-bit integers apart. */
static bool are_identical(const onr_tensor *a, const onr_tensor *b, int64_t index)
{
    size_t size = onr_type_size(onr_tensor_type(a));
    return memcmp((const char *)onr_tensor_data(a) + index * size,
                  (const char *)onr_tensor_data(b) + index * size, size) == 0;
}

static differences compare(const onr_tensor *actual, const onr_tensor *expected, tolerance allowed)
{
    bool is_floating = onr_type_is_floating(onr_tensor_type(actual));
    differences found = {0};
    double got[ELEMENT_BLOCK];
    double wanted[ELEMENT_BLOCK];
    for (int64_t first = 0; first < onr_tensor_count(actual); first += ELEMENT_BLOCK) {
        int64_t count = read_reals(actual, first, ELEMENT_BLOCK, got);
        read_reals(expected, first, count, wanted);
        for (int64_t index = 0; index < count; index++) {
            double error = fabs(got[index] - wanted[index]);
            double excess =
                is_floating ? measure_excess(got[index], wanted[index], allowed) : error;
            if (is_floating ? excess <= 0 : are_identical(actual, expected, first + index)) {
                continue;
            }
            if (found.count++ == 0 || excess > found.worst_excess) {
                found = (differences){found.count, first + index, excess, error};
            }
        }
    }
    return found;
}

static const char *position_text(const onr_tensor *tensor, int64_t index)
{
    int64_t position[ONR_MAX_RANK] = {0};
    for (int axis = onr_tensor_rank(tensor) - 1; axis >= 0; axis--) {
        position[axis] = index % onr_tensor_shape(tensor)[axis];
        index /= onr_tensor_shape(tensor)[axis];
    }
    return sizes_text(onr_tensor_rank(tensor), position);
}

const char *find_mismatch(const onr_tensor *actual, const onr_tensor *expected, tolerance allowed)
{
    if (strcmp(tensor_text(actual), tensor_text(expected)) != 0) {
        return text_format("got %s, expected %s", tensor_text(actual), tensor_text(expected));
    }
    differences found = compare(actual, expected, allowed);
    if (found.count == 0) {
        return NULL;
    }
    onr_type type = onr_tensor_type(actual);
    int digits = type == ONR_TYPE_FLOAT64 ? 17 : 9;
    const char *margin = "";
    if (onr_type_is_floating(type) && isfinite(found.worst_error)) {
        margin = text_format(" (off by %.3g; rtol %g, atol %g)", found.worst_error,
                             allowed.relative, allowed.absolute);
    }
    return text_format(
        "%" PRId64 " of %" PRId64 " elements differ; worst at %s: got %s, expected %s%s",
        found.count, onr_tensor_count(actual), position_text(actual, found.worst_index),
        element_text(actual, found.worst_index, digits),
        element_text(expected, found.worst_index, digits), margin);
}
