#include "runtime/execute/loop_step.h"

#include <string.h>

#include "base/stop.h"
#include "runtime/execute/binding.h"

enum {
    /* A queue remembers each step that might have failed, until it is waited for. */
    ITERATIONS_BETWEEN_WAITS = 1024
};

/* One run of the step. */
typedef struct loop_run {
    const kernel_call *call;
    const loop_parameters *form;
    binding *body;
    int64_t count;
    int64_t done; /* Iterations so far. */
} loop_run;

static binding **body_of(const kernel_call *call)
{
    return call->persistent_state;
}

const binding *loop_step_body(const step *source, const kernel_call *call)
{
    return source->kernel == &loop_kernel ? *body_of(call) : NULL;
}

static onr_status bind_body(const kernel_call *call, size_t *scratch_size)
{
    const loop_parameters *form = call->parameters;
    binding **body = body_of(call);
    onr_status status =
        *body ? ONR_OK : binding_create(form->body, call->workers, call->queue, body);
    if (status == ONR_OK) {
        status = binding_bind(*body, call->symbols);
    }
    if (status == ONR_OK) {
        *scratch_size = (*body)->arena_size + (*body)->scratch_size;
    }
    return status;
}

/* ---- Addresses ---- */

static int64_t counter_of(const loop_run *c)
{
    return c->form->is_reversed ? c->count - 1 - c->done : c->done;
}

static const view *carried_views(const loop_run *c, int index)
{
    return &c->call->views[LOOP_FIRST_CARRIED_VIEW + index * VIEWS_PER_CARRIED];
}

/* The scanned tensors are numbered first, and then the stacks. */
static const view *sequence_views(const loop_run *c, int index)
{
    return carried_views(c, c->form->carried_count) + (ptrdiff_t)index * VIEWS_PER_SEQUENCE;
}

static size_t bytes_of(const view *v)
{
    return (size_t)view_count(v) * onr_type_size(v->type);
}

static size_t row_bytes(const loop_run *c, const view *whole)
{
    return bytes_of(whole) / (size_t)c->count;
}

static char *row_of(const loop_run *c, const view *whole)
{
    return (char *)whole->data + (size_t)counter_of(c) * row_bytes(c, whole);
}

/* A device's kernels need aligned rows, so rows are staged unless there is only one. */
static bool stages_rows(const loop_run *c)
{
    return c->call->queue && c->count > 1;
}

static char *row_for_body(const loop_run *c, int sequence)
{
    const view *views = sequence_views(c, sequence);
    return stages_rows(c) ? views[1].data : row_of(c, &views[0]);
}

/* Double buffering, arranged so that the last of `count` iterations writes the final buffer. */
static char *carried_after(const loop_run *c, int index, int64_t iterations)
{
    const view *views = carried_views(c, index);
    return views[iterations == 0 ? 0 : 1 + ((c->count - iterations) & 1)].data;
}

static char *locate_input(const loop_run *c, int index)
{
    const loop_parameters *form = c->form;
    if (index == 0) {
        return c->call->views[LOOP_COUNTER_VIEW].data;
    }
    if (index <= form->carried_count) {
        return carried_after(c, index - 1, c->done);
    }
    const int scanned = index - 1 - form->carried_count;
    if (scanned < form->scanned_count) {
        return row_for_body(c, scanned);
    }
    const view *invariants = sequence_views(c, form->scanned_count + form->stack_count);
    return invariants[scanned - form->scanned_count].data;
}

static char *locate_output(const loop_run *c, int index)
{
    const loop_parameters *form = c->form;
    if (index < form->carried_count) {
        return carried_after(c, index, c->done + 1);
    }
    const int stack = index - form->carried_count;
    return stack < form->stack_count ? row_for_body(c, form->scanned_count + stack)
                                     : c->call->views[LOOP_CONDITION_VIEW].data;
}

static void locate_ports(const loop_run *c)
{
    const plan *body = c->body->plan;
    for (size_t i = 0; i < body->buffers.count; i++) {
        const buffer *port = &body->buffers.items[i];
        if (port->kind == BUFFER_INPUT) {
            c->body->buffers[i].data = locate_input(c, (int)port->index);
        } else if (port->kind == BUFFER_OUTPUT) {
            c->body->buffers[i].data = locate_output(c, (int)port->index);
        }
    }
}

/* ---- Copies ---- */

typedef enum direction {
    WITHIN_THE_PLAN,
    FROM_THE_HOST,
    TO_THE_HOST
} direction;

