#include "runtime/execute/binding.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/os/cpu.h"
#include "base/stop.h"
#include "base/tensor/string_tensor.h"
#include "runtime/compile/gather_table.h"
#include "runtime/compile/placement.h"

/* ---- Creation ---- */

/* Aligned, since kernels may keep SIMD vectors in their state. */
static void *allocate_state(arena *memory, size_t size)
{
    char *block = arena_allocate(memory, 1, size ? size + MEMORY_ALIGNMENT : 0);
    return block && size ? block + (-(uintptr_t)block % MEMORY_ALIGNMENT) : block;
}

/* `listed` has, for each dim, the last step that listed it. */
static void list_dim(bound_step *bound, const bound_step **listed, dim size)
{
    if (!dim_is_constant(size) && listed[size->id] != bound) {
        listed[size->id] = bound;
        bound->dims[bound->dim_count++] = size->id;
    }
}

static void list_dims(const step *source, const bound_step **listed, bound_step *bound)
{
    for (int i = 0; i < source->placement_count; i++) {
        const placement *p = &source->placements[i];
        list_dim(bound, listed, p->offset);
        for (int axis = 0; axis < p->shape.rank; axis++) {
            list_dim(bound, listed, p->shape.sizes[axis]);
            list_dim(bound, listed, p->strides[axis]);
        }
    }
    for (int i = 0; i < source->node->is.size_count; i++) {
        list_dim(bound, listed, source->node->is.sizes[i]);
    }
}

static bool note_dependencies(binding *b)
{
    const size_t count = b->plan->computation.dims->all.count;
    const bound_step **listed = memory_allocate(count, sizeof(const bound_step *));
    int *ids = memory_allocate(count, sizeof *ids);
    bool has_memory = listed && ids;
    for (size_t i = 0; has_memory && i < b->plan->steps.count; i++) {
        bound_step *bound = &b->steps[i];
        bound->dims = ids;
        list_dims(&b->plan->steps.items[i], listed, bound);
        bound->dims = arena_copy(&b->memory, ids, (size_t)bound->dim_count, sizeof *ids);
        has_memory = bound->dims;
    }
    memory_free((void *)listed);
    memory_free(ids);
    return has_memory;
}

static bool create_step(binding *b, const step *source, pool *workers, bound_step *bound)
{
    size_t count = (size_t)source->placement_count;
    bound->views = arena_allocate(&b->memory, count, sizeof(view));
    bound->offsets = arena_allocate(&b->memory, count, sizeof(int64_t));
    bound->sizes = arena_allocate(&b->memory, (size_t)source->node->is.size_count, sizeof(int64_t));
    bound->buffers = arena_allocate(&b->memory, count, sizeof(int));
    for (size_t i = 0; bound->buffers && i < count; i++) {
        bound->buffers[i] = source->placements[i].buffer;
    }
    bound->call = (kernel_call){
        .node = source->node,
        .parameters = source->parameters,
        .views = bound->views,
        .view_count = source->placement_count,
        .offsets = bound->offsets,
        .sizes = bound->sizes,
        .symbols = b->symbols,
        .state = allocate_state(&b->memory, source->kernel->state_size),
        .persistent_state = allocate_state(&b->memory, source->kernel->persistent_state_size),
        .workers = workers,
        .queue = b->queue,
        .cost = &bound->cost,
    };
    return bound->views && bound->offsets && bound->sizes && bound->buffers && bound->call.state &&
           bound->call.persistent_state;
}

