#include "cli/validate/comparison.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cli/elements.h"
#include "cli/output/display.h"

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

static void note_difference(differences *found, int64_t index, double excess, double error)
{
    if (found->count++ == 0 || excess > found->worst_excess) {
        *found = (differences){found->count, index, excess, error};
    }
}

static differences compare_numbers(const onr_tensor *actual, const onr_tensor *expected,
                                   tolerance allowed)
{
    bool is_real = kind_of(onr_tensor_type(actual)) == ELEMENT_REAL;
    differences found = {0};
    double got[ELEMENT_BLOCK];
    double wanted[ELEMENT_BLOCK];
    for (int64_t first = 0; first < onr_tensor_count(actual); first += ELEMENT_BLOCK) {
        int64_t count = read_reals(actual, first, ELEMENT_BLOCK, got);
        read_reals(expected, first, count, wanted);
        for (int64_t index = 0; index < count; index++) {
            double error = fabs(got[index] - wanted[index]);
            double excess = is_real ? measure_excess(got[index], wanted[index], allowed) : error;
            if (is_real ? excess > 0 : !are_identical(actual, expected, first + index)) {
                note_difference(&found, first + index, excess, error);
            }
        }
    }
    return found;
}

static differences compare_complex(const onr_tensor *actual, const onr_tensor *expected,
                                   tolerance allowed)
{
    differences found = {0};
    for (int64_t index = 0; index < onr_tensor_count(actual); index++) {
        double got[2];
        double wanted[2];
        element_complex(actual, index, got);
        element_complex(expected, index, wanted);
        const double error = hypot(got[0] - wanted[0], got[1] - wanted[1]);
        double excess = error - (allowed.absolute + allowed.relative * hypot(wanted[0], wanted[1]));
        if (!isfinite(error)) {
            excess = fmax(measure_excess(got[0], wanted[0], allowed),
                          measure_excess(got[1], wanted[1], allowed));
        }
        if (excess > 0) {
            note_difference(&found, index, excess, error);
        }
    }
    return found;
}

static differences compare_strings(const onr_tensor *actual, const onr_tensor *expected)
{
    differences found = {0};
    for (int64_t index = 0; index < onr_tensor_count(actual); index++) {
        const onr_string got = element_string(actual, index);
        const onr_string wanted = element_string(expected, index);
        if (got.size != wanted.size ||
            (got.size > 0 && memcmp(got.bytes, wanted.bytes, got.size) != 0)) {
            note_difference(&found, index, 0, 0);
        }
    }
    return found;
}

