/* The discrete Fourier transform (FFT), on floating-point tensors whose last axis holds a real
 * number, or the two parts of a complex one. For x [..., n, 1 or 2] it gives y [..., count, parts],
 * where
 *
 *     y[k] = the sum over j < n of x[j] exp(-2 pi i j k / length).
 *
 * The inverse has the other sign and no scale, and with parts = 1 only the real part is kept. So
 * padding with zeros and one-sided spectra cost nothing, and the transpose is a transform of the
 * same kind. */
#ifndef GRAPH_OPS_FOURIER_H
#define GRAPH_OPS_FOURIER_H

#include "graph/graph.h"

typedef struct fourier {
    dim length; /* No less than n, or than `count`. */
    dim count;
    int parts;
    bool is_inverse;
} fourier;

/* The node itself is float32 or float64. */
value ir_fourier(value x, const fourier *wanted);

static inline bool fourier_is_inverse(value x)
{
    return x->is.integers[0] != 0;
}

/* ---- The FFT's factorisation, which all back ends share ---- */

enum {
    LARGEST_RADIX = 31
};

/* The radix of the next pass over a length above 1, or 0 if all its factors are too large. */
int fourier_radix(int64_t length);

/* The length that the passes work on. It is the transform's own if that has only small factors.
 * Otherwise the transform is a cyclic convolution of this length, by Bluestein's method. */
int64_t fourier_span(int64_t length);

#endif