onr_status binding_create(const plan *p, pool *workers, queue *work, binding **created)
{
    *created = NULL;
    binding *b = memory_allocate(1, sizeof *b);
    if (!b) {
        return fail_memory();
    }
    const dim_table *dims = p->computation.dims;
    b->plan = p;
    b->queue = work;
    b->symbols = arena_allocate(&b->memory, dims->symbols.count, sizeof(int64_t));
    b->values = arena_allocate(&b->memory, dims->all.count, sizeof(int64_t));
    b->earlier_values = arena_allocate(&b->memory, dims->all.count, sizeof(int64_t));
    b->steps = arena_allocate(&b->memory, p->steps.count, sizeof(bound_step));
    b->buffers = arena_allocate(&b->memory, p->buffers.count, sizeof(bound_buffer));
    b->gaps = arena_allocate(&b->memory, p->buffers.count, sizeof(gap));
    bool has_memory =
        b->symbols && b->values && b->earlier_values && b->steps && b->buffers && b->gaps;
    for (size_t i = 0; has_memory && i < p->steps.count; i++) {
        has_memory = create_step(b, &p->steps.items[i], workers, &b->steps[i]);
    }
    if (!has_memory || !note_dependencies(b)) {
        binding_free(b);
        return fail_memory();
    }
    *created = b;
    return ONR_OK;
}

void binding_free(binding *b)
{
    if (!b) {
        return;
    }
    for (size_t i = 0; b->steps && i < b->plan->steps.count; i++) {
        const kernel *k = b->plan->steps.items[i].kernel;
        if (k->release && b->steps[i].call.persistent_state) {
            k->release(&b->steps[i].call);
        }
        if (b->steps[i].recording) {
            b->plan->accelerator->forget(b->queue, b->steps[i].recording);
        }
    }
    arena_free(&b->memory);
    memory_free(b);
}

/* ---- Binding ---- */

static size_t symbol_bytes(const binding *b)
{
    return b->plan->computation.dims->symbols.count * sizeof(int64_t);
}

bool binding_has_symbols(const binding *b, const int64_t *symbols)
{
    return b->is_bound &&
           (symbol_bytes(b) == 0 || memcmp(b->symbols, symbols, symbol_bytes(b)) == 0);
}

static onr_status bind_kernel(const kernel *k, bound_step *bound)
{
    const kernel_call *call = &bound->call;
    onr_status status = ONR_OK;
    memset(call->state, 0, k->state_size);
    if (k->try_to_bind) {
        status = k->try_to_bind(call, &bound->scratch_size);
    } else if (k->bind) {
        bound->scratch_size = k->bind(call);
    }
    return status == ONR_OK ? ONR_OK : fail_at_origin(status, call->node->origin);
}

static onr_status bind_step(binding *b, const step *source, bound_step *bound)
{
    for (int i = 0; i < source->placement_count; i++) {
        const placement *p = &source->placements[i];
        view *v = &bound->views[i];
        *v = placement_view(p, b->values);
        int64_t count = 0;
        if (tensor_count_elements(v->rank, v->shape, &count) != ONR_OK) {
            return fail_at_origin(ONR_ERROR_INPUT, source->node->origin);
        }
        /* An empty slice may start anywhere. */
        bound->offsets[i] = count ? b->values[p->offset->id] * (int64_t)onr_type_size(v->type) : 0;
    }
    for (int i = 0; i < source->node->is.size_count; i++) {
        bound->sizes[i] = b->values[source->node->is.sizes[i]->id];
    }
    bound->is_empty = true;
    for (int i = 0; i < source->result_count; i++) {
        bound->is_empty &= view_count(&bound->views[i]) == 0;
    }
    bound->scratch_size = 0;
    bound->cost = (step_cost){source->kernel->name, .launches = !bound->is_empty};
    return bound->is_empty ? ONR_OK : bind_kernel(source->kernel, bound);
}

/* A loop's body may depend on any symbol. */
static bool has_changed(const binding *b, const bound_step *bound)
{
    bool has = bound->call.node->is.op == OP_LOOP;
    for (int i = 0; i < bound->dim_count; i++) {
        has |= b->values[bound->dims[i]] != b->earlier_values[bound->dims[i]];
    }
    return has;
}

/* The memory planner's step: new buffers are placed before the dead ones are freed, so none
 * overlap. */
