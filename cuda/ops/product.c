/* The step of a matrix product with an epilogue. For each set of sizes it takes the first of these
 * that will do: the library with the epilogue fused, the project's own kernels, or the library and
 * then a pointwise pass. */
#include "cuda/ops/product.h"

#include <string.h>

#include "base/arithmetic.h"
#include "graph/build.h"

typedef struct product_parameters {
    const kernel *library;
    library_parameters bare;
    library_parameters fused;
    bool can_fuse;
    int bias; /* These three are views. */
    int residual;
    int first_operand;
    own_product own;
    program pass; /* It reads the library's result in place of the first operand. */
} product_parameters;

typedef enum product_method {
    METHOD_FUSED,
    METHOD_OWN,
    METHOD_TWO_PASSES
} product_method;

typedef struct product_state {
    product_method method;
    union {
        own_launch own;
        program_arguments pass;
    };
    size_t sums_offset; /* In the scratch memory, after the library's. */
    max_align_t library[LIBRARY_STATE_SIZE / sizeof(max_align_t)];
} product_state;

/* The library's part of the step. */
typedef struct library_call {
    kernel_call call;
    view views[LIBRARY_VIEWS];
    int64_t offsets[LIBRARY_VIEWS];
} library_call;

static view sums_of(const kernel_call *call)
{
    const product_state *state = call->state;
    view sums = call->views[0];
    sums.type = call->node->type;
    sums.data = call->scratch ? (char *)call->scratch + state->sums_offset : NULL;
    return sums;
}

static const kernel_call *call_library(const kernel_call *call, library_call *inner)
{
    const product_parameters *parameters = call->parameters;
    product_state *state = call->state;
    const bool is_fused = state->method == METHOD_FUSED;
    const int sources[LIBRARY_VIEWS] = {0, parameters->first_operand, parameters->first_operand + 1,
                                        parameters->bias, parameters->residual};
    for (int i = 0; i < LIBRARY_VIEWS; i++) {
        inner->views[i] = call->views[sources[i]];
        inner->offsets[i] = call->offsets[sources[i]];
    }
    inner->views[0] = is_fused ? inner->views[0] : sums_of(call);
    inner->call = *call;
    inner->call.parameters = is_fused ? &parameters->fused : &parameters->bare;
    inner->call.views = inner->views;
    inner->call.offsets = inner->offsets;
    inner->call.view_count = is_fused ? LIBRARY_VIEWS : LIBRARY_BIAS;
    inner->call.state = state->library;
    return &inner->call;
}

static void list_pass_views(const kernel_call *call, view *views)
{
    const int sums = ((const product_parameters *)call->parameters)->first_operand;
    memcpy(views, call->views, (size_t)sums * sizeof(view));
    views[sums] = sums_of(call);
}

static onr_status bind_library(const kernel_call *call, product_method method, size_t *scratch_size)
{
    const product_parameters *parameters = call->parameters;
    product_state *state = call->state;
    library_call inner;
    state->method = method;
    memset(state->library, 0, sizeof state->library);
    call->cost->method = parameters->library->name;
    return parameters->library->try_to_bind(call_library(call, &inner), scratch_size);
}

/* The library's workspace is free again when the pass needs its own. */
static onr_status bind_two_passes(const kernel_call *call, size_t *scratch_size)
{
    const product_parameters *parameters = call->parameters;
    product_state *state = call->state;
    view views[MAX_PROGRAM_VIEWS];
    int64_t offsets[MAX_PROGRAM_VIEWS] = {0};
    list_pass_views(call, views);
    memcpy(offsets, call->offsets, (size_t)parameters->first_operand * sizeof(int64_t));
    size_t pass_size = 0;
    state->pass = (program_arguments){0};
    onr_status status =
        program_bind_views(call, &parameters->pass, views, offsets, -1, &state->pass, &pass_size);
    if (status == ONR_OK && view_count(views) > 0) {
        status = bind_library(call, METHOD_TWO_PASSES, scratch_size);
    }
    const size_t sums_size = (size_t)view_count(views) * onr_type_size(call->node->type);
    state->method = METHOD_TWO_PASSES;
    state->sums_offset =
        (size_t)round_up(larger((int64_t)*scratch_size, (int64_t)pass_size), DEVICE_ALIGNMENT);
    *scratch_size = state->sums_offset + sums_size;
    call->cost->method = call->node->is.op == OP_MATMUL ? "cublaslt+pointwise" : "cudnn+pointwise";
    call->cost->launches++;
    call->cost->further_bytes = 2 * (double)sums_size;
    code_want(parameters->pass.function);
    return status;
}

