/* What a run computed, and how that is shown. */
#ifndef CLI_OUTPUT_RESULTS_H
#define CLI_OUTPUT_RESULTS_H

#include "cli/output/report.h"
#include "cli/settings.h"

/* The arrays are scratch, and the tensors are borrowed. */
typedef struct result_list {
    const char **names;
    const onr_tensor **tensors;
    size_t count;
    text_list labels; /* Of the outputs that have as many classes. */
    text_list files;  /* For a folder of images, the one behind each row. */
} result_list;

/* The latest run's. Labels that the user gave must suit an output; the model's own are dropped if
 * they don't. */
bool results_gather(const onr_context *context, const settings *asked, const text_list *labels,
                    result_list *results);

/* NULL unless that output has labels. */
const text_list *result_labels(const result_list *results, size_t index);

void results_print(const result_list *results, const settings *asked);

/* The same for one file of many, on one line where it can. */
void results_print_for_file(const result_list *results, const settings *asked, const char *file);

/* A list, with at most `most_values` of each output. */
json_t *results_report(const result_list *results, const settings *asked, int64_t most_values);

enum {
    MOST_REPORTED_VALUES = 1000
};

#endif
