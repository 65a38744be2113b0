#include "diagnose/comparison.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/tensor/container.h"
#include "base/tensor/string_tensor.h"
#include "diagnose/elements.h"
#include "diagnose/tensor_text.h"

enum {
    /* How many elements are converted to double at once. */
    BLOCK_SIZE = 512
};

/* Returns how many elements there were, from `first` on. */
static int64_t read_block(const onr_tensor *tensor, int64_t first, double block[BLOCK_SIZE])
{
    const int64_t count = smaller(BLOCK_SIZE, tensor->count - first);
    load_doubles(tensor->type, element_address(tensor, first), 1, count, block);
    return count;
}

/* Since opset 18, a value may stand where an optional that holds it is expected. */
static const onr_tensor *unwrapped(const onr_tensor *tensor)
{
    return tensor->type == ONR_TYPE_OPTIONAL && tensor->item_count > 0 ? tensor->items[0] : tensor;
}

/* The shape of a container is its number of items, or of keys. */
static bool have_same_type_and_shape(const onr_tensor *a, const onr_tensor *b)
{
    return tensors_are_alike(a, b) && a->item_count == b->item_count &&
           (a->type != ONR_TYPE_MAP || a->items[MAP_KEYS]->count == b->items[MAP_KEYS]->count);
}

/* ---- Elements ---- */

typedef struct differences {
    int64_t count;
    int64_t worst_index;
    double worst_excess; /* By how much its error passes the tolerance. */
    double worst_error;
} differences;

/* Negative or zero if the two agree. */
static double measure_excess(double actual, double expected, onr_tolerance allowed)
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
    return memcmp(element_address(a, index), element_address(b, index), onr_type_size(a->type)) ==
           0;
}

static void add_difference(differences *found, int64_t index, double excess, double error)
{
    if (found->count++ == 0 || excess > found->worst_excess) {
        *found = (differences){found->count, index, excess, error};
    }
}

static differences compare_numbers(const onr_tensor *actual, const onr_tensor *expected,
                                   onr_tolerance allowed)
{
    const bool is_float = type_holds_fractions(actual->type);
    differences found = {0};
    double got[BLOCK_SIZE];
    double wanted[BLOCK_SIZE];
    for (int64_t first = 0; first < actual->count; first += BLOCK_SIZE) {
        const int64_t count = read_block(actual, first, got);
        read_block(expected, first, wanted);
        for (int64_t i = 0; i < count; i++) {
            const double error = fabs(got[i] - wanted[i]);
            const double excess = is_float ? measure_excess(got[i], wanted[i], allowed) : error;
            if (is_float ? excess > 0 : !are_identical(actual, expected, first + i)) {
                add_difference(&found, first + i, excess, error);
            }
        }
    }
    return found;
}

static differences compare_complex(const onr_tensor *actual, const onr_tensor *expected,
                                   onr_tolerance allowed)
{
    differences found = {0};
    for (int64_t i = 0; i < actual->count; i++) {
        double got[2];
        double wanted[2];
        read_complex(actual, i, got);
        read_complex(expected, i, wanted);
        const double error = hypot(got[0] - wanted[0], got[1] - wanted[1]);
        double excess = error - (allowed.absolute + allowed.relative * hypot(wanted[0], wanted[1]));
        if (!isfinite(error)) {
            excess = fmax(measure_excess(got[0], wanted[0], allowed),
                          measure_excess(got[1], wanted[1], allowed));
        }
        if (excess > 0) {
            add_difference(&found, i, excess, error);
        }
    }
    return found;
}

static differences compare_strings(const onr_tensor *actual, const onr_tensor *expected)
{
    differences found = {0};
    for (int64_t i = 0; i < actual->count; i++) {
        if (strings_compare(tensor_strings(actual)[i], tensor_strings(expected)[i]) != 0) {
            add_difference(&found, i, 0, 0);
        }
    }
    return found;
}

