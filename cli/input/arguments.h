/* Sorts the arguments of -i among a model's inputs. */
#ifndef CLI_INPUT_ARGUMENTS_H
#define CLI_INPUT_ARGUMENTS_H

#include "cli/input/ports.h"

/* An argument goes to the port named before its "=", or else to the port that its tensor names, and
 * the rest take the free ports in order. The arrays of a whole bundle, and the columns of a CSV
 * file, go to the ports of their names. What can be read only once its port is known gets no tensor
 * yet: an image, a folder, audio, a CSV file or a literal. */
bool arguments_place(port_list *ports, const text_list *arguments, const char *csv_dialect);

#endif
