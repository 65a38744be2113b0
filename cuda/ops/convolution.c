/* Convolution and its two gradients, through cuDNN. */
#include "cuda/ops/product.h"
#include "graph/build.h"
#include "graph/ops/window.h"

/* cuDNN asks for no more than this. */
enum {
    ENGINE_ALIGNMENT = 32
};

typedef struct convolution_state {
    bool is_zero; /* An operand is empty. */
    bool has_engine;
    size_t workspace_size;
    convolution_problem problem;
    window_arguments plain;
} convolution_state;

_Static_assert(sizeof(convolution_state) <= LIBRARY_STATE_SIZE, "a product's step must hold it");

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
    const library_parameters *parameters = call->parameters;
    const tensor_role *roles = roles_of(call->node->is.op);
    const window over = window_of(call->node);
    const int added = over.rank == 1;
    p->computed = roles[0];
    p->type = call->views->type;
    p->allows_tf32 = parameters->allows_tf32;
    p->rank = 2 + added + over.rank;
    for (int i = 0; i < ROLE_COUNT; i++) {
        describe_tensor(&call->views[i], parameters->is_channels_last, p->sizes[roles[i]],
                        p->strides[roles[i]]);
        p->alignments[roles[i]] = alignment_of(call->offsets[i], ENGINE_ALIGNMENT);
    }
    if (has_epilogue(call)) {
        const library_epilogue *wanted = &parameters->epilogue;
        p->bias_alignment = alignment_of(call->offsets[LIBRARY_BIAS], ENGINE_ALIGNMENT);
        p->residual_alignment =
            wanted->has_residual ? alignment_of(call->offsets[LIBRARY_RESIDUAL], ENGINE_ALIGNMENT)
                                 : 0;
        p->has_relu = wanted->has_relu;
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
    const library_parameters *parameters = call->parameters;
    convolution_state *state = call->state;
    state->is_zero = view_count(&call->views[1]) == 0 || view_count(&call->views[2]) == 0;
    const engine *found = NULL;
    onr_status status = ONR_OK;
    if (!state->is_zero) {
        describe_problem(call, &state->problem);
        status = find_engine(call, &found);
    }
    state->has_engine = found;
    *scratch_size = found ? engine_workspace_size(found) : 0;
    state->workspace_size = *scratch_size;
    if (found || status != ONR_OK) {
        return status;
    }
    if (has_epilogue(call) || state->is_zero) {
        return has_epilogue(call) ? ONR_ERROR_UNSUPPORTED : ONR_OK;
    }
    call->queue->counters.fallbacks++;
    cuda_bind_window(call, parameters->plain, &state->plain);
    for (int axis = 0; parameters->is_padded && axis < call->views->rank - 2; axis++) {
        state->plain.axes[axis].pad = 0;
    }
    return status;
}

static onr_status run_convolution(const kernel_call *call)
{
    const library_parameters *parameters = call->parameters;
    convolution_state *state = call->state;
    if (state->is_zero) {
        return queue_clear(call, call->views);
    }
    if (!state->has_engine) {
        return cuda_launch_window(call, parameters->plain, &state->plain);
    }
    /* The cache may have evicted the engine since the step was bound. It is then rebuilt. */
    const engine *found = NULL;
    onr_status status = find_engine(call, &found);
    if (status != ONR_OK) {
        return status;
    }
    if (!found || engine_workspace_size(found) > state->workspace_size) {
        return fail(ONR_ERROR_DEVICE, "cuDNN no longer offers the engine that it chose");
    }
    void *tensors[MAX_ENGINE_TENSORS] = {0};
    for (int i = 0; i < call->view_count; i++) {
        tensors[i < ROLE_COUNT ? (int)roles_of(call->node->is.op)[i] : i] = call->views[i].data;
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

/* cuDNN's tensor-core engines work with channels last, and its others with channels first. */
static bool wants_channels_last(const precision *chosen, value x)
{
    return is_half(x->type) || (x->type == ONR_TYPE_FLOAT32 && chosen->allows_tf32);
}

bool cuda_order_for_reader(value reader, value x, axis_order *order)
{
    if (!reader || !is_convolution(reader->is.op)) {
        return false;
    }
    const bool is_filter = cuda_is_depthwise(reader) && x == operand(reader, 1);
    *order = (is_filter ? cuda_depthwise_filter_order : order_channels_last)(x->shape.rank);
    return true;
}

bool cuda_convolution_takes_epilogue(const precision *chosen, value x)
{
    if (x->is.op == OP_CONVOLUTION) {
        return x->shape.rank <= MAX_ENGINE_RANK;
    }
    return x->is.op == OP_CONVOLUTION_INPUT_GRADIENT &&
           (cuda_is_depthwise(x) || own_product_suits(chosen, x));
}

void cuda_lower_convolution(const precision *chosen, lowering *l, const group *fused)
{
    value x = fused->anchor;
    const int rank = x->shape.rank;
    const bool is_channels_last = wants_channels_last(chosen, x);
    if (cuda_is_depthwise(x)) {
        cuda_lower_depthwise(l, fused, is_channels_last);
        return;
    }
    if (!onr_type_is_floating(x->type) || rank > MAX_ENGINE_RANK) {
        lower_note_fallback(l);
        cuda_lower_window(chosen, l, x);
        return;
    }
    if (!cuda_require(x, LIBRARY_CUDNN)) {
        return;
    }
    product_form form = {&convolution_kernel,
                         {cuda_window_function(l, x), chosen->allows_tf32, is_channels_last,
                          .is_padded = needs_explicit_padding(x)},
                         .order = is_channels_last ? order_channels_last(rank) : order_row_major(),
                         .feature_axis = 1};
    form.operands[0] = form.parameters.is_padded ? cuda_lower_padded_input(l, x, &form.order)
                                                 : lower_operand_in(l, operand(x, 0), &form.order);
    form.operands[1] = lower_operand_in(l, operand(x, 1), &form.order);
    cuda_lower_product(chosen, l, fused, &form);
}