static differences compare(const onr_tensor *actual, const onr_tensor *expected, tolerance allowed)
{
    switch (kind_of(onr_tensor_type(actual))) {
    case ELEMENT_STRING:
        return compare_strings(actual, expected);
    case ELEMENT_COMPLEX:
        return compare_complex(actual, expected, allowed);
    default:
        return compare_numbers(actual, expected, allowed);
    }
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

/* Since opset 18, a value may stand where an optional that holds it is expected. */
static const onr_tensor *unwrapped(const onr_tensor *tensor)
{
    const bool is_wrapped =
        onr_tensor_type(tensor) == ONR_TYPE_OPTIONAL && onr_container_count(tensor) > 0;
    return is_wrapped ? onr_container_item(tensor, 0) : tensor;
}

static const char *find_mismatch_in_items(const onr_tensor *actual, const onr_tensor *expected,
                                          tolerance allowed)
{
    for (size_t index = 0; index < onr_container_count(actual); index++) {
        const char *mismatch = find_mismatch(onr_container_item(actual, index),
                                             onr_container_item(expected, index), allowed);
        if (mismatch && onr_tensor_type(actual) == ONR_TYPE_MAP) {
            return text_format("%s: %s", index == 0 ? "keys" : "values", mismatch);
        }
        if (mismatch) {
            return text_format("item %zu: %s", index, mismatch);
        }
    }
    return NULL;
}

static double root_mean_square(const onr_tensor *tensor)
{
    /* Such a number stands for an infinity, as in a mask. */
    const double enormous = 1e30;
    double sum = 0;
    double block[ELEMENT_BLOCK];
    for (int64_t first = 0; first < onr_tensor_count(tensor); first += ELEMENT_BLOCK) {
        const int64_t count = read_reals(tensor, first, ELEMENT_BLOCK, block);
        for (int64_t index = 0; index < count; index++) {
            sum += fabs(block[index]) < enormous ? block[index] * block[index] : 0;
        }
    }
    return sum > 0 ? sqrt(sum / (double)onr_tensor_count(tensor)) : 0;
}

static double measure_error_of_floats(const onr_tensor *actual, const onr_tensor *expected)
{
    double difference = 0;
    double largest = 0;
    double got[ELEMENT_BLOCK];
    double wanted[ELEMENT_BLOCK];
    for (int64_t first = 0; first < onr_tensor_count(actual); first += ELEMENT_BLOCK) {
        const int64_t count = read_reals(actual, first, ELEMENT_BLOCK, got);
        read_reals(expected, first, count, wanted);
        for (int64_t index = 0; index < count; index++) {
            difference =
                fmax(difference, measure_excess(got[index], wanted[index], (tolerance){0}));
            largest = isfinite(wanted[index]) ? fmax(largest, fabs(wanted[index])) : largest;
        }
    }
    return difference > 0 ? difference / largest : 0;
}

double measure_error(const onr_tensor *actual, const onr_tensor *expected)
{
    actual = unwrapped(actual);
    expected = unwrapped(expected);
    if (strcmp(tensor_text(actual), tensor_text(expected)) != 0) {
        return NAN;
    }
    double error = NAN;
    for (size_t index = 0; index < onr_container_count(actual); index++) {
        error = fmax(error, measure_error(onr_container_item(actual, index),
                                          onr_container_item(expected, index)));
    }
    const bool is_real = kind_of(onr_tensor_type(actual)) == ELEMENT_REAL;
    return is_real ? measure_error_of_floats(actual, expected) : error;
}

const char *find_mismatch(const onr_tensor *actual, const onr_tensor *expected, tolerance allowed)
{
    actual = unwrapped(actual);
    expected = unwrapped(expected);
    if (strcmp(tensor_text(actual), tensor_text(expected)) != 0) {
        return text_format("got %s, expected %s", tensor_text(actual), tensor_text(expected));
    }
    onr_type type = onr_tensor_type(actual);
    if (onr_type_is_container(type)) {
        return find_mismatch_in_items(actual, expected, allowed);
    }
    if (type == ONR_TYPE_BFLOAT16 && !allowed.is_strict) {
        /* Two units in the last place, as in ONNX's own test runner. */
        allowed.relative = fmax(allowed.relative, 0x1p-6);
    }
    if (allowed.is_scaled && kind_of(type) == ELEMENT_REAL) {
        allowed.absolute += allowed.relative * root_mean_square(expected);
    }
    differences found = compare(actual, expected, allowed);
    if (found.count == 0) {
        return NULL;
    }
    int digits = type == ONR_TYPE_FLOAT64 || type == ONR_TYPE_COMPLEX128 ? 17 : 9;
    const char *margin = "";
    if ((kind_of(type) == ELEMENT_REAL || kind_of(type) == ELEMENT_COMPLEX) &&
        isfinite(found.worst_error)) {
        margin = text_format(" (off by %.3g; rtol %g, atol %.3g)", found.worst_error,
                             allowed.relative, allowed.absolute);
    }
    return text_format(
        "%" PRId64 " of %" PRId64 " elements differ; worst at %s: got %s, expected %s%s",
        found.count, onr_tensor_count(actual), position_text(actual, found.worst_index),
        element_text(actual, found.worst_index, digits),
        element_text(expected, found.worst_index, digits), margin);
}

static evidence stronger(evidence one, evidence other)
{
    return one > other ? one : other;
}

static evidence weigh_element(const onr_tensor *tensor, int64_t index)
{
    double parts[2] = {0};
    if (kind_of(onr_tensor_type(tensor)) == ELEMENT_COMPLEX) {
        element_complex(tensor, index, parts);
    } else if (kind_of(onr_tensor_type(tensor)) == ELEMENT_REAL) {
        read_reals(tensor, index, 1, parts);
    }
    if (isnan(parts[0]) || isnan(parts[1])) {
        return EVIDENCE_ALL_NAN;
    }
    return isinf(parts[0]) || isinf(parts[1]) ? EVIDENCE_NOT_FINITE : EVIDENCE_VALUES;
}

evidence weigh_evidence(const onr_tensor *value)
{
    const onr_type type = onr_tensor_type(value);
    const int64_t count = onr_type_is_container(type) ? 0 : onr_tensor_count(value);
    evidence most = EVIDENCE_EMPTY;
    for (size_t item = type == ONR_TYPE_MAP; item < onr_container_count(value); item++) {
        most = stronger(most, weigh_evidence(onr_container_item(value, item)));
    }
    for (int64_t index = 0; most != EVIDENCE_VALUES && index < count; index++) {
        most = stronger(most, weigh_element(value, index));
    }
    return most;
}
