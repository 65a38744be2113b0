#include "kernels/vision/images.h"

#include "kernels/data/copy.h"
#include "kernels/workspace.h"

placement lower_images(lowering *l, value x)
{
    const placement now = lower_operand(l, x);
    const axis_order order =
        dim_is_always(now.strides[1], 1) ? order_channels_last(x->shape.rank) : order_row_major();
    return lower_operand_in(l, x, &order);
}

images images_bind(const kernel_call *call, double reads, double points)
{
    const view *x = &call->views[1];
    const int64_t channels = x->shape[1];
    const int64_t pixels = view_count(x) / channels;
    const int64_t area = pixels / larger(x->shape[0], 1);
    images how = {.image_stride = area * channels, .channel_stride = 1, .pixel_stride = channels};
    if (x->strides[1] == 1) {
        return how;
    }
    /* Both the images and the result would be transposed. */
    how.are_transposed = channels >= FEW_CHANNELS && reads > (double)pixels + points;
    if (how.are_transposed) {
        workspace_add(&how.bytes, view_count(x), onr_type_size(x->type));
    } else {
        how.channel_stride = area;
        how.pixel_stride = 1;
    }
    return how;
}

const void *images_prepare(const kernel_call *call, const images *how)
{
    const view *x = &call->views[1];
    if (!how->are_transposed) {
        return x->data;
    }
    view transposed = *x;
    transposed.data = call->scratch;
    transposed.strides[1] = 1;
    for (int axis = 2; axis < x->rank; axis++) {
        transposed.strides[axis] *= how->pixel_stride;
    }
    copy_view(&transposed, x, call->workers);
    return transposed.data;
}
