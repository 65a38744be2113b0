/* The step that calls a host function, on every back end. On a device, the operands are copied to
 * the host and the results are copied back.
 *
 * Its placements are the results and then the operands. Several results come after a scalar that
 * nothing uses, since a step whose first placement is empty is skipped. */
#include <string.h>

#include "graph/ops/host/call.h"
#include "runtime/compile/lowering.h"

typedef struct host_parameters {
    const accelerator *accelerator;
    const host_loops *loops;
    int first_result;
    int first_operand;
    bool is_on_device[]; /* For each placement. */
} host_parameters;

/* The tensors are described once for each binding, at the start of the arena. */
typedef struct host_state {
    onr_tensor *tensors;
    arena_mark after_tensors;
} host_state;

typedef struct host_persistent_state {
    arena memory;
    void *prepared;
    bool is_prepared;
} host_persistent_state;

static onr_tensor tensor_over(const view *dense)
{
    onr_tensor lent = {.references = 1,
                       .type = dense->type,
                       .rank = dense->rank,
                       .count = view_count(dense),
                       .data = dense->data};
    memcpy(lent.shape, dense->shape, sizeof lent.shape);
    return lent;
}

/* Copies between a view on the device and its host copy: a result to the device, or an operand from
 * it. */
static onr_status transfer(const kernel_call *call, int index, const onr_tensor *on_host)
{
    const host_parameters *parameters = call->parameters;
    const accelerator *target = parameters->accelerator;
    if (on_host->count == 0) {
        return ONR_OK;
    }
    onr_tensor on_device = tensor_over(&call->views[index]);
    on_device.device = target->device;
    return index < parameters->first_operand ? target->copy(call->queue, &on_device, on_host)
                                             : target->copy(call->queue, on_host, &on_device);
}

static onr_status gather_tensors(const kernel_call *call, arena *memory, onr_tensor *tensors)
{
    const host_parameters *parameters = call->parameters;
    onr_status status = ONR_OK;
    for (int i = 0; status == ONR_OK && i < call->view_count; i++) {
        tensors[i].data = call->views[i].data;
        if (!parameters->is_on_device[i]) {
            continue;
        }
        tensors[i].data = arena_allocate_uninitialized(memory, 1, tensor_bytes(&tensors[i]));
        if (!tensors[i].data) {
            return fail_memory();
        }
        status = i >= parameters->first_operand ? transfer(call, i, &tensors[i]) : ONR_OK;
    }
    return status == ONR_OK && call->queue ? parameters->accelerator->wait(call->queue) : status;
}

static void forget_prepared(const kernel_call *call)
{
    host_persistent_state *kept = call->persistent_state;
    const host_function *function = host_request_of(call->node).function;
    if (kept->prepared && function->release) {
        function->release(kept->prepared);
    }
    kept->prepared = NULL;
}

static onr_status call_function(const kernel_call *call, const onr_tensor *tensors)
{
    host_persistent_state *kept = call->persistent_state;
    const host_parameters *parameters = call->parameters;
    const host_request wanted = host_request_of(call->node);
    host_call given = {
        .result = &tensors[parameters->first_result],
        .operands = &tensors[parameters->first_operand],
        .integers = wanted.integers,
        .doubles = wanted.doubles,
        .sizes = call->sizes + (wanted.sizes - call->node->is.sizes),
        .result_count = parameters->first_operand - parameters->first_result,
        .operand_count = wanted.operand_count,
        .integer_count = wanted.integer_count,
        .double_count = wanted.double_count,
        .size_count = wanted.size_count,
        .origin = call->node->origin,
        .loops = parameters->loops,
        .workers = call->workers,
        .memory = &kept->memory,
    };
    if (wanted.function->prepare && !kept->is_prepared) {
        onr_status status = wanted.function->prepare(&given, &kept->prepared);
        if (status != ONR_OK) {
            forget_prepared(call);
            return status;
        }
        kept->is_prepared = true;
    }
    given.prepared = kept->prepared;
    return wanted.function->run(&given);
}

