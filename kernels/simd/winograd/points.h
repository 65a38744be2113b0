/* Winograd's F(4x4, 3x3) evaluates polynomials at the points 0, NEAR, -NEAR, FAR, -FAR and
 * infinity. The usual points are 1 and 2; these lose fewer bits, and are still exact in a float,
 * with their powers. */
#ifndef KERNELS_SIMD_WINOGRAD_POINTS_H
#define KERNELS_SIMD_WINOGRAD_POINTS_H

#include "kernels/simd/loops.h"

#define NEAR 0.625F
#define FAR 1.5F

INLINE vector add_times(vector x, float factor, vector y)
{
    return multiply_add(splat(factor), y, x);
}

#endif
