/* The lowerings of nodes that resample. */
#ifndef KERNELS_VISION_LOWERINGS_H
#define KERNELS_VISION_LOWERINGS_H

#include "kernels/lowerings.h"

group_lowering lower_resample;
group_lowering lower_sample;
group_lowering lower_pool_regions;

#endif
