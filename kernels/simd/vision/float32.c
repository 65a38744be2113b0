/* Interpolation and planar pooling in float32. */
#include "kernels/simd/vision/types.h"

typedef float element;
typedef int32_t lane_integer;
#define ELEMENT_BYTES 4

#include "kernels/simd/vision/floating.h"
#include "kernels/simd/vision/interpolation.h"

const interpolation_loops FOR_ISA(interpolation_float32) = INTERPOLATION_LOOPS;

void FOR_ISA(pool_float32)(const pool_job *job)
{
    pool_floats(job);
}

void FOR_ISA(add_block_float32)(const block_job *job)
{
    add_block(*job);
}
