/* Runs a model on text: fills its token inputs, and takes many lines in batches. */
#ifndef CLI_COMMANDS_RUN_TEXT_H
#define CLI_COMMANDS_RUN_TEXT_H

#include "cli/input/inputs.h"
#include "cli/input/texts.h"

/* Zeroed, there is no text. Release the model. */
typedef struct text_input {
    onr_text_model *model;
    text_set read;
    bool is_many; /* Each text then has results of its own. */
} text_input;

/* If the flags give text, fills the empty inputs that it can from the first. */
bool text_input_open(text_input *text, const job *work, const settings *asked, input_set *inputs);

/* For many. The other inputs have been fed. */
bool run_texts(const job *work, const settings *asked, const text_input *text, input_set *inputs,
               const text_list *labels);

#endif