static onr_status copy(const loop_run *c, direction way, void *target, const void *source,
                       size_t size)
{
    if (size == 0 || target == source) {
        return ONR_OK;
    }
    const accelerator *on = c->body->plan->accelerator;
    if (!on) {
        memcpy(target, source, size);
        return ONR_OK;
    }
    onr_tensor to = {.type = ONR_TYPE_UINT8, .count = (int64_t)size, .data = target};
    onr_tensor from = {.type = ONR_TYPE_UINT8, .count = (int64_t)size, .data = (void *)source};
    to.device = way == TO_THE_HOST ? NULL : on->device;
    from.device = way == FROM_THE_HOST ? NULL : on->device;
    onr_status status = on->copy(c->call->queue, &to, &from);
    return status == ONR_OK && way == TO_THE_HOST ? on->wait(c->call->queue) : status;
}

static onr_status set_counter(const loop_run *c, int64_t number)
{
    return copy(c, FROM_THE_HOST, c->call->views[LOOP_COUNTER_VIEW].data, &number, sizeof number);
}

static onr_status read_condition(const loop_run *c, bool *holds)
{
    unsigned char flag = 0;
    onr_status status = copy(c, TO_THE_HOST, &flag, c->call->views[LOOP_CONDITION_VIEW].data, 1);
    *holds = flag != 0;
    return status;
}

static onr_status clear_stacks(const loop_run *c)
{
    const accelerator *on = c->body->plan->accelerator;
    onr_status status = ONR_OK;
    for (int i = 0; status == ONR_OK && i < c->form->stack_count; i++) {
        const view *whole = sequence_views(c, c->form->scanned_count + i);
        if (bytes_of(whole) > 0 && on) {
            status = on->device->clear(on->device, whole->data, bytes_of(whole));
        } else if (bytes_of(whole) > 0) {
            memset(whole->data, 0, bytes_of(whole));
        }
    }
    return status;
}

static onr_status stage_elements(const loop_run *c)
{
    onr_status status = ONR_OK;
    for (int i = 0; status == ONR_OK && stages_rows(c) && i < c->form->scanned_count; i++) {
        const view *whole = sequence_views(c, i);
        status = copy(c, WITHIN_THE_PLAN, whole[1].data, row_of(c, whole), row_bytes(c, whole));
    }
    return status;
}

static onr_status stack_staged_yields(const loop_run *c)
{
    onr_status status = ONR_OK;
    for (int i = 0; status == ONR_OK && stages_rows(c) && i < c->form->stack_count; i++) {
        const view *whole = sequence_views(c, c->form->scanned_count + i);
        status = copy(c, WITHIN_THE_PLAN, row_of(c, whole), whole[1].data, row_bytes(c, whole));
    }
    return status;
}

/* ---- Running ---- */

static onr_status iterate(const loop_run *c, bool *continues)
{
    /* Each kernel checks for a stop as it ends, but a body may have no kernel to run. */
    onr_status status = stop_check();
    if (status == ONR_OK && c->form->reads_counter) {
        status = set_counter(c, counter_of(c));
    }
    status = status == ONR_OK ? stage_elements(c) : status;
    locate_ports(c);
    status = status == ONR_OK ? binding_run_steps(c->body, c->call->scratch) : status;
    status = status == ONR_OK ? stack_staged_yields(c) : status;
    if (status == ONR_OK && c->form->has_condition) {
        status = read_condition(c, continues);
    }
    bool waits =
        status == ONR_OK && c->call->queue && (c->done + 1) % ITERATIONS_BETWEEN_WAITS == 0;
    return waits ? c->body->plan->accelerator->wait(c->call->queue) : status;
}

static onr_status run(const kernel_call *call)
{
    loop_run c = {call, call->parameters, *body_of(call), .count = call->sizes[0]};
    bool continues = true;
    onr_status status = c.form->has_guard ? read_condition(&c, &continues) : ONR_OK;
    if (continues) {
        binding_locate_own_buffers(c.body, call->scratch);
    } else if (status == ONR_OK) {
        status = clear_stacks(&c);
    }
    for (; status == ONR_OK && continues && c.done < c.count; c.done++) {
        status = iterate(&c, &continues);
    }
    for (int i = 0; status == ONR_OK && i < c.form->carried_count; i++) {
        const view *final = carried_views(&c, i) + 1;
        status =
            copy(&c, WITHIN_THE_PLAN, final->data, carried_after(&c, i, c.done), bytes_of(final));
    }
    return status == ONR_OK && c.form->has_condition ? set_counter(&c, c.done) : status;
}

static void release(const kernel_call *call)
{
    binding_free(*body_of(call));
}

const kernel loop_kernel = {"loop", .run = run, .try_to_bind = bind_body,
                            .persistent_state_size = sizeof(binding *), .release = release};
