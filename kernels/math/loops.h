/* The SIMD inner loops of the FFT and of linear algebra, under the rules of kernels/simd.h. */
#ifndef KERNELS_MATH_LOOPS_H
#define KERNELS_MATH_LOOPS_H

#include <stdbool.h>

#include "base/arithmetic.h"

enum {
    MOST_DOUBLE_LANES = 8,
    DISTANCE_TILE_ROWS = 4,
    /* Elimination goes over the whole matrix once for this many pivots. */
    PENDING_PIVOTS = 8
};

/* ---- The fast Fourier transform (FFT) of any length, in double, with a signal in each lane ----
 */

typedef struct fft_factor {
    double real;
    double imaginary;
} fft_factor;

/* The twiddle factors of one length. Threads may share them. */
typedef struct fft_tables {
    int64_t length;
    int64_t span;      /* See fourier_span(). */
    fft_factor *roots; /* `span` roots of unity. */

    /* For Bluestein's method, or NULL. */
    fft_factor *chirp;
    fft_factor *filter;
} fft_tables;

/* Signals or spectra of one layout. */
typedef struct fft_rows {
    void *starts[MOST_DOUBLE_LANES];
    int64_t count; /* Of the numbers in each. */
    int64_t stride;
    int64_t parts; /* 1 if they are real. */
    int64_t part_stride;
} fft_rows;

typedef struct fft_job {
    const fft_tables *tables;
    bool is_double; /* Or else the rows are float32. */
    bool is_inverse;
    int64_t rows; /* At least one. The input's spare lanes repeat one of them. */
    fft_rows input;
    fft_rows output;
    void *scratch; /* Aligned, with 2 * span factors for each lane. */
} fft_job;

/* ---- Gaussian elimination with partial pivoting ---- */

/* Dense matrices of `size` by `size` are replaced by their inverses, or else their determinants
 * are listed from the start. */
typedef struct elimination_job {
    double *matrices;
    int64_t count;
    int64_t size;
    bool inverts;
    bool shares_lanes; /* Each lane then takes a matrix. */
    double *scratch;   /* Aligned, of elimination_scratch() doubles. */
} elimination_job;

/* An odd number of cache lines, so that a column spreads over the cache. */
static inline int64_t elimination_stride(int64_t size, bool inverts)
{
    return (divide_up(inverts ? 2 * size : size, MOST_DOUBLE_LANES) | 1) * MOST_DOUBLE_LANES;
}

static inline int64_t elimination_scratch(const elimination_job *job)
{
    const int64_t size = job->size;
    return job->shares_lanes
               ? 2 * size * size * MOST_DOUBLE_LANES
               : (size + 2 * (int64_t)PENDING_PIVOTS + 2) * elimination_stride(size, job->inverts);
}

/* ---- Squared distances, in float32 or float64 ---- */

/* From each row of x to each column of y. Strides count bytes. */
typedef struct distance_job {
    bool is_double;
    int64_t rows;
    int64_t depth;
    int64_t column_bytes; /* Of all the columns. */
    const char *x;
    int64_t x_stride;
    const char *y;
    int64_t y_stride;
    char *output;
    int64_t output_stride;
} distance_job;

typedef struct math_loops {
    int64_t double_lanes;
    void (*transform)(const fft_job *job);
    void (*eliminate)(const elimination_job *job);
    void (*measure_distances)(const distance_job *job);
} math_loops;

#endif
