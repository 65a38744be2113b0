/* Sizes, iota and random numbers, which read no data, and Pad and Concat, which are copies. */
#include <string.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "cuda/ops/families.h"
#include "graph/ops/window.h"
#include "runtime/compile/cache_update.h"

/* ---- Sizes ---- */

static onr_status run_sizes(const kernel_call *call)
{
    const view *result = &call->views[0];
    const int64_t count = view_count(result);
    onr_status status = ONR_OK;
    for (int64_t done = 0; status == ONR_OK && done < count; done += LITERAL_COUNT) {
        literal_arguments arguments = {
            .result = (char *)result->data + done * (int64_t)onr_type_size(result->type),
            .count = smaller(LITERAL_COUNT, count - done),
        };
        memcpy(arguments.numbers, call->sizes + result->rank + done,
               (size_t)arguments.count * sizeof(int64_t));
        status = queue_launch(call, function_of(call), 1, &arguments);
    }
    return status;
}

static const kernel sizes_kernel = {"sizes", .run = run_sizes};

void cuda_lower_sizes(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    const axis_order order = order_row_major();
    const placement result = lower_result(l, x, &order);
    text declarations = {0};
    declare_type(&declarations, "element", x->type);
    cuda_emit(l, &sizes_kernel, x, code_add(l, x, "sizes", &declarations, source_of_sizes), &result,
              1);
}

/* ---- Iota and random ---- */

static onr_status run_sequence(const kernel_call *call)
{
    sequence_arguments arguments = {.result = call->views->data, .count = view_count(call->views)};
    if (call->node->is.op == OP_RANDOM) {
        arguments.seed = call->views[1].data;
        arguments.stream = call->node->is.integers[1];
    }
    return queue_launch_elements(call, function_of(call), arguments.count, &arguments);
}

static const kernel iota_kernel = {"iota", .run = run_sequence};
static const kernel random_kernel = {"random", .run = run_sequence};

void cuda_lower_sequence(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    const kernel *k = x->is.op == OP_RANDOM ? &random_kernel : &iota_kernel;
    placement placements[2];
    const int count = cuda_place_row_major(l, x, placements);
    text declarations = {0};
    declare_type(&declarations, "element", x->type);
    declare_number(&declarations, "RANDOM_BITS", count > 1 ? type_random_bits(x->type) : 0);
    cuda_emit(l, k, x, code_add(l, x, k->name, &declarations, source_of_iota_random), placements,
              count);
}

/* ---- Pad and concat ---- */

static void move_along(placement *p, int axis, dim distance)
{
    p->offset = dim_add(p->offset, dim_multiply(distance, p->strides[axis]));
}

void cuda_lower_pad(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    const placement source = lower_operand(l, operand(x, 0));
    const placement filler = lower_operand(l, operand(x, 1));
    const axis_order order = order_like_operands(&source.shape, &source, 1);
    placement target = lower_result(l, x, &order);
    cuda_emit_copy(l, x, &target, &filler);
    target.shape = source.shape;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        move_along(&target, axis, x->is.sizes[axis]);
    }
    cuda_emit_copy(l, x, &target, &source);
}

static onr_status run_clear(const kernel_call *call)
{
    return queue_clear(call, call->views);
}

static const kernel clear_kernel = {"clear", .run = run_clear};

placement cuda_lower_padded_input(lowering *l, value x, const axis_order *order)
{
    const window over = window_of(x);
    const placement source = lower_operand(l, operand(x, 0));
    shape padded = source.shape;
    for (int axis = 0; axis < over.rank; axis++) {
        dim pads = dim_add(over.pads_before[axis], over.pads_after[axis]);
        padded.sizes[2 + axis] = dim_add(padded.sizes[2 + axis], pads);
    }
    const placement whole = lower_temporary(l, source.type, &padded, order);
    lower_emit(l, &clear_kernel, x, NULL, 0, &whole, 1);
    placement inside = whole;
    inside.shape = source.shape;
    for (int axis = 0; axis < over.rank; axis++) {
        move_along(&inside, 2 + axis, over.pads_before[axis]);
    }
    cuda_emit_copy(l, x, &inside, &source);
    return whole;
}

void cuda_lower_concat(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    if (lower_append(l, x)) {
        return;
    }
    const int axis = (int)x->is.integers[0];
    const placement first = lower_operand(l, operand(x, 0));
    /* A part of size 1 along the axis says little about the layout. */
    const axis_order order = dim_is_always(first.shape.sizes[axis], 1)
                                 ? order_row_major()
                                 : order_like_operands(&first.shape, &first, 1);
    placement target = lower_result(l, x, &order);
    for (int i = 0; i < x->is.operand_count; i++) {
        const placement part = lower_operand(l, operand(x, i));
        target.shape.sizes[axis] = part.shape.sizes[axis];
        cuda_emit_copy(l, x, &target, &part);
        move_along(&target, axis, part.shape.sizes[axis]);
    }
}
