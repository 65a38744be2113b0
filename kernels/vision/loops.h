/* The SIMD inner loops of resampling, under the rules of kernels/simd.h. */
#ifndef KERNELS_VISION_LOOPS_H
#define KERNELS_VISION_LOOPS_H

#include <stdint.h>

/* For each point, a row that is a weighted sum of rows of the input. Both matrices are dense. */
typedef struct interpolation_job {
    const float *input;
    int64_t input_rows;
    int64_t columns;
    int64_t points;
    int64_t taps;
    const int64_t *places; /* As [points][taps]. One outside the input reads zeros. */
    const float *weights;  /* Likewise. With one tap, they may be NULL. */
    float *output;
} interpolation_job;

typedef struct vision_loops {
    void (*interpolate_rows)(const interpolation_job *job);
} vision_loops;

#endif
