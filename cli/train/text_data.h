/* Raw text to train on: which fields of a file are the texts, and what is to be learnt from them.
 */
#ifndef CLI_TRAIN_TEXT_DATA_H
#define CLI_TRAIN_TEXT_DATA_H

#include "cli/job.h"
#include "cli/train/records.h"

/* A zeroed one can be released. */
typedef struct text_data {
    record_file file;
    text_list fields; /* One or two; or none, if the file is not of text. */
} text_data;

/* Reads FILE or FILE:FIELDS, if it has text and the model takes tokens. `targets` has the fields
 * that are targets, and so no texts. */
bool text_data_open(text_data *texts, const char *argument, const onr_model *model,
                    const settings *asked, const text_list *targets);
void text_data_release(text_data *texts);

/* The field that is the target unless another is named, or NULL. */
const char *text_data_label(const text_data *texts);

/* Whether, with no labels, they are for a language model to learn. */
bool text_data_suits_language_model(const text_data *texts, const onr_model *model);

/* Tokenizes them, for the loss that is asked for. */
bool text_data_fill(const text_data *texts, const job *work, const settings *asked,
                    onr_dataset *dataset);

#endif
