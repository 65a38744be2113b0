/* Reads the elements of a tensor of any type. Running out of memory ends the program. */
#ifndef CLI_ELEMENTS_H
#define CLI_ELEMENTS_H

#include "onnxrun.h"

enum {
    /* How many elements to read at once, in a pass over a whole tensor. */
    ELEMENT_BLOCK = 2048
};

typedef enum element_kind {
    ELEMENT_INTEGER, /* An integer or a bool. */
    ELEMENT_FLOAT,
    ELEMENT_COMPLEX,
    ELEMENT_STRING
} element_kind;

element_kind kind_of(onr_type type);

/* Whether its elements are integers or floats, as the next three functions need. */
bool holds_numbers(const onr_tensor *tensor);

/* Converts up to `count` elements from the row-major index `first`, and says how many there were.
 */
int64_t read_doubles(const onr_tensor *tensor, int64_t first, int64_t count, double *doubles);

double element_double(const onr_tensor *tensor, int64_t index);

/* A uint64 comes as its bits. */
int64_t element_integer(const onr_tensor *tensor, int64_t index);

onr_string element_string(const onr_tensor *tensor, int64_t index);

/* Sets the real and the imaginary part. */
void element_complex(const onr_tensor *tensor, int64_t index, double parts[2]);

#endif