static void place_buffers(binding *b, int index, arena_planner *space)
{
    const int *buffers = b->steps[index].buffers;
    const int count = b->steps[index].call.view_count;
    for (int i = 0; i < count; i++) {
        const buffer *used = &b->plan->buffers.items[buffers[i]];
        bound_buffer *bound = &b->buffers[buffers[i]];
        if (used->kind == BUFFER_ARENA && !bound->is_live) {
            int64_t size = b->values[used->count->id] * (int64_t)onr_type_size(used->type);
            bound->size = (size_t)round_up(size, b->queue ? DEVICE_ALIGNMENT : MEMORY_ALIGNMENT);
            bound->offset = arena_planner_allocate(space, bound->size);
            bound->is_live = true;
        }
    }
    for (int i = 0; i < count; i++) {
        bound_buffer *bound = &b->buffers[buffers[i]];
        if (bound->is_live && b->plan->buffers.items[buffers[i]].last_step == index) {
            arena_planner_release(space, bound->offset, bound->size);
            bound->is_live = false;
        }
    }
}

onr_status binding_bind(binding *b, const int64_t *symbols)
{
    const plan *p = b->plan;
    const bool was_bound = b->is_bound;
    b->is_bound = false;
    b->version++;
    memcpy(b->earlier_values, b->values, p->computation.dims->all.count * sizeof *b->values);
    if (!dim_table_evaluate(p->computation.dims, symbols, b->values)) {
        return fail(ONR_ERROR_INTERNAL, "a plan was given sizes that it does not hold for");
    }
    if (symbol_bytes(b) > 0) {
        memcpy(b->symbols, symbols, symbol_bytes(b));
    }
    memset(b->buffers, 0, p->buffers.count * sizeof(bound_buffer));
    b->scratch_size = 0;
    arena_planner space = {.gaps = b->gaps};
    for (size_t i = 0; i < p->steps.count; i++) {
        bound_step *bound = &b->steps[i];
        const bool is_current = was_bound && !has_changed(b, bound);
        onr_status status = is_current ? ONR_OK : bind_step(b, &p->steps.items[i], bound);
        if (status != ONR_OK) {
            return status;
        }
        b->scratch_size =
            bound->scratch_size > b->scratch_size ? bound->scratch_size : b->scratch_size;
        place_buffers(b, (int)i, &space);
        if (space.size > (size_t)MAX_ELEMENTS) {
            return fail(ONR_ERROR_MEMORY, "the run would need %zu bytes or more", space.size);
        }
    }
    b->arena_size = space.size;
    const onr_status status = p->code ? p->accelerator->load(b->queue, p->code) : ONR_OK;
    b->is_bound = status == ONR_OK;
    return status;
}

/* ---- Running ---- */

static const device *device_of(const binding *b)
{
    return b->plan->accelerator ? b->plan->accelerator->device : NULL;
}

static onr_status finish_queued_work(const binding *b)
{
    return b->queue ? b->plan->accelerator->wait(b->queue) : ONR_OK;
}

static onr_status reserve_workspace(const binding *b, storage **workspace)
{
    size_t size = b->arena_size + b->scratch_size;
    if (*workspace && (*workspace)->size >= size) {
        return ONR_OK;
    }
    /* What has grown once is likely to grow again, but a device may have no room to spare. */
    const bool has_grown = *workspace != NULL;
    storage_release(*workspace);
    if (has_grown && storage_create_on(device_of(b), size + size / 2, workspace) == ONR_OK) {
        return ONR_OK;
    }
    return storage_create_on(device_of(b), size, workspace);
}

static onr_tensor *lent_output(const binding *b, size_t index)
{
    return b->lent_outputs ? b->lent_outputs[index] : NULL;
}

static bool needs_own_tensor(const binding *b, size_t index)
{
    return b->plan->computation.outputs.items[index]->is.op != OP_UPDATE && !lent_output(b, index);
}

void binding_output_sizes(const binding *b, size_t index, int64_t sizes[MAX_RANK])
{
    value x = b->plan->computation.outputs.items[index];
    for (int axis = 0; axis < x->shape.rank; axis++) {
        sizes[axis] = b->values[x->shape.sizes[axis]->id];
    }
}

