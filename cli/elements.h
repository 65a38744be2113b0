/* Reads the elements of a tensor of any type. Running out of memory ends the program. */
#ifndef CLI_ELEMENTS_H
#define CLI_ELEMENTS_H

#include "onnxrun.h"

enum {
    /* How many elements to read at once, in a pass over a whole tensor. */
    ELEMENT_BLOCK = 2048
};

/* Converts up to `count` elements from the row-major index `first`, and says how many there were.
 */
int64_t read_reals(const onr_tensor *tensor, int64_t first, int64_t count, double *reals);

double element_real(const onr_tensor *tensor, int64_t index);

/* A uint64 comes as its bits. */
int64_t element_integer(const onr_tensor *tensor, int64_t index);

#endif
