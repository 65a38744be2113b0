/* Convolution and its two gradients, through cuDNN. */
#include "cuda/ops/families.h"
#include "graph/ops/window.h"

/* cuDNN asks for no more than this. */
enum {
    ENGINE_ALIGNMENT = 32
};

typedef struct convolution_parameters {
    const gpu_function *plain;
    axis_order order; /* Of all three tensors. */
    bool allows_tf32;
    bool is_padded; /* The input holds its padding. */
} convolution_parameters;

typedef struct convolution_state {
    bool is_zero; /* An operand is empty. */
    size_t workspace_size;
    convolution_problem problem;
    window_arguments plain;
} convolution_state;

/* For each of a step's views, the result first. */
static const tensor_role *roles_of(opcode op)
{
    static const tensor_role forward[] = {ROLE_OUTPUT, ROLE_INPUT, ROLE_FILTER};
    static const tensor_role to_input[] = {ROLE_INPUT, ROLE_OUTPUT, ROLE_FILTER};
    static const tensor_role to_filter[] = {ROLE_FILTER, ROLE_INPUT, ROLE_OUTPUT};
    if (op == OP_CONVOLUTION) {
        return forward;
    }
    return op == OP_CONVOLUTION_INPUT_GRADIENT ? to_input : to_filter;
}

/* cuDNN has no windows of one axis, so those get a leading one of size 1. It reads the layout from
 * the strides, so an axis of size 1 needs its true stride too. */
static void describe_tensor(const view *v, bool is_channels_last, int64_t *sizes, int64_t *strides)
{
    const int added = v->rank == 3;
    const int rank = v->rank + added;
    sizes[2] = 1;
    for (int axis = 0; axis < v->rank; axis++) {
        sizes[axis < 2 ? axis : axis + added] = v->shape[axis];
    }
    const axis_order order = is_channels_last ? order_channels_last(rank) : order_row_major();
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        strides[order.axes[i]] = stride;
        stride *= sizes[order.axes[i]];
    }
}

static void describe_problem(const kernel_call *call, convolution_problem *p)
{
    const convolution_parameters *parameters = call->parameters;
    const tensor_role *roles = roles_of(call->node->is.op);
    const window over = window_of(call->node);
    const int added = over.rank == 1;
    p->computed = roles[0];
    p->type = call->views->type;
    p->allows_tf32 = parameters->allows_tf32;
    p->rank = 2 + added + over.rank;
    for (int i = 0; i < ROLE_COUNT; i++) {
        describe_tensor(&call->views[i], parameters->order.axes[1] != 1, p->sizes[roles[i]],
                        p->strides[roles[i]]);
        p->alignments[roles[i]] = alignment_of(call->offsets[i], ENGINE_ALIGNMENT);
    }
    p->steps[0] = 1;
    p->dilations[0] = 1;
    for (int axis = 0; axis < over.rank; axis++) {
        p->pads_before[added + axis] = parameters->is_padded ? 0 : call->sizes[axis];
        p->pads_after[added + axis] = parameters->is_padded ? 0 : call->sizes[over.rank + axis];
        p->steps[added + axis] = over.strides[axis];
        p->dilations[added + axis] = over.dilations[axis];
    }
}

static onr_status find_engine(const kernel_call *call, const engine **found)
{
    const convolution_state *state = call->state;
    return engine_find(&call->queue->engines, call->queue->stream, &state->problem, found);
}

static onr_status bind_convolution(const kernel_call *call, size_t *scratch_size)
{
    const convolution_parameters *parameters = call->parameters;
    convolution_state *state = call->state;
    state->is_zero = view_count(&call->views[1]) == 0 || view_count(&call->views[2]) == 0;
    if (state->is_zero) {
        return ONR_OK;
    }
    describe_problem(call, &state->problem);
    const engine *found = NULL;
    onr_status status = find_engine(call, &found);
    call->queue->counters.fallbacks += status == ONR_OK && !found;
    state->workspace_size = found ? engine_workspace_size(found) : 0;
    *scratch_size = state->workspace_size;
    cuda_bind_window(call, &state->plain);
    for (int axis = 0; parameters->is_padded && axis < call->views->rank - 2; axis++) {
        state->plain.axes[axis].pad = 0;
    }
    return status;
}

static onr_status run_convolution(const kernel_call *call)
{
    const convolution_parameters *parameters = call->parameters;
    convolution_state *state = call->state;
    if (state->is_zero) {
        return queue_clear(call, call->views);
    }
    /* The cache may have evicted the engine since the step was bound. It is then rebuilt. */
    const engine *found = NULL;
    onr_status status = find_engine(call, &found);
    if (status != ONR_OK) {
        return status;
    }
    if (!found || engine_workspace_size(found) > state->workspace_size) {
        return cuda_launch_window(call, parameters->plain, &state->plain);
    }
    void *tensors[ROLE_COUNT];
    for (int i = 0; i < ROLE_COUNT; i++) {
        tensors[roles_of(call->node->is.op)[i]] = call->views[i].data;
    }
    return engine_run(&call->queue->engines, found, tensors, call->scratch);
}

static const kernel convolution_kernel = {"cudnn", sizeof(convolution_state),
                                          .run = run_convolution, .try_to_bind = bind_convolution};

/* Some of cuDNN's engines for a weight's gradient accept pads that differ at the two ends of an
 * axis, and then give wrong sums. */
static bool needs_explicit_padding(value x)
{
    const window over = window_of(x);
    bool is_uneven = false;
    for (int axis = 0; axis < over.rank; axis++) {
        is_uneven |= over.pads_before[axis] != over.pads_after[axis];
    }
    return is_uneven && x->is.op == OP_CONVOLUTION_WEIGHT_GRADIENT;
}

void cuda_lower_convolution(const precision *chosen, lowering *l, value x)
{
    const int rank = x->shape.rank;
    if (!onr_type_is_floating(x->type) || rank > MAX_ENGINE_RANK) {
        lower_note_fallback(l);
        cuda_lower_window(chosen, l, x);
        return;
    }
    if (!cuda_require(x, LIBRARY_CUDNN)) {
        return;
    }
    /* cuDNN's tensor-core engines work with channels last, and its others with channels first. */
    const bool uses_tensor_cores =
        onr_type_size(x->type) == 2 || (x->type == ONR_TYPE_FLOAT32 && chosen->allows_tf32);
    const convolution_parameters parameters = {cuda_window_function(l, x),
                                               uses_tensor_cores ? order_channels_last(rank)
                                                                 : order_row_major(),
                                               chosen->allows_tf32, needs_explicit_padding(x)};
    placement placements[3];
    placements[1] = parameters.is_padded ? cuda_lower_padded_input(l, x, &parameters.order)
                                         : lower_operand_in(l, operand(x, 0), &parameters.order);
    placements[2] = lower_operand_in(l, operand(x, 1), &parameters.order);
    placements[0] = lower_result(l, x, &parameters.order);
    lower_emit(l, &convolution_kernel, x, &parameters, sizeof parameters, placements, 3);
}
