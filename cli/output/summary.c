#include "cli/output/summary.h"

#include <inttypes.h>
#include <math.h>

#include "cli/elements.h"
#include "cli/output/colour.h"
#include "cli/output/display.h"
#include "cli/unicode.h"

enum {
    DIGITS = 6,
    MOST_PRINTED = 10
};

/* NaNs are counted, and otherwise left out. */
typedef struct statistics {
    int64_t lowest; /* Indices, so that a 64-bit integer is shown exactly. */
    int64_t highest;
    double mean;
    int64_t nan_count;
} statistics;

/* The tensor is not empty. */
static statistics measure(const onr_tensor *tensor)
{
    statistics found = {0};
    double least = NAN;
    double most = NAN;
    double sum = 0;
    double block[ELEMENT_BLOCK];
    for (int64_t first = 0; first < onr_tensor_count(tensor); first += ELEMENT_BLOCK) {
        int64_t count = read_doubles(tensor, first, ELEMENT_BLOCK, block);
        for (int64_t index = 0; index < count; index++) {
            double value = block[index];
            if (isnan(value)) {
                found.nan_count++;
                continue;
            }
            if (value < least || isnan(least)) {
                least = value;
                found.lowest = first + index;
            }
            if (value > most || isnan(most)) {
                most = value;
                found.highest = first + index;
            }
            sum += value;
        }
    }
    int64_t counted = onr_tensor_count(tensor) - found.nan_count;
    found.mean = counted ? sum / (double)counted : NAN;
    return found;
}

void print_heading(const char *name, const onr_tensor *tensor)
{
    printf("%s: %s", painted(stdout, COLOUR_BOLD, printable(name)), tensor_text(tensor));
    if (onr_tensor_count(tensor) > 1 && holds_numbers(tensor)) {
        statistics found = measure(tensor);
        printf("  min %s  max %s  mean %.*g", element_text(tensor, found.lowest, DIGITS),
               element_text(tensor, found.highest, DIGITS), DIGITS,
               isnan(found.mean) ? NAN : found.mean);
        if (found.nan_count) {
            printf("  (%" PRId64 " NaN)", found.nan_count);
        }
    }
    putchar('\n');
}

/* A map's are its pairs. */
static const char *values_text(const onr_tensor *tensor)
{
    const onr_tensor *keys = onr_container_item(tensor, 0);
    const onr_tensor *values = keys ? onr_container_item(tensor, 1) : tensor;
    int64_t count = onr_tensor_count(values);
    text_list parts = {0};
    for (int64_t index = 0; index < count && index < MOST_PRINTED; index++) {
        const char *value = element_text(values, index, DIGITS);
        text_list_add(&parts, keys ? text_format("%s: %s", element_text(keys, index, DIGITS), value)
                                   : value);
    }
    return text_format(keys ? "{%s%s}" : "[%s%s]", text_list_join(&parts, ", "),
                       count > MOST_PRINTED ? ", ..." : "");
}

static bool lists_items(const onr_tensor *tensor)
{
    return onr_tensor_type(tensor) == ONR_TYPE_SEQUENCE ||
           onr_tensor_type(tensor) == ONR_TYPE_OPTIONAL;
}

static void print_indented(const onr_tensor *tensor, int indent)
{
    if (!lists_items(tensor)) {
        printf("%*s%s\n", indent, "", values_text(tensor));
        return;
    }
    const size_t count = onr_container_count(tensor);
    for (size_t index = 0; index < count && index < MOST_PRINTED; index++) {
        printf("%*s", indent, "");
        print_heading(text_format("%zu", index), onr_container_item(tensor, index));
        print_indented(onr_container_item(tensor, index), indent + 2);
    }
    if (count > MOST_PRINTED) {
        printf("%*s...\n", indent, "");
    }
}

void print_values(const onr_tensor *tensor)
{
    print_indented(tensor, 2);
}

static json_t *report_container(const char *name, const onr_tensor *container, int64_t most)
{
    const size_t count = onr_container_count(container);
    json_t *items = json_array();
    for (size_t index = 0; index < count && (int64_t)index < most; index++) {
        const char *item_name = lists_items(container) ? text_format("%zu", index)
                                : index == 0           ? "keys"
                                                       : "values";
        json_array_append_new(
            items, report_summary(item_name, onr_container_item(container, index), most));
    }
    return json_pack("{so ss sI so}", "name", report_text(name), "type",
                     onr_type_name(onr_tensor_type(container)), "count", (json_int_t)count, "items",
                     items);
}

json_t *report_summary(const char *name, const onr_tensor *tensor, int64_t most)
{
    if (onr_type_is_container(onr_tensor_type(tensor))) {
        return report_container(name, tensor, most);
    }
    int64_t count = onr_tensor_count(tensor);
    json_t *values = json_array();
    for (int64_t index = 0; index < count && index < most; index++) {
        json_array_append_new(values, report_element(tensor, index));
    }
    const bool has_range = count > 0 && holds_numbers(tensor);
    statistics found = has_range ? measure(tensor) : (statistics){0};
    return json_pack("{so ss so so so so sI so}", "name", report_text(name), "type",
                     onr_type_name(onr_tensor_type(tensor)), "shape",
                     report_sizes(onr_tensor_rank(tensor), onr_tensor_shape(tensor)), "min",
                     has_range ? report_element(tensor, found.lowest) : json_null(), "max",
                     has_range ? report_element(tensor, found.highest) : json_null(), "mean",
                     has_range ? report_float(found.mean) : json_null(), "nan_count",
                     (json_int_t)found.nan_count, "values", values);
}
