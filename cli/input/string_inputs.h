/* String inputs that are given on the command line. */
#ifndef CLI_INPUT_STRING_INPUTS_H
#define CLI_INPUT_STRING_INPUTS_H

#include "cli/input/ports.h"

/* Each argument adds an element to the string input that it names before an "=", or else to the
 * first. They lie along the first axis that has room for them, and the other axes have size 1. */
bool string_inputs_read(port_list *ports, const text_list *arguments);

#endif
