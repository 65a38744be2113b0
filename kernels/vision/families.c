/* Which nodes the kernels of this folder take. */
#include "graph/composites/resampling.h"
#include "kernels/vision/lowerings.h"

static bool has_loops(value x)
{
    return x->type == ONR_TYPE_FLOAT32 || x->type == ONR_TYPE_FLOAT64;
}

/* Only then is a cast of the operand the conversion that the kernel would make itself. */
static bool resamples_in_its_own_type(value x)
{
    value weights = resampled_axis_of(x, 0).weights;
    return weights && weights->type == x->type;
}

static bool accepts_sample(value x)
{
    return has_loops(x) && operand(x, 1)->type == x->type &&
           operand(x, 0)->shape.rank - 2 <= WINDOW_AXES;
}

const family vision_families[] = {
    {OP_RESAMPLE, lower_resample, resamples_in_its_own_type, .takes_any_type = true,
     .converts_operand = true},
    {OP_RESAMPLE, lower_resample, .takes_any_type = true},
    {OP_SAMPLE, lower_sample, accepts_sample, .takes_any_type = true},
    {OP_POOL_REGIONS, lower_pool_regions, has_loops, .takes_any_type = true},
    {0},
};
