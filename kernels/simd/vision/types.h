/* What the files of this folder that each take one type give to table.c. */
#ifndef KERNELS_SIMD_VISION_TYPES_H
#define KERNELS_SIMD_VISION_TYPES_H

#include "kernels/conv/planar/loops.h"
#include "kernels/simd/loops.h"
#include "kernels/vision/loops.h"

extern const interpolation_loops FOR_ISA(interpolation_float32);
extern const interpolation_loops FOR_ISA(interpolation_float64);
pool_loop FOR_ISA(pool_float32);
pool_loop FOR_ISA(pool_float64);
pool_loop FOR_ISA(pool_uint8);
block_loop FOR_ISA(add_block_float32);
block_loop FOR_ISA(add_block_float64);
block_loop FOR_ISA(stage_block);
void FOR_ISA(pick_bytes)(const element_sum_job *given);
void FOR_ISA(convolve_planes)(const planar_job *job);

#endif
