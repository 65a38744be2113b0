/* `run --save-case`: a run's inputs and outputs, with the model, as a case for `validate`. It only
 * ever adds files: a folder that has the same model gets one more data set. */
#ifndef CLI_OUTPUT_FILES_SAVED_CASE_H
#define CLI_OUTPUT_FILES_SAVED_CASE_H

#include "cli/input/inputs.h"

/* Finds before the run what would go wrong after it, and writes nothing. */
bool case_check_target(const settings *asked, const job *work, const input_set *inputs);

/* After the run. Sets the path of the new data set. */
bool case_save(const settings *asked, const job *work, const input_set *inputs, const char **path);

#endif
