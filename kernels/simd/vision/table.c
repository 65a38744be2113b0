/* One instruction set's table of the loops of this folder. */
#include "kernels/simd/vision/types.h"

static const planar_loops planar = {
    .pool_float32 = FOR_ISA(pool_float32),
    .pool_float64 = FOR_ISA(pool_float64),
    .pool_uint8 = FOR_ISA(pool_uint8),
    .add_float32 = FOR_ISA(add_block_float32),
    .add_float64 = FOR_ISA(add_block_float64),
    .stage = FOR_ISA(stage_block),
    .convolve = FOR_ISA(convolve_planes),
};

const vision_loops FOR_ISA(vision_loops) = {
    &FOR_ISA(interpolation_float32), &FOR_ISA(interpolation_float64), FOR_ISA(pick_bytes), &planar};
