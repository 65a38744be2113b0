/* The lowerings of the Fourier transform and of linear algebra. */
#ifndef KERNELS_MATH_LOWERINGS_H
#define KERNELS_MATH_LOWERINGS_H

#include "kernels/lowerings.h"

group_lowering lower_fourier;
group_lowering lower_elimination;
group_lowering lower_distances;

#endif
