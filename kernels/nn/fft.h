/* The fast Fourier transform (FFT) of any length, in double. Two signals go through it side by
 * side, in the lanes of a vector that every instruction set has. */
#ifndef KERNELS_NN_FFT_H
#define KERNELS_NN_FFT_H

#include "onnxrun.h"

enum {
    FFT_LANES = 2
};

typedef double fft_lanes __attribute__((vector_size(FFT_LANES * sizeof(double))));

typedef struct fft_number {
    fft_lanes real;
    fft_lanes imaginary;
} fft_number;

/* The twiddle factors of one length. Threads may share them. Zeroed tables are empty and ready. */
typedef struct fft_tables {
    int64_t length;
    int64_t span;      /* See fourier_span(). */
    fft_number *roots; /* `span` roots of unity. The allocation also holds the two arrays below. */

    /* For Bluestein's method. */
    fft_number *chirp;
    fft_number *filter;
} fft_tables;

/* For a length of 1 or more. It does nothing if the tables have it already. */
onr_status fft_prepare(fft_tables *tables, int64_t length);
void fft_release(fft_tables *tables);

/* The forward transform of the first `length` numbers of `signal`. Both buffers hold `span` numbers
 * and are overwritten. It returns the one that has the result. */
fft_number *fft_transform(const fft_tables *tables, fft_number *signal, fft_number *spare);

#endif
