/* Which nodes the kernels of this folder take. */
#include "kernels/math/lowerings.h"

const family math_families[] = {
    {OP_FOURIER, lower_fourier, .takes_any_type = true},
    {OP_DETERMINANT, lower_elimination, .takes_any_type = true},
    {OP_INVERSE, lower_elimination, .takes_any_type = true},
    {OP_SQUARED_DISTANCES, lower_distances, .takes_any_type = true},
    {0},
};
