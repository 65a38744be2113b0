/* How training prepared each input, as a model's metadata keeps it. See docs/reference/formats.md.
 */
#ifndef TRAIN_DATA_PREPROCESSING_H
#define TRAIN_DATA_PREPROCESSING_H

#include "engine/model.h"
#include "train/data/samples.h"

#define PREPROCESSING_KEY "onnxrun.preprocessing"

typedef struct preprocessing_text {
    char *json;       /* Owned. NULL leaves the model's own metadata as it is. */
    uint64_t dataset; /* A hash of the settings of the dataset that it describes, or 0. */
} preprocessing_text;

/* What a trainer has applied. Zeroed, that is nothing. */
typedef struct preprocessing_record {
    preprocessing_text applied;
    preprocessing_text proposed;
} preprocessing_record;

/* Describes a dataset that is about to be trained on. It allocates nothing if that is prepared as
 * the one before was. */
onr_status preprocessing_propose(preprocessing_record *record, const onr_model *model,
                                 const onr_dataset *data);

/* After the batch has succeeded. */
void preprocessing_accept(preprocessing_record *record);

/* Takes over the text of a checkpoint, which may be NULL. */
void preprocessing_restore(preprocessing_record *record, char *json);

void preprocessing_record_free(preprocessing_record *record);

/* As onr_model_read_preprocessing() and onr_preprocessing_release(). */
onr_status preprocessing_read(const onr_model *model, const char *input,
                              onr_preprocessing **preprocessing);
void preprocessing_free(onr_preprocessing *preprocessing);

/* The entry to save. Its value is NULL if there is none. */
static inline onr_metadata preprocessing_entry(const preprocessing_record *record)
{
    return (onr_metadata){PREPROCESSING_KEY, record->applied.json};
}

#endif