size_t binding_output_bytes(const binding *b, size_t index)
{
    value x = b->plan->computation.outputs.items[index];
    size_t size = needs_own_tensor(b, index) ? onr_type_size(x->type) : 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        size *= (size_t)b->values[x->shape.sizes[axis]->id];
    }
    return size;
}

static onr_status prepare_outputs(const binding *b, onr_tensor **outputs)
{
    const value_list *wanted = &b->plan->computation.outputs;
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < wanted->count; i++) {
        if (needs_own_tensor(b, i)) {
            value x = wanted->items[i];
            int64_t sizes[MAX_RANK];
            binding_output_sizes(b, i, sizes);
            status = tensor_recycle_on(device_of(b), x->type, x->shape.rank, sizes, &outputs[i]);
        }
    }
    return status;
}

static void locate(binding *b, size_t index, char *data)
{
    b->version += b->buffers[index].data != data;
    b->buffers[index].data = data;
}

void binding_locate_own_buffers(binding *b, char *workspace)
{
    for (size_t i = 0; i < b->plan->buffers.count; i++) {
        const buffer *source = &b->plan->buffers.items[i];
        if (source->kind == BUFFER_ARENA) {
            locate(b, i, workspace + b->buffers[i].offset);
        } else if (source->kind == BUFFER_WEIGHT) {
            locate(b, i, source->tensor->data);
        }
    }
}

static void locate_ports(binding *b, const onr_tensor *const *inputs, onr_tensor *const *outputs)
{
    for (size_t i = 0; i < b->plan->buffers.count; i++) {
        const buffer *source = &b->plan->buffers.items[i];
        if (source->kind == BUFFER_INPUT) {
            locate(b, i, inputs[source->index]->data);
        } else if (source->kind == BUFFER_OUTPUT) {
            const onr_tensor *lent = lent_output(b, source->index);
            locate(b, i, (lent ? lent : outputs[source->index])->data);
        }
    }
}

/* A kernel that was interrupted may report an error about its own unfinished work, so a stop takes
 * precedence. */
static onr_status run_kernel(const step *source, const kernel_call *call)
{
    onr_status status = source->rows ? gather_table_fetch(source->rows, call) : ONR_OK;
    stop_allow_giving_up(true);
    status = status == ONR_OK ? source->kernel->run(call) : status;
    stop_allow_giving_up(false);
    const onr_status stop = stop_check();
    return stop == ONR_OK ? status : stop;
}

static onr_status run_step(const binding *b, const step *source, bound_step *bound, bool is_timed)
{
    for (int i = 0; i < source->placement_count; i++) {
        bound->views[i].data = b->buffers[bound->buffers[i]].data + bound->offsets[i];
    }
    const double divided = is_timed ? pool_divided_seconds(bound->call.workers) : 0;
    const double start = is_timed ? cpu_clock() : 0;
    onr_status status = run_kernel(source, &bound->call);
    if (status != ONR_OK) {
        return fail_at_origin(status, source->node->origin);
    }
    if (is_timed) {
        status = finish_queued_work(b);
        bound->seconds += cpu_clock() - start;
        bound->divided_seconds += pool_divided_seconds(bound->call.workers) - divided;
        bound->timed_calls++;
    }
    return status;
}

static void announce_outputs(const binding *b, size_t index)
{
    for (int i = 0; i < b->plan->steps.items[index].placement_count; i++) {
        const int used = b->steps[index].buffers[i];
        const buffer *port = &b->plan->buffers.items[used];
        if (port->kind == BUFFER_OUTPUT && port->last_step == (int)index) {
            b->listener->hear(b->listener->argument, port->index, port->type,
                              b->buffers[used].data);
        }
    }
}

/* Steps that only queue work, or one that is a host call or a loop. */
typedef struct span {
    binding *binding;
    char *scratch;
    int first;
    int end;
    bool is_timed;
} span;

static onr_status run_span(void *argument)
{
    const span *steps = argument;
    const binding *b = steps->binding;
    onr_status status = ONR_OK;
    for (int i = steps->first; status == ONR_OK && i < steps->end; i++) {
        bound_step *bound = &b->steps[i];
        bound->call.scratch = steps->scratch;
        status = bound->is_empty ? ONR_OK
                                 : run_step(b, &b->plan->steps.items[i], bound, steps->is_timed);
        if (b->listener && status == ONR_OK) {
            announce_outputs(b, (size_t)i);
        }
    }
    return status;
}