static void want_alternatives(value x, const product_parameters *parameters)
{
    const own_product *own = &parameters->own;
    code_want_if_sizes_vary(x, own->thin);
    code_want_if_sizes_vary(x, own->tiled);
    code_want_if_sizes_vary(x, own->merge.function);
    code_want_if_sizes_vary(x, own->is_required ? NULL : parameters->pass.function);
}

static onr_status bind_product(const kernel_call *call, size_t *scratch_size)
{
    const product_parameters *parameters = call->parameters;
    product_state *state = call->state;
    onr_status status = parameters->can_fuse ? bind_library(call, METHOD_FUSED, scratch_size)
                                             : ONR_ERROR_UNSUPPORTED;
    if (status == ONR_ERROR_UNSUPPORTED) {
        want_alternatives(call->node, parameters);
        state->method = METHOD_OWN;
        status = own_product_bind(call, &parameters->own, &state->own, scratch_size);
    }
    return status == ONR_ERROR_UNSUPPORTED ? bind_two_passes(call, scratch_size) : status;
}

static onr_status run_product(const kernel_call *call)
{
    const product_parameters *parameters = call->parameters;
    product_state *state = call->state;
    if (state->method == METHOD_OWN) {
        return own_product_run(call, &parameters->own, &state->own);
    }
    /* An empty result still has a reduction. */
    library_call inner;
    const onr_status status =
        view_count(call->views) > 0 ? parameters->library->run(call_library(call, &inner)) : ONR_OK;
    if (status != ONR_OK || state->method == METHOD_FUSED) {
        return status;
    }
    view views[MAX_PROGRAM_VIEWS];
    list_pass_views(call, views);
    return program_launch(call, &parameters->pass, views, parameters->pass.view_count,
                          &state->pass);
}

/* ---- Lowering ---- */

static program write_pass(program_builder b)
{
    placement sums = b.placements[0];
    sums.type = b.fused->anchor->type;
    program_add_view(&b, b.fused->anchor, sums);
    text source = {0};
    program_write(&source, &b, 0);
    program_write_evaluate(&source);
    program_close(&b, "pointwise", &source);
    return b.made;
}

/* cuDNN's compiled engines fuse nothing without a bias, and no GELU. cuBLASLt does not say how
 * exact its GELU's tanh is, and the hardware's has only 11 bits. */
static bool library_takes(value x, bool allows_tf32, const library_epilogue *wanted)
{
    if (x->is.op == OP_MATMUL) {
        return !wanted->has_gelu || is_half(x->type) ||
               (x->type == ONR_TYPE_FLOAT32 && allows_tf32);
    }
    return x->is.op == OP_CONVOLUTION && wanted->has_bias && !wanted->has_gelu;
}

static void offer_to_library(program_builder *b, int feature_axis, product_parameters *parameters)
{
    value x = b->fused->anchor;
    epilogue_match found;
    if (!match_library_epilogue(b, feature_axis, &found) ||
        !library_takes(x, parameters->bare.allows_tf32, &found.epilogue)) {
        return;
    }
    parameters->can_fuse = true;
    parameters->fused = parameters->bare;
    parameters->fused.epilogue = found.epilogue;
    parameters->residual = found.residual;
    parameters->bias = found.bias;
    placement bias = b->placements[found.bias];
    if (bias.type != x->type) {
        for (int axis = 0; axis < bias.shape.rank; axis++) {
            const bool is_repeated = dim_is_always(bias.strides[axis], 0);
            bias.shape.sizes[axis] = is_repeated ? x->graph->dims->one : bias.shape.sizes[axis];
        }
        parameters->bias = program_add_view(b, NULL, cuda_convert(b->lowering, x, &bias, x->type));
    }
}

void cuda_lower_product(const precision *chosen, lowering *l, const group *fused,
                        const product_form *form)
{
    static const kernel product_kernel = {"product", sizeof(product_state), .run = run_product,
                                          .try_to_bind = bind_product};
    value x = fused->anchor;
    if (form->library && fused->member_count == 0) {
        const placement placements[] = {lower_result(l, x, &form->order), form->operands[0],
                                        form->operands[1]};
        lower_emit(l, form->library, x, &form->parameters, sizeof form->parameters, placements, 3);
        return;
    }
    program_builder b;
    program_open(&b, l, fused);
    program_place_results(&b, &form->order);
    product_parameters parameters = {form->library, form->parameters, .first_operand = b.count};
    if (form->library) {
        parameters.pass = write_pass(b);
    }
    for (int i = 0; i < x->is.operand_count; i++) {
        program_add_view(&b, NULL, form->operands[i]);
    }
    if (own_product_suits(chosen, x)) {
        parameters.own = own_product_write(chosen, &b, form);
    }
    offer_to_library(&b, form->feature_axis, &parameters);
    lower_emit(l, &product_kernel, x, &parameters, sizeof parameters, b.placements, b.count);
    lower_set_result_count(l, b.made.result_count);
}