static differences compare_elements(const onr_tensor *actual, const onr_tensor *expected,
                                    onr_tolerance allowed)
{
    if (actual->type == ONR_TYPE_STRING) {
        return compare_strings(actual, expected);
    }
    return holds_complex(actual) ? compare_complex(actual, expected, allowed)
                                 : compare_numbers(actual, expected, allowed);
}

/* ---- Tolerances ---- */

static double root_mean_square(const onr_tensor *tensor)
{
    /* Such a number stands for an infinity, as in an attention mask. */
    const double enormous = 1e30;
    double sum = 0;
    double block[BLOCK_SIZE];
    for (int64_t first = 0; first < tensor->count; first += BLOCK_SIZE) {
        const int64_t count = read_block(tensor, first, block);
        for (int64_t i = 0; i < count; i++) {
            sum += fabs(block[i]) < enormous ? block[i] * block[i] : 0;
        }
    }
    return sum > 0 ? sqrt(sum / (double)tensor->count) : 0;
}

static onr_tolerance tolerance_for(const onr_tensor *expected, onr_tolerance allowed)
{
    if (expected->type == ONR_TYPE_BFLOAT16 && !allowed.is_strict) {
        /* Two units in the last place, as in ONNX's own test runner. */
        allowed.relative = fmax(allowed.relative, 0x1p-6);
    }
    if (allowed.is_scaled && type_holds_fractions(expected->type)) {
        allowed.absolute += allowed.relative * root_mean_square(expected);
    }
    return allowed;
}

/* ---- Mismatches ---- */

static void describe_position(text *out, const onr_tensor *tensor, int64_t index)
{
    int64_t position[MAX_RANK] = {0};
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        position[axis] = index % tensor->shape[axis];
        index /= tensor->shape[axis];
    }
    text_print_sizes(out, tensor->rank, position);
}

static void describe_differences(text *out, const onr_tensor *actual, const onr_tensor *expected,
                                 differences found, onr_tolerance allowed)
{
    const bool is_double = actual->type == ONR_TYPE_FLOAT64 || actual->type == ONR_TYPE_COMPLEX128;
    const int digits = is_double ? 17 : 9;
    text_print(out, "%" PRId64 " of %" PRId64 " elements differ; worst at ", found.count,
               actual->count);
    describe_position(out, actual, found.worst_index);
    text_print(out, ": got ");
    describe_element(out, actual, found.worst_index, digits);
    text_print(out, ", expected ");
    describe_element(out, expected, found.worst_index, digits);
    if ((type_holds_fractions(actual->type) || holds_complex(actual)) &&
        isfinite(found.worst_error)) {
        text_print(out, " (off by ");
        describe_float(out, found.worst_error, 3);
        text_print(out, "; rtol ");
        describe_float(out, allowed.relative, 6);
        text_print(out, ", atol ");
        describe_float(out, allowed.absolute, 3);
        text_print(out, ")");
    }
}

static bool find_mismatch_in_items(const onr_tensor *actual, const onr_tensor *expected,
                                   onr_tolerance allowed, text *mismatch)
{
    for (size_t i = 0; i < actual->item_count; i++) {
        text inner = {0};
        if (!find_mismatch(actual->items[i], expected->items[i], allowed, &inner)) {
            continue;
        }
        if (actual->type == ONR_TYPE_MAP) {
            text_print(mismatch, "%s: %s", i == MAP_KEYS ? "keys" : "values", text_string(&inner));
        } else {
            text_print(mismatch, "item %zu: %s", i, text_string(&inner));
        }
        mismatch->has_failed |= inner.has_failed;
        text_free(&inner);
        return true;
    }
    return false;
}