static bool needs_the_host(const plan *p, int index)
{
    const opcode op = p->steps.items[index].node->is.op;
    return op == OP_HOST_CALL || op == OP_LOOP;
}

/* Only a span that may be replayed has to stop at the host's steps. */
static int end_of_span(const plan *p, int first, bool may_replay)
{
    int64_t limit = (int64_t)p->steps.count;
    limit = p->first_updating_step > first ? smaller(limit, p->first_updating_step) : limit;
    limit = p->last_step_before_updates >= first ? smaller(limit, p->last_step_before_updates + 1)
                                                 : limit;
    int end = may_replay ? first + 1 : (int)limit;
    while (end < limit && !needs_the_host(p, first) && !needs_the_host(p, end)) {
        end++;
    }
    return end;
}

static onr_status run_spans(span steps, bool may_replay)
{
    binding *b = steps.binding;
    const plan *p = b->plan;
    /* Keeps the inputs' copies out of the first step's time. */
    onr_status status = steps.is_timed ? finish_queued_work(b) : ONR_OK;
    for (; status == ONR_OK && steps.first < (int)p->steps.count; steps.first = steps.end) {
        steps.end = end_of_span(p, steps.first, may_replay);
        if (steps.first == p->first_updating_step && b->writes_callers_state) {
            stop_watch(NULL);
        }
        status = may_replay && steps.end - steps.first > 1
                     ? p->accelerator->replay(b->queue, &b->steps[steps.first].recording,
                                              b->version, run_span, &steps)
                     : run_span(&steps);
        if (status == ONR_OK && steps.end - 1 == p->last_step_before_updates) {
            status = finish_queued_work(b);
        }
    }
    return status;
}

onr_status binding_run_steps(binding *b, char *workspace)
{
    return run_spans((span){b, .scratch = workspace + b->arena_size}, false);
}

/* Makes a round trip to the host, which keeps the text that the device's elements then point to. */
static onr_status own_strings_on_device(const binding *b, const onr_tensor *output)
{
    onr_tensor *owner = NULL;
    onr_status status = finish_queued_work(b);
    status = status == ONR_OK ? tensor_copy_to(NULL, output, &owner) : status;
    if (status == ONR_OK) {
        const text_block outdated = output->storage->text;
        output->storage->text = owner->storage->text;
        owner->storage->text = outdated;
        status = b->plan->accelerator->copy(b->queue, output, owner);
    }
    onr_tensor_release(owner);
    return status;
}

/* Copies the text of string outputs, which until now points into inputs, weights and the steps' own
 * memory. */
static onr_status own_strings(const binding *b, onr_tensor *const *outputs)
{
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < b->plan->computation.outputs.count; i++) {
        onr_tensor *output = outputs[i];
        value x = b->plan->computation.outputs.items[i];
        if (x->type == ONR_TYPE_STRING && x->is.op != OP_UPDATE && output->count > 0) {
            status = b->queue ? own_strings_on_device(b, output)
                              : tensor_own_strings_on(output, b->steps->call.workers);
        }
    }
    return status;
}

onr_status binding_run(binding *b, storage **workspace, const onr_tensor *const *inputs,
                       onr_tensor **outputs, bool is_timed)
{
    onr_status status = reserve_workspace(b, workspace);
    if (status == ONR_OK) {
        status = prepare_outputs(b, outputs);
    }
    if (status != ONR_OK) {
        return status;
    }
    char *bytes = (char *)(*workspace)->bytes;
    binding_locate_own_buffers(b, bytes);
    locate_ports(b, inputs, outputs);
    status = run_spans((span){b, bytes + b->arena_size, .is_timed = is_timed},
                       b->queue && b->plan->accelerator->replay && !is_timed);
    return status == ONR_OK ? own_strings(b, outputs) : status;
}
