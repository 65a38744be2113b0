/* Gathers a model's inputs from the command line's files, makes up the rest, and feeds them. */
#ifndef CLI_INPUT_INPUTS_H
#define CLI_INPUT_INPUTS_H

#include "cli/input/dimensions.h"
#include "cli/job.h"

/* A zeroed set can be released. */
typedef struct input_set {
    port_list ports;
    dimension_list dimensions;
    bool takes_folder; /* Set before reading. */
    slot *folder;      /* The input whose path is a folder of images or audio. It gets no tensor. */
    text_list files;   /* Their paths. */
} input_set;

/* Whether any flag gives an input or its size. */
bool gives_inputs(const settings *asked);

/* Obeys -i, --data, --dim, --scale and the flags for images, audio and CSV, and prepares the
 * data as the model says that it was in training. */
bool inputs_read(input_set *inputs, const onr_model *model, const settings *asked);

/* Fills each input that has neither a file nor a default. */
bool inputs_make_up(input_set *inputs, const onr_model *model, const settings *asked);

/* Tells the user the sizes that inputs_make_up() had to assume, if any. */
void inputs_note_assumptions(const input_set *inputs);

/* Sets the context's inputs to the tensors, and unsets those that have none. */
bool inputs_feed(const port_list *ports, const job *work);

/* "x [1,3], y [2]", cut short if there are many. */
const char *inputs_text(const input_set *inputs);

/* Each tensor's name, mapped to its shape. */
json_t *inputs_report(const input_set *inputs);

void inputs_release(input_set *inputs);

#endif
