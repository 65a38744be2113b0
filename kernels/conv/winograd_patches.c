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
    return (patch_grid){over, across, down, images * down * across};
}

corner patch_corner(const patch_grid *grid, int64_t patch)
{
    const int64_t row = patch / grid->across;
    return (corner){row / grid->down, row % grid->down * PATCH_OUTPUTS,
                    patch % grid->across * PATCH_OUTPUTS};
}

static inline void list_pixels(const view *v, corner at, int side, const float *zeros,
                               const float **pixels)
{
    const float *image = (const float *)v->data + at.image * v->strides[0];
    const bool has_all_columns = at.x >= 0 && at.x + side <= v->shape[2];
    for (int64_t y = at.y; y < at.y + side; y++, pixels += side) {
        const bool has_row = y >= 0 && y < v->shape[1];
        const int64_t start = y * v->strides[1] + at.x * v->strides[2];
        if (has_row && has_all_columns) {
#pragma GCC unroll 6
            for (int i = 0; i < side; i++) {
                pixels[i] = image + start + i * v->strides[2];
            }
            continue;
        }
        for (int i = 0; i < side; i++) {
            const bool is_inside = has_row && at.x + i >= 0 && at.x + i < v->shape[2];
            pixels[i] = is_inside ? image + (start + i * v->strides[2]) : zeros;
        }
    }
}

void patch_inputs(const patch_grid *grid, int64_t patch, const view *input, const float *zeros,
                  const float **pixels)
{
    corner at = patch_corner(grid, patch);
    at.y -= grid->over.axes[1].pad;
    at.x -= grid->over.axes[2].pad;
    list_pixels(input, at, PATCH_INPUTS, zeros, pixels);
}

void patch_outputs(const patch_grid *grid, int64_t patch, const view *output, const float *zeros,
                   const float **pixels)
{
    list_pixels(output, patch_corner(grid, patch), PATCH_OUTPUTS, zeros, pixels);
}

bool suits_winograd(value x)
{
    const window over = window_of(x);
    value output = x->is.op == OP_CONVOLUTION_WEIGHT_GRADIENT ? operand(x, 1) : x;
    bool suits = over.rank == 2 && over.groups == 1;
    for (int axis = 0; suits && axis < 2; axis++) {
        suits = over.kernel[axis] == 3 && over.strides[axis] == 1 && over.dilations[axis] == 1 &&
                output->shape.sizes[2 + axis]->highest >= MIN_SIDE &&
                weight_shape(x)->sizes[axis]->lowest >= MIN_CHANNELS;
    }
    return suits;
}
