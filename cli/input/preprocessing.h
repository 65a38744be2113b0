/* The preprocessing of each input: what the model records of its training, and --scale.
 * All is scratch. */
#ifndef CLI_INPUT_PREPROCESSING_H
#define CLI_INPUT_PREPROCESSING_H

#include "cli/input/ports.h"

typedef struct input_preprocessing {
    onr_preprocessing stored;
    text_list columns; /* The stored ones, which training may replace by its own. */
    double scale;      /* That of --scale, or 0. */
} input_preprocessing;

/* Gives one to each slot that has a path. Each of `scales` is [NAME=]FACTOR, and without a name is
 * for every floating-point input that can take it. */
bool preprocessing_attach(port_list *ports, const onr_model *model, const text_list *scales);

/* The factor for the slot's tensor, which is also converted to the input's type, or 0 if none is
 * known. It tells the user of a factor that no flag gave. */
bool preprocessing_scale_of_tensor(const slot *input, double *scale);

/* The same for the 0..255 of an image, where no recipe is stored. */
bool preprocessing_scale_of_pixels(const input_preprocessing *wanted, double *scale);

#endif