static onr_tensor *describe_tensors(const kernel_call *call, arena *memory)
{
    const host_parameters *parameters = call->parameters;
    host_state *state = call->state;
    arena_rewind(memory, (arena_mark){0});
    state->tensors =
        arena_allocate_uninitialized(memory, (size_t)call->view_count, sizeof(onr_tensor));
    state->after_tensors = memory->next;
    for (int i = 0; state->tensors && i < call->view_count; i++) {
        state->tensors[i] = tensor_over(&call->views[i]);
        state->tensors[i].is_writable = i < parameters->first_operand;
    }
    return state->tensors;
}

static onr_status run(const kernel_call *call)
{
    host_persistent_state *kept = call->persistent_state;
    const host_state *state = call->state;
    onr_tensor *tensors = state->tensors ? state->tensors : describe_tensors(call, &kept->memory);
    if (!tensors) {
        return fail_memory();
    }
    arena_rewind(&kept->memory, state->after_tensors);
    onr_status status = gather_tensors(call, &kept->memory, tensors);
    if (status == ONR_OK) {
        status = call_function(call, tensors);
    }
    const host_parameters *parameters = call->parameters;
    for (int i = parameters->first_result; call->queue && i < parameters->first_operand; i++) {
        status = status == ONR_OK ? transfer(call, i, &tensors[i]) : status;
    }
    return status;
}

static void release(const kernel_call *call)
{
    forget_prepared(call);
    arena_free(&((host_persistent_state *)call->persistent_state)->memory);
}

static const kernel host_kernel = {"host", sizeof(host_state), .run = run,
                                   .persistent_state_size = sizeof(host_persistent_state),
                                   .release = release};

/* One that the plan does not use still needs somewhere to go. */
static placement place_result(lowering *l, value result)
{
    const axis_order order = order_row_major();
    if (graph_has_failed(l->graph) || walk_position(&l->order, result) == l->order.count) {
        return lower_temporary(l, result->type, &result->shape, &order);
    }
    l->locations[result->id].is_lowered = true;
    return lower_result(l, result, &order);
}

static void place_all(lowering *l, value x, const host_parameters *form, placement *placements)
{
    for (int i = x->is.operand_count - 1; i >= 0; i--) {
        placements[form->first_operand + i] = lower_operand_for_host(l, operand(x, i));
    }
    for (int i = form->first_result; i < form->first_operand; i++) {
        placements[i] = place_result(l, host_sibling(x, i - form->first_result));
    }
    if (form->first_result > 0) {
        const axis_order order = order_row_major();
        const shape scalar = shape_from_sizes(l->graph, 0, NULL);
        placements[0] = lower_temporary(l, ONR_TYPE_BOOL, &scalar, &order);
    }
}

void lower_host_call(lowering *l, value x)
{
    const int first_result = host_result_count(x) > 1;
    const int first_operand = first_result + host_result_count(x);
    const int count = first_operand + x->is.operand_count;
    const size_t parameter_size = sizeof(host_parameters) + (size_t)count * sizeof(bool);
    host_parameters *parameters = memory_allocate(1, parameter_size);
    placement *placements = memory_allocate((size_t)count, sizeof(placement));
    if (parameters && placements) {
        *parameters = (host_parameters){l->backend->accelerator, l->backend->host_loops,
                                        first_result, first_operand};
        place_all(l, x, parameters, placements);
        for (int i = first_result; parameters->accelerator && i < count; i++) {
            parameters->is_on_device[i] = !buffer_of(l, &placements[i])->stays_on_host;
        }
        lower_emit(l, &host_kernel, x, parameters, parameter_size, placements, count);
    } else {
        graph_fail_memory(l->graph);
    }
    if (l->backend->accelerator) {
        lower_note_fallback(l);
    }
    memory_free(placements);
    memory_free(parameters);
}