bool find_mismatch(const onr_tensor *actual, const onr_tensor *expected, onr_tolerance allowed,
                   text *mismatch)
{
    actual = unwrapped(actual);
    expected = unwrapped(expected);
    if (!have_same_type_and_shape(actual, expected)) {
        text_print(mismatch, "got ");
        describe_tensor(mismatch, actual);
        text_print(mismatch, ", expected ");
        describe_tensor(mismatch, expected);
        return true;
    }
    if (onr_type_is_container(actual->type)) {
        return find_mismatch_in_items(actual, expected, allowed, mismatch);
    }
    allowed = tolerance_for(expected, allowed);
    const differences found = compare_elements(actual, expected, allowed);
    if (found.count > 0) {
        describe_differences(mismatch, actual, expected, found, allowed);
    }
    return found.count > 0;
}

/* ---- The rest of the report ---- */

static double measure_error_of_floats(const onr_tensor *actual, const onr_tensor *expected)
{
    double difference = 0;
    double largest = 0;
    double got[BLOCK_SIZE];
    double wanted[BLOCK_SIZE];
    for (int64_t first = 0; first < actual->count; first += BLOCK_SIZE) {
        const int64_t count = read_block(actual, first, got);
        read_block(expected, first, wanted);
        for (int64_t i = 0; i < count; i++) {
            difference = fmax(difference, measure_excess(got[i], wanted[i], (onr_tolerance){0}));
            largest = isfinite(wanted[i]) ? fmax(largest, fabs(wanted[i])) : largest;
        }
    }
    return difference > 0 ? difference / largest : 0;
}

static double measure_error(const onr_tensor *actual, const onr_tensor *expected)
{
    actual = unwrapped(actual);
    expected = unwrapped(expected);
    if (!have_same_type_and_shape(actual, expected)) {
        return NAN;
    }
    double error = NAN;
    for (size_t i = 0; i < actual->item_count; i++) {
        error = fmax(error, measure_error(actual->items[i], expected->items[i]));
    }
    return type_holds_fractions(actual->type) ? measure_error_of_floats(actual, expected) : error;
}

static onr_evidence stronger(onr_evidence one, onr_evidence other)
{
    return one > other ? one : other;
}

static onr_evidence evidence_of_element(const onr_tensor *tensor, int64_t index)
{
    double parts[2] = {0};
    if (holds_complex(tensor)) {
        read_complex(tensor, index, parts);
    } else if (type_holds_fractions(tensor->type)) {
        parts[0] = tensor_double(tensor, index);
    }
    if (isnan(parts[0]) || isnan(parts[1])) {
        return ONR_EVIDENCE_ALL_NAN;
    }
    return isinf(parts[0]) || isinf(parts[1]) ? ONR_EVIDENCE_NOT_FINITE : ONR_EVIDENCE_VALUES;
}

static onr_evidence evidence_of(const onr_tensor *tensor)
{
    onr_evidence most = ONR_EVIDENCE_EMPTY;
    for (size_t i = tensor->type == ONR_TYPE_MAP ? MAP_VALUES : 0; i < tensor->item_count; i++) {
        most = stronger(most, evidence_of(tensor->items[i]));
    }
    for (int64_t i = 0; most != ONR_EVIDENCE_VALUES && i < tensor->count; i++) {
        most = stronger(most, evidence_of_element(tensor, i));
    }
    return most;
}

onr_status comparison_create(const onr_tensor *actual, const onr_tensor *expected,
                             onr_tolerance allowed, onr_comparison **comparison)
{
    text mismatch = {0};
    const bool differs = find_mismatch(actual, expected, allowed, &mismatch);
    const size_t size = mismatch.bytes.count + 1;
    onr_comparison *made = mismatch.has_failed ? NULL : memory_allocate(1, sizeof *made + size);
    if (made) {
        *made = (onr_comparison){.agrees = !differs,
                                 .mismatch = memcpy(made + 1, text_string(&mismatch), size),
                                 .error = measure_error(actual, expected),
                                 .evidence = evidence_of(actual)};
    }
    text_free(&mismatch);
    *comparison = made;
    return made ? ONR_OK : fail_memory();
}
