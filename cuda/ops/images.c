/* The windows of the project's own convolutions. One of a single axis has a height of 1. */
#include "cuda/ops/product.h"
#include "graph/ops/window.h"

enum {
    LARGEST_COORDINATE = 1 << 29,
    LARGEST_STEP = 64
};

bool has_planar_window(value x)
{
    const window over = window_of(x);
    bool fits = over.rank <= 2;
    for (int axis = 0; fits && axis < over.rank; axis++) {
        fits = over.strides[axis] <= LARGEST_STEP && over.dilations[axis] <= LARGEST_STEP;
    }
    return fits;
}

bool has_pixel_window(value x)
{
    const window over = window_of(x);
    bool is_pixel = has_planar_window(x);
    for (int axis = 0; is_pixel && axis < over.rank; axis++) {
        is_pixel = over.kernel[axis] == 1 && over.strides[axis] == 1 &&
                   dim_is_always(over.pads_before[axis], 0) &&
                   dim_is_always(over.pads_after[axis], 0);
    }
    return is_pixel;
}

void declare_window(text *out, value x)
{
    static const char *const names[][3] = {{"TAPS_Y", "STRIDE_Y", "DILATION_Y"},
                                           {"TAPS_X", "STRIDE_X", "DILATION_X"}};
    const window over = x ? window_of(x) : (window){0};
    for (int i = 0; i < 2; i++) {
        const int axis = i - 2 + over.rank;
        declare_number(out, names[i][0], axis < 0 ? x != NULL : (int)over.kernel[axis]);
        declare_number(out, names[i][1], axis < 0 ? 1 : (int)over.strides[axis]);
        declare_number(out, names[i][2], axis < 0 ? 1 : (int)over.dilations[axis]);
    }
}

bool describe_image(const kernel_call *call, const view *image, view coordinates[2],
                    summed_axes *sum)
{
    const int rank = image->rank;
    const window over = window_of(call->node);
    bool fits = true;
    for (int i = 0; i < 2; i++) {
        const int axis = rank - 2 + i;
        coordinates[i] = (view){.type = ONR_TYPE_INT64, .rank = rank};
        sum->sizes[i] = 1;
        if (axis >= 2) {
            const int64_t pad = call->sizes[axis - 2];
            fits &= image->shape[axis] < LARGEST_COORDINATE && pad < LARGEST_COORDINATE &&
                    call->views->shape[axis] < LARGEST_COORDINATE / over.strides[axis - 2];
            coordinates[i].strides[axis] = 1;
            sum->sizes[i] = (int)image->shape[axis];
            sum->pads[i] = (int)pad;
            sum->image_steps[i] = image->strides[axis];
        }
    }
    return fits;
}
