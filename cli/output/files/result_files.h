/* Writes results where -o says: a file for each in a folder, or all in one file or on standard
 * output. */
#ifndef CLI_OUTPUT_FILES_RESULT_FILES_H
#define CLI_OUTPUT_FILES_RESULT_FILES_H

#include "cli/job.h"
#include "cli/output/results.h"

/* Fails if there is a --format and no -o. */
bool results_check_format(const settings *asked);

/* Whether results are printed, beside any that -o writes. */
bool wants_summaries(const settings *asked);

/* Finds before the run what would go wrong after it, and writes nothing. */
bool results_check_target(const settings *asked, const job *work, size_t output_count,
                          bool runs_folder);

/* Sets the path that each result went to. */
bool results_save(const result_list *results, const settings *asked, const onr_model *model,
                  text_list *paths);

/* What a tensor is called in a .npz archive. A name that unzip could take for a path outside its
 * folder has those characters spelled as %XX. */
const char *member_name(const char *name);

#endif
