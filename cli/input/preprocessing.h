/* What is to be done to the data of an input: what the model records of its training, and --scale.
 * All is scratch. */
#ifndef CLI_INPUT_PREPROCESSING_H
#define CLI_INPUT_PREPROCESSING_H

#include "cli/input/ports.h"

typedef struct preparation {
    onr_preprocessing stored;
    text_list columns; /* The stored ones, which training may replace by its own. */
    double scale;      /* That of --scale, or 0. */
} preparation;

/* Gives one to each slot that has a path. Each of `scales` is [NAME=]FACTOR, and without a name is
 * for every floating-point input that can take it. */
bool preparations_attach(port_list *ports, const onr_model *model, const text_list *scales);

/* What the slot's tensor is to be converted to the input's type and multiplied by, or 0 if nothing
 * is known of it. It tells the user of a factor that no flag gave. */
bool preparation_scale_of_tensor(const slot *input, double *scale);

/* The same for the 0..255 of an image, where no recipe is stored. */
bool preparation_scale_of_pixels(const preparation *wanted, double *scale);

#endif
