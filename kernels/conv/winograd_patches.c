#include "kernels/conv/winograd_patches.h"

#include "base/arithmetic.h"

enum {
    /* With fewer channels or pixels, the transforms cost more than they save. */
    MIN_CHANNELS = 16,
    MIN_SIDE = 7,
    /* A larger one leaves patches mostly empty, unless the image is known to be large. */
    LARGEST_USUAL_DILATION = 4
};

/* With a dilation, a patch's pixels are that far apart, and as many patches interleave. */
static int64_t patches_along(const geometry_axis *along)
{
    const int64_t span = PATCH_OUTPUTS * along->dilation;
    return along->output_size / span * along->dilation +
           smaller(along->output_size % span, along->dilation);
}

static int64_t patch_start(const geometry_axis *along, int64_t index)
{
    const int64_t phase = along->dilation > 1 ? index % along->dilation : 0;
    return (index - phase) * PATCH_OUTPUTS + phase;
}

patch_grid patch_grid_of(window_geometry over, int64_t images)
{
    const int64_t down = patches_along(&over.axes[1]);
    const int64_t across = patches_along(&over.axes[2]);
    return (patch_grid){over, across, down, images * over.axes[0].output_size * down * across};
}

int64_t skewed(int64_t words)
{
    return (divide_up(words, SKEW) | 1) * SKEW;
}

int64_t count_patch_blocks(int64_t patches, int64_t limit, int64_t panels, int64_t threads)
{
    const int64_t blocks = divide_up(patches, limit);
    /* Threads split a block by panels only if there are too few blocks for all of them. */
    const int64_t sharers = smaller(panels, divide_up(threads, blocks));
    return smaller(round_up(blocks, divide_up(threads, sharers)), patches);
}

corner patch_corner(const patch_grid *grid, int64_t patch)
{
    const int64_t row = patch / grid->across;
    return (corner){row / grid->down, patch_start(&grid->over.axes[1], row % grid->down),
                    patch_start(&grid->over.axes[2], patch % grid->across)};
}

static inline void list_pixels(const patch_grid *grid, const view *v, const float *image, corner at,
                               int side, const float *zeros, const float **pixels)
{
    const int64_t *sizes = v->shape + v->rank - 3;
    const int64_t *strides = v->strides + v->rank - 3;
    const int64_t gap = grid->over.axes[2].dilation;
    const int64_t step = gap * strides[1];
    const bool has_all_columns = at.x >= 0 && at.x + (side - 1) * gap < sizes[1];
    for (int row = 0; row < side; row++, at.y += grid->over.axes[1].dilation, pixels += side) {
        const bool has_row = at.y >= 0 && at.y < sizes[0];
        const int64_t start = at.y * strides[0] + at.x * strides[1];
        if (has_row && has_all_columns) {
#pragma GCC unroll 6
            for (int i = 0; i < side; i++) {
                pixels[i] = image + start + i * step;
            }
            continue;
        }
        for (int i = 0; i < side; i++) {
            const bool is_inside = has_row && at.x + i * gap >= 0 && at.x + i * gap < sizes[1];
            pixels[i] = is_inside ? image + (start + i * step) : zeros;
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
        at.y = grid->over.axes[1].input_size; /* All of the patch is padding. */
    }
    list_pixels(grid, input, image, at, PATCH_INPUTS, zeros, pixels);
}

void patch_outputs(const patch_grid *grid, int64_t patch, const view *output, const float *zeros,
                   const float **pixels)
{
    const corner at = patch_corner(grid, patch);
    list_pixels(grid, output, (const float *)output->data + at.image * output->strides[0], at,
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
        const int64_t dilation = over.dilations[own];
        dim side = output->shape.sizes[2 + own];
        suits = over.kernel[own] == 3 && over.strides[own] == 1 &&
                (dilation == 1 || x->is.op != OP_CONVOLUTION_WEIGHT_GRADIENT) &&
                (dilation > LARGEST_USUAL_DILATION ? side->lowest : side->highest) / dilation >=
                    MIN_SIDE &&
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
