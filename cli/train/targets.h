/* Reads the label or target of each sample, in the form that the loss takes. */
#ifndef CLI_TRAIN_TARGETS_H
#define CLI_TRAIN_TARGETS_H

#include "cli/input/ports.h"
#include "cli/settings.h"
#include "cli/train/masks.h"
#include "cli/train/records.h"

typedef struct target_reader {
    const settings *asked;
    const onr_model *model;
    text_list *classes; /* If it is empty, the first labels that are names fill it. */
    const char *output; /* That the target is compared with, or NULL for the first. */
    const image_folder *images;
    const record_file *texts; /* Zero unless the samples are texts. */
} target_reader;

/* From the slot's path: a tensor file, columns of a CSV file, a field of the texts' file, or a
 * folder of masks. */
bool targets_read(const target_reader *reader, slot *target);

bool targets_from_names(const target_reader *reader, const text_list *given, slot *target);

#endif
