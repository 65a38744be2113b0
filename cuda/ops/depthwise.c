/* Depthwise convolutions and their inputs' gradients, with any epilogue and any reduction. They are
 * bound by memory, so there is nothing for a library to gain. */
#include <string.h>

#include "cuda/ops/product.h"
#include "graph/build.h"
#include "graph/ops/window.h"

enum {
    WIDEST_SPAN = 64 /* Of a pack's windows, which a thread holds in registers. */
};

typedef struct depthwise_parameters {
    program views;
    int packed_axis;
} depthwise_parameters;

bool cuda_is_depthwise(value x)
{
    if ((x->is.op != OP_CONVOLUTION && x->is.op != OP_CONVOLUTION_INPUT_GRADIENT) ||
        (x->type != ONR_TYPE_FLOAT32 && !is_half(x->type)) || !has_planar_window(x)) {
        return false;
    }
    const window over = window_of(x);
    const int last = over.rank - 1;
    const shape *filter = &operand(x, 1)->shape;
    return over.groups > 1 && dim_is_always(filter->sizes[0], over.groups) &&
           dim_is_always(filter->sizes[1], 1) && over.kernel[0] <= WIDEST_SPAN &&
           over.kernel[last] <= WIDEST_SPAN &&
           3 * over.strides[last] + (over.kernel[last] - 1) * over.dilations[last] < WIDEST_SPAN;
}

static void describe_filter(const kernel_call *call, const view *filter, summed_axes *sum)
{
    const window over = window_of(call->node);
    for (int axis = 0; axis < over.rank; axis++) {
        const int i = axis + 2 - over.rank;
        sum->filter_steps[i] = filter->strides[2 + axis];
        if (call->node->is.op == OP_CONVOLUTION_INPUT_GRADIENT) {
            sum->pads[i] = (int)((over.kernel[axis] - 1) * over.dilations[axis]) - sum->pads[i];
        }
    }
}

static onr_status bind_depthwise(const kernel_call *call, size_t *scratch_size)
{
    const depthwise_parameters *parameters = call->parameters;
    program_arguments *bound = call->state;
    const int count = call->view_count;
    view views[MAX_PROGRAM_VIEWS];
    int64_t offsets[MAX_PROGRAM_VIEWS] = {0};
    memcpy(views, call->views, (size_t)count * sizeof(view));
    memcpy(offsets, call->offsets, (size_t)count * sizeof(int64_t));
    view *image = &views[count - 2];
    view *filter = &views[count - 1];
    if (!describe_image(call, image, views + count, &bound->header.sum)) {
        return fail(ONR_ERROR_UNSUPPORTED, "the image is too wide or too tall for a GPU");
    }
    describe_filter(call, filter, &bound->header.sum);

    /* A window's taps move the packs, so they too must keep them aligned. */
    for (int axis = 2; axis < image->rank; axis++) {
        offsets[count - 2] |= image->strides[axis] * (int64_t)onr_type_size(image->type);
        offsets[count - 1] |= filter->strides[axis] * (int64_t)onr_type_size(filter->type);
        image->strides[axis] = filter->strides[axis] = 0;
    }
    filter->strides[1] = filter->strides[0];
    filter->strides[0] = 0;
    code_want(parameters->views.function);
    return program_bind_views(call, &parameters->views, views, offsets, parameters->packed_axis,
                              bound, scratch_size);
}

static onr_status run_depthwise(const kernel_call *call)
{
    return program_launch(call, call->parameters, call->views, call->view_count, call->state);
}

axis_order cuda_depthwise_filter_order(int rank)
{
    return order_with_innermost(rank, 0);
}

void cuda_lower_depthwise(lowering *l, const group *fused, bool is_channels_last)
{
    static const kernel depthwise_kernel = {"depthwise", sizeof(program_arguments),
                                            .run = run_depthwise, .try_to_bind = bind_depthwise};
    value x = fused->anchor;
    const int rank = x->shape.rank;
    const axis_order order = is_channels_last ? order_channels_last(rank) : order_row_major();
    const axis_order filter_order = is_channels_last ? cuda_depthwise_filter_order(rank) : order;
    program_builder b;
    program_open(&b, l, fused);
    const int image = program_add_view(&b, NULL, lower_operand(l, operand(x, 0)));
    program_add_view(&b, NULL, lower_operand_in(l, operand(x, 1), &filter_order));
    program_place_results(&b, &order);
    b.made.pack = is_channels_last ? 0 : 4;

    text source = {0};
    program_write(&source, &b, 2);
    static const char *const names[] = {"IMAGE", "FILTER", "Y", "X"};
    for (int i = 0; i < (int)COUNT_OF(names); i++) {
        declare_number(&source, names[i], image + i);
    }
    declare_bool(&source, "CHANNELS_LAST", is_channels_last);
    declare_bool(&source, "IS_GRADIENT", x->is.op == OP_CONVOLUTION_INPUT_GRADIENT);
    declare_window(&source, x);
    text_print(&source, "%s", source_of_depthwise);
    program_close(&b, "depthwise", &source);
    const depthwise_parameters parameters = {b.made, is_channels_last ? 1 : rank - 1};
    lower_emit(l, &depthwise_kernel, x, &parameters, sizeof parameters, b.placements, b.count);
    lower_set_result_count(l, b.made.result_count);
}
