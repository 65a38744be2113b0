/* Turns the flags of `train` into a trainer, and shows its parameters. */
#ifndef CLI_TRAIN_SETUP_H
#define CLI_TRAIN_SETUP_H

#include "cli/job.h"

/* The index of a word that the parser has checked, or `usual` if its flag wasn't given. */
int find_choice(const char *word, const char *const *names, int usual);

onr_loss chosen_loss(const settings *asked);
int find_loss(const char *name); /* -1 if there is none. */
onr_metric chosen_metric(const settings *asked);
bool is_binary(const settings *asked);
bool has_validation_data(const training_settings *flags);

#define PEFT_TENSORS "adapter_model.safetensors"

/* The folder, if --save-adapters with this path writes for PEFT; or NULL. */
const char *peft_folder_of(const char *path);

/* Refuses flags that contradict each other, or that would silently do nothing. */
bool check_training_flags(const settings *asked);

/* Changes only what the flags name, so the rest of a checkpoint's settings stay. */
bool trainer_set_up(const job *work, const settings *asked, onr_trainer *trainer);

/* The first two count elements. */
typedef struct parameter_totals {
    int64_t all;
    int64_t trained;
    int64_t trained_tensors;
} parameter_totals;

parameter_totals count_parameters(onr_trainer *trainer);

/* "training 1.2 k of 3.4 k parameters, in 6 tensors". */
const char *parameter_totals_text(parameter_totals totals);

/* Puts them under the key "parameters" if there is a report, and otherwise prints them. */
void show_parameters(onr_trainer *trainer, json_t *report);

/* Names the trained tensors that the file does not show to be parameters. */
void note_doubtful_parameters(onr_trainer *trainer);

#endif
