#include "cli/output/results.h"

#include <inttypes.h>

#include "cli/elements.h"
#include "cli/messages.h"
#include "cli/output/colour.h"
#include "cli/output/display.h"
#include "cli/output/ranking.h"
#include "cli/output/summary.h"
#include "cli/unicode.h"

enum {
    DEFAULT_TOP = 5
};

static bool can_be_ranked(const onr_tensor *output)
{
    return onr_tensor_count(output) > 0 && holds_numbers(output);
}

static bool is_labelled(const onr_tensor *output, const text_list *labels)
{
    return can_be_ranked(output) && count_classes(output) == (int64_t)labels->count;
}

static const char *explain_label_count(const text_list *labels, int64_t classes)
{
    for (size_t index = 0; index < labels->count; index++) {
        if (!labels->items[index][0]) {
            return text_format("; line %zu is blank, and counts as one", index + 1);
        }
    }
    if ((int64_t)labels->count == classes + 1) {
        return text_format("; is the first line, \"%s\", a heading?", labels->items[0]);
    }
    if ((int64_t)labels->count > classes && (int64_t)labels->count <= classes + 4) {
        return "; take out any titles, or number the classes from 0 as in \"0,cat\"";
    }
    return labels->count == 1 ? "; put one on each line" : "";
}

static bool match_labels(result_list *results, const char *path)
{
    for (size_t index = 0; index < results->count; index++) {
        if (result_labels(results, index)) {
            return true;
        }
    }
    const text_list *labels = &results->labels;
    if (!path || results->count == 0) {
        results->labels = (text_list){0};
        return true;
    }
    const onr_tensor *first = results->tensors[0];
    return refuse("%s has %s, but output \"%s\" is %s, with %" PRId64 " classes%s", path,
                  count_text((int64_t)labels->count, "label"), results->names[0],
                  tensor_text(first), count_classes(first),
                  explain_label_count(labels, count_classes(first)));
}

bool results_gather(const onr_context *context, const settings *asked, const text_list *labels,
                    result_list *results)
{
    const size_t count = onr_context_output_count(context);
    *results = (result_list){
        .names = (const char **)scratch_allocate(count, sizeof(char *)),
        .tensors = (const onr_tensor **)scratch_allocate(count, sizeof(onr_tensor *)),
        .count = count,
        .labels = *labels,
    };
    for (size_t index = 0; index < count; index++) {
        results->names[index] = onr_context_output_name(context, index);
        results->tensors[index] = onr_context_output(context, index);
    }
    return match_labels(results, asked->labels_path);
}

const text_list *result_labels(const result_list *results, size_t index)
{
    return is_labelled(results->tensors[index], &results->labels) ? &results->labels : NULL;
}

/* How many classes to list, or 0 to show the values instead. */
static int64_t choose_top(const result_list *results, size_t index, const settings *asked)
{
    if (results->labels.count) {
        return !result_labels(results, index) ? 0 : asked->top ? asked->top : DEFAULT_TOP;
    }
    return can_be_ranked(results->tensors[index]) ? asked->top : 0;
}

void results_print(const result_list *results, const settings *asked)
{
    for (size_t index = 0; index < results->count; index++) {
        const int64_t top = choose_top(results, index, asked);
        print_heading(results->names[index], results->tensors[index]);
        if (top) {
            print_ranking(results->tensors[index], top, &results->labels);
        } else {
            print_values(results->tensors[index]);
        }
    }
}

void results_print_for_file(const result_list *results, const settings *asked, const char *file)
{
    const onr_tensor *first = results->tensors[0];
    const int64_t top = choose_top(results, 0, asked);
    printf("%s:", painted(stdout, COLOUR_BOLD, printable(file)));
    if (results->count == 1 && top && count_classes(first) == onr_tensor_count(first)) {
        printf(" %s\n", printable(ranking_text(first, top, &results->labels)));
        return;
    }
    putchar('\n');
    results_print(results, asked);
}

json_t *results_report(const result_list *results, const settings *asked, int64_t most_values)
{
    json_t *outputs = json_array();
    for (size_t index = 0; index < results->count; index++) {
        const onr_tensor *output = results->tensors[index];
        const int64_t top = choose_top(results, index, asked);
        json_t *entry = report_summary(results->names[index], output, most_values);
        if (top) {
            json_object_set_new(entry, "top", report_ranking(output, top, &results->labels));
        }
        json_array_append_new(outputs, entry);
    }
    return outputs;
}
