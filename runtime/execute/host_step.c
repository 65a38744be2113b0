/* The step that calls a host function, on every back end. On a device, the operands are copied to
 * the host and the result is copied back. */
#include <string.h>

#include "graph/ops/host/call.h"
#include "runtime/compile/lowering.h"

typedef struct host_parameters {
    const accelerator *accelerator;
    const host_loops *loops;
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
    onr_tensor lent = {
        .type = dense->type, .rank = dense->rank, .count = view_count(dense), .data = dense->data};
    memcpy(lent.shape, dense->shape, sizeof lent.shape);
    return lent;
}

/* Copies between a view on the device and its host copy: the result to the device, or an operand
 * from it. */
static onr_status transfer(const kernel_call *call, int index, const onr_tensor *on_host)
{
    const accelerator *target = ((const host_parameters *)call->parameters)->accelerator;
    onr_tensor on_device = tensor_over(&call->views[index]);
    on_device.device = target->device;
    return index == 0 ? target->copy(call->queue, &on_device, on_host)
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
        status = i > 0 && tensors[i].count > 0 ? transfer(call, i, &tensors[i]) : ONR_OK;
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
    const host_request wanted = host_request_of(call->node);
    host_call given = {
        .result = &tensors[0],
        .operands = &tensors[1],
        .integers = wanted.integers,
        .doubles = wanted.doubles,
        .sizes = call->sizes + wanted.shape->rank,
        .operand_count = wanted.operand_count,
        .integer_count = wanted.integer_count,
        .double_count = wanted.double_count,
        .size_count = wanted.size_count,
        .loops = ((const host_parameters *)call->parameters)->loops,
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
    host_state *state = call->state;
    arena_rewind(memory, (arena_mark){0});
    state->tensors =
        arena_allocate_uninitialized(memory, (size_t)call->view_count, sizeof(onr_tensor));
    state->after_tensors = memory->next;
    for (int i = 0; state->tensors && i < call->view_count; i++) {
        state->tensors[i] = tensor_over(&call->views[i]);
        state->tensors[i].is_writable = i == 0;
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
    return status == ONR_OK && call->queue ? transfer(call, 0, &tensors[0]) : status;
}

static void release(const kernel_call *call)
{
    forget_prepared(call);
    arena_free(&((host_persistent_state *)call->persistent_state)->memory);
}

static const kernel host_kernel = {"host", sizeof(host_state), .run = run,
                                   .persistent_state_size = sizeof(host_persistent_state),
                                   .release = release};

void lower_host_call(lowering *l, value x)
{
    const int count = 1 + x->is.operand_count;
    const size_t parameter_size = sizeof(host_parameters) + (size_t)count * sizeof(bool);
    host_parameters *parameters = memory_allocate(1, parameter_size);
    placement *placements = memory_allocate((size_t)count, sizeof(placement));
    if (parameters && placements) {
        const axis_order order = order_row_major();
        parameters->accelerator = l->backend->accelerator;
        parameters->loops = l->backend->host_loops;
        for (int i = count - 1; i >= 0; i--) {
            placements[i] =
                i > 0 ? lower_operand_for_host(l, operand(x, i - 1)) : lower_result(l, x, &order);
            parameters->is_on_device[i] =
                parameters->accelerator && !buffer_of(l, &placements[i])->stays_on_host;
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
