#include "kernels/conv/winograd_patches.h"

#include "base/arithmetic.h"

enum {
    /* With fewer channels or pixels, the transforms cost more than they save. */
    MIN_CHANNELS = 16,
    MIN_SIDE = 7
};

patch_grid patch_grid_of(window_geometry over, int64_t images)
{
    const int64_t down = divide_up(over.axes[1].output_size, PATCH_OUTPUTS);
    const int64_t across = divide_up(over.axes[2].output_size, PATCH_OUTPUTS);
    return (patch_grid){over, across, down, images * over.axes[0].output_size * down * across};
}

corner patch_corner(const patch_grid *grid, int64_t patch)
{
    const int64_t row = patch / grid->across;
    return (corner){row / grid->down, row % grid->down * PATCH_OUTPUTS,
                    patch % grid->across * PATCH_OUTPUTS};
}

static inline void list_pixels(const view *v, const float *image, corner at, int side,
                               const float *zeros, const float **pixels)
{
    const int64_t *sizes = v->shape + v->rank - 3;
    const int64_t *strides = v->strides + v->rank - 3;
    const bool has_all_columns = at.x >= 0 && at.x + side <= sizes[1];
    for (int64_t y = at.y; y < at.y + side; y++, pixels += side) {
        const bool has_row = y >= 0 && y < sizes[0];
        const int64_t start = y * strides[0] + at.x * strides[1];
        if (has_row && has_all_columns) {
#pragma GCC unroll 6
            for (int i = 0; i < side; i++) {
                pixels[i] = image + start + i * strides[1];
            }
            continue;
        }
        for (int i = 0; i < side; i++) {
            const bool is_inside = has_row && at.x + i >= 0 && at.x + i < sizes[1];
            pixels[i] = is_inside ? image + (start + i * strides[1]) : zeros;
        }
    }
}

void patch_inputs(const patch_grid *grid, int64_t patch, int64_t plane, const view *input,
                  const float *zeros, const float **pixels)
{
    corner at = patch_corner(grid, patch);
    at.y -= grid->over.axes[1].pad;
    at.x -= grid->over.axes[2].pad;
    const geometry_axis *depth = &grid->over.axes[0];
    const int64_t z =
        at.image % depth->output_size * depth->stride + plane * depth->dilation - depth->pad;
    const float *image =
        (const float *)input->data + at.image / depth->output_size * input->strides[0];
    if (z >= 0 && z < depth->input_size) {
        image += z * depth->input_stride;
    } else {
        at.y = -PATCH_INPUTS; /* All of the patch is padding. */
    }
    list_pixels(input, image, at, PATCH_INPUTS, zeros, pixels);
}

void patch_outputs(const patch_grid *grid, int64_t patch, const view *output, const float *zeros,
                   const float **pixels)
{
    const corner at = patch_corner(grid, patch);
    list_pixels(output, (const float *)output->data + at.image * output->strides[0], at,
                PATCH_OUTPUTS, zeros, pixels);
}

/* In the last two axes of the window. */
static bool has_patches(value x)
{
    const window over = window_of(x);
    value output = x->is.op == OP_CONVOLUTION_WEIGHT_GRADIENT ? operand(x, 1) : x;
    bool suits = over.groups == 1;
    for (int axis = 0; suits && axis < 2; axis++) {
        const int own = over.rank - 2 + axis;
        suits = over.kernel[own] == 3 && over.strides[own] == 1 && over.dilations[own] == 1 &&
                output->shape.sizes[2 + own]->highest >= MIN_SIDE &&
                weight_shape(x)->sizes[axis]->lowest >= MIN_CHANNELS;
    }
    return suits;
}

bool suits_winograd(value x)
{
    return window_of(x).rank == 2 && has_patches(x);
}

bool suits_winograd_in_3d(lowering *l, value x)
{
    return x->is.op == OP_CONVOLUTION && window_of(x).rank == 3 && has_patches(x) &&
           lower_is_weight(l, operand(x, 1)) &&
           weight_shape(x)->sizes[1]->present % SLICE_CHANNELS == 0;
}
