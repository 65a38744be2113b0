/* Pooling, its derivatives, and the fallback for convolutions that cuDNN does not take. */
#include "graph/ops/window.h"
#include "base/arithmetic.h"
#include "cuda/ops/families.h"

const gpu_function *cuda_window_function(lowering *l, value x)
{
    text declarations = {0};
    declare_type(&declarations, "element", x->type);
    declare_number(&declarations, "RANK", x->shape.rank - 2);
    declare_bool(&declarations, "HAS_WINNERS", x->is.op == OP_MAX_POOL_GRADIENT);
    text_print(&declarations, "#define ELEMENT_FUNCTION %s\n", opcode_name(x->is.op));
    return code_offer(l, x, opcode_name(x->is.op), &declarations, source_of_window);
}

/* Gives a thread to each element of this dense view. */
static void cover(window_arguments *arguments, const view *dense)
{
    arguments->count = view_count(dense);
    for (int axis = 0; axis < dense->rank; axis++) {
        arguments->result_strides[axis] = loops_divisor(larger(dense->strides[axis], 1));
        arguments->result_sizes[axis] = loops_divisor(larger(dense->shape[axis], 1));
    }
}

void cuda_bind_window(const kernel_call *call, const gpu_function *function,
                      window_arguments *arguments)
{
    const window over = window_of(call->node);
    code_want(function);
    cover(arguments, call->views);
    arguments->groups = over.groups;
    for (int axis = 0; axis < call->views->rank; axis++) {
        for (int i = 0; i < call->view_count; i++) {
            arguments->views[i].strides[axis] = call->views[i].strides[axis];
            arguments->sizes[i][axis] = call->views[i].shape[axis];
        }
    }
    for (int axis = 0; axis < over.rank; axis++) {
        arguments->axes[axis] = (window_axis){over.kernel[axis], loops_divisor(over.strides[axis]),
                                              over.dilations[axis], call->sizes[axis]};
    }
}

onr_status cuda_launch_window(const kernel_call *call, const gpu_function *function,
                              window_arguments *arguments)
{
    loops_set_pointers(call->views, call->view_count, arguments->views);
    return queue_launch_elements(call, function, arguments->count, arguments);
}

static size_t bind_window(const kernel_call *call)
{
    cuda_bind_window(call, function_of(call), call->state);
    if (call->node->is.op != OP_MAX_POOL_GRADIENT) {
        return 0;
    }
    const size_t winners_size = (size_t)view_count(&call->views[2]) * sizeof(int);
    call->cost->launches = 2;
    call->cost->further_bytes = 2 * (double)winners_size;
    return winners_size;
}

static onr_status find_winners(const kernel_call *call, window_arguments *arguments)
{
    arguments->winners = call->scratch;
    window_arguments search = *arguments;
    search.finds_winners = true;
    cover(&search, &call->views[2]);
    return cuda_launch_window(call, function_of(call), &search);
}

static onr_status run_window(const kernel_call *call)
{
    const onr_status status =
        call->node->is.op == OP_MAX_POOL_GRADIENT ? find_winners(call, call->state) : ONR_OK;
    return status == ONR_OK ? cuda_launch_window(call, function_of(call), call->state) : status;
}

static const kernel window_kernel = {"window", sizeof(window_arguments), bind_window,
                                     .run = run_window};

void cuda_lower_window(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    placement placements[3];
    const int count = cuda_place_operands(l, x, placements);
    const axis_order order = order_like_operands(&placements[1].shape, placements + 1, 1);
    if (x->is.op == OP_MAX_POOL_GRADIENT) {
        placements[2] = lower_operand_in(l, operand(x, 1), &order);
    }
    placements[0] = lower_result(l, x, &order);
    cuda_emit(l, &window_kernel, x, cuda_window_function(l, x), placements, count);
}
