/* An A that the microkernel cannot read in place is converted to dense rows in scratch memory, just
 * before it is multiplied. If the threads split the rows, each converts those of its task;
 * otherwise they first convert all of A together. */
#ifndef KERNELS_GEMM_CONVERSION_H
#define KERNELS_GEMM_CONVERSION_H

#include "kernels/gemm/driver.h"

typedef struct conversion {
    /* The caller sets these. The first only describes A, whose offsets count elements. */
    gemm source;
    row_converter *convert;

    const gemm *words;
    int64_t row_words;
    int64_t runs_at; /* In the scratch memory: the offsets of A's runs, */
    int64_t rows_at; /* and the converted rows. */
    int64_t held_rows;
    int64_t worker_bytes;
} conversion;

/* Describes and partitions `words`, the GEMM of the converted rows, with two elements in a word.
 * Takes the bytes of scratch memory that are in use, and returns the new total. */
size_t conversion_bind(const kernel_call *call, conversion *c, gemm *words, size_t used);

/* In each run, before the tasks. */
void conversion_begin(const kernel_call *call, const conversion *c);

/* Makes the converted rows the task's A, counted from its first, and returns their scales. */
const float *conversion_take_rows(const kernel_call *call, const conversion *c, gemm_task *t,
                                  int worker);

#endif
