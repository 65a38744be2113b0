/* Which nodes the kernels of this folder take. */
#include "kernels/vision/lowerings.h"

const family vision_families[] = {
    {OP_RESAMPLE, .lower = lower_resample},
    {OP_SAMPLE, .lower = lower_sample},
    {0},
};
