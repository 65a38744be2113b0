/* Interpolation and planar pooling in float64. */
#include "kernels/simd/vision/types.h"

typedef double element;
typedef int64_t lane_integer;
#define ELEMENT_BYTES 8

#include "kernels/simd/vision/floating.h"
#include "kernels/simd/vision/interpolation.h"

const interpolation_loops FOR_ISA(interpolation_float64) = INTERPOLATION_LOOPS;

void FOR_ISA(pool_float64)(const pool_job *job)
{
    pool_floats(job);
}

void FOR_ISA(add_block_float64)(const block_job *job)
{
    add_block(*job);
}
