/* Runs a model on each image or audio file in and below a folder, in batches. */
#ifndef CLI_COMMANDS_RUN_FOLDER_H
#define CLI_COMMANDS_RUN_FOLDER_H

#include "cli/input/inputs.h"

/* The other inputs have been fed. A file that cannot be read is skipped, and the whole then
 * fails, but only after the others' results are out. */
bool run_folder(const job *work, const settings *asked, input_set *inputs, const text_list *labels);

#endif
