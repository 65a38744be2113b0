/* The highest-scoring classes of an output. Classes lie along its last axis that is longer than 1,
 * and each position on the axes before that is a row. */
#ifndef CLI_OUTPUT_RANKING_H
#define CLI_OUTPUT_RANKING_H

#include "cli/output/report.h"
#include "cli/scratch.h"

int64_t count_classes(const onr_tensor *scores);

/* For all three, the tensor is not empty, and `labels` is empty or has a name for each class. */
void print_ranking(const onr_tensor *scores, int64_t top, const text_list *labels);

/* The first row, as "cat (91.2%); dog (4.0%)". */
const char *ranking_text(const onr_tensor *scores, int64_t top, const text_list *labels);

/* A list for each row. */
json_t *report_ranking(const onr_tensor *scores, int64_t top, const text_list *labels);

#endif
