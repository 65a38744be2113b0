#include "runtime/describe.h"

#include <string.h>

#include "graph/ops/host/call.h"
#include "graph/print.h"
#include "runtime/execute/loop_step.h"

/* ---- Costs ---- */

static double size_at(const binding *b, value x, int axis)
{
    return (double)b->values[x->shape.sizes[axis]->id];
}

static double product_of_sizes(const binding *b, value x, int first, int end)
{
    double product = 1;
    for (int axis = first; axis < end; axis++) {
        product *= size_at(b, x, axis);
    }
    return product;
}

static double count_flops(const binding *b, value x)
{
    int last = x->shape.rank - 1;
    double results = product_of_sizes(b, x, 0, last + 1);
    switch (x->is.op) {
    case OP_MATMUL:
    case OP_BLOCK_MATMUL:
    case OP_BLOCK_MATMUL_GRADIENT:
    case OP_EXPERT_MATMUL:
    case OP_EXPERT_BLOCK_MATMUL:
    case OP_INTEGER_MATMUL:
        return 2 * results * size_at(b, operand(x, 0), last);
    case OP_CONVOLUTION:
    case OP_INTEGER_CONVOLUTION:
        return 2 * results * product_of_sizes(b, operand(x, 1), 1, last + 1);
    case OP_CONVOLUTION_INPUT_GRADIENT:
        return 2 * product_of_sizes(b, operand(x, 0), 0, last + 1) *
               product_of_sizes(b, operand(x, 1), 1, last + 1);
    case OP_CONVOLUTION_WEIGHT_GRADIENT:
        return 2 * product_of_sizes(b, operand(x, 1), 0, last + 1) *
               product_of_sizes(b, x, 1, last + 1);
    case OP_ATTENTION:
        return 2 * product_of_sizes(b, x, 0, last) * size_at(b, operand(x, 1), last - 1) *
               (size_at(b, operand(x, 0), last) + size_at(b, x, last));
    case OP_ATTENTION_GRADIENT:
        return 2 * product_of_sizes(b, operand(x, x->is.operand_count - 1), 0, last) *
               size_at(b, operand(x, 1), last - 1) *
               (3 * size_at(b, operand(x, 1), last) + 2 * size_at(b, operand(x, 2), last));
    case OP_RECURRENT_GRADIENT:
        return 2 * product_of_sizes(b, operand(x, 0), 1, 4) *
               product_of_sizes(b, operand(x, 1), 1, 3);
    case OP_RECURRENT:
        return 2 * product_of_sizes(b, operand(x, 0), 0, last + 1) * size_at(b, x, last);
    default:
        return 0;
    }
}

static double count_bytes(const view *v)
{
    double bytes = (double)onr_type_size(v->type);
    for (int axis = 0; axis < v->rank; axis++) {
        bytes *= v->strides[axis] == 0 && v->shape[axis] > 0 ? 1 : (double)v->shape[axis];
    }
    return bytes;
}

/* The step's view that is as large as what it touches of this one. A gather reads only as much of
 * its table as it writes, and a scatter in place writes only as much as its updates. */
static int view_as_touched(const step *source, int index)
{
    value anchor = source->group ? source->group->anchor : NULL;
    if (anchor && anchor->is.op == OP_SCATTER_REPLACE) {
        /* They are followed by the indices, and may come after the data or straight after the
         * result. */
        const int updates = source->placement_count - (anchor->is.operand_count - 1);
        const placement *places = source->placements;
        return index < updates && places[0].buffer == places[updates - 1].buffer ? updates : index;
    }
    return anchor && anchor->is.op == OP_GATHER && index == 1 ? 0 : index;
}

onr_plan_step describe_step(const binding *b, size_t index)
{
    const step *source = &b->plan->steps.items[index];
    const bound_step *bound = &b->steps[index];
    value anchor = source->group ? source->group->anchor : NULL;
    const origin *place = anchor ? anchor->origin : source->node->origin;
    onr_plan_step described = {
        .node = place ? place->name : "",
        .operator_name = place ? place->operator_name : "",
        .kernel = bound->cost.method,
        .bytes = bound->cost.further_bytes,
        .flops = anchor ? count_flops(b, anchor) : 0,
        .seconds = bound->seconds,
        .calls = bound->timed_calls,
        .divided_seconds = bound->divided_seconds,
    };
    if (anchor && source->group->source && source->group->source->anchor) {
        described.flops += count_flops(b, source->group->source->anchor);
    }
    const binding *body = loop_step_body(source, &bound->call);
    /* A loop that a condition ends has no count to multiply by. */
    if (body && !((const loop_parameters *)source->parameters)->has_condition) {
        for (size_t i = 0; i < body->plan->steps.count; i++) {
            described.flops += (double)bound->sizes[0] * describe_step(body, i).flops;
        }
    }
    for (int i = 0; i < source->placement_count; i++) {
        described.bytes += count_bytes(&bound->views[view_as_touched(source, i)]);
    }
    return described;
}

/* ---- Plans ---- */

static void print_view(text *out, const binding *b, const placement *p, const view *v)
{
    const buffer *home = &b->plan->buffers.items[p->buffer];
    if (home->kind == BUFFER_ARENA) {
        text_print(out, "@%zu", b->buffers[p->buffer].offset);
    } else if (home->kind == BUFFER_WEIGHT) {
        text_print(out, "weight");
    } else {
        text_print(out, "%s%zu", home->kind == BUFFER_INPUT ? "input" : "output", home->index);
    }
    text_print_sizes(out, v->rank, v->shape);
    axis_order row_major = order_row_major();
    axis_order order = placement_order(p);
    if (memcmp(&order, &row_major, sizeof order) != 0) {
        text_print(out, "/");
        text_print_sizes(out, v->rank, v->strides);
    }
}

static void print_group(text *out, const group *fused)
{
    const char *separator = "";
    if (fused->result->is.op == OP_HOST_CALL) {
        text_print(out, "%s", host_request_of(fused->result).function->name);
    } else if (fused->anchor) {
        text_print(out, "%s", opcode_name(fused->anchor->is.op));
        separator = "+";
    }
    for (int i = 0; i < fused->member_count; i++) {
        text_print(out, "%s%s", separator, opcode_name(fused->members[i]->is.op));
        separator = "+";
    }
    if (fused->reduction) {
        text_print(out, "+%s", opcode_name(fused->reduction->is.op));
    }
}

static void print_copies(text *out, const binding *b, buffer_kind kind)
{
    for (size_t i = 0; i < b->plan->buffers.count; i++) {
        const buffer *port = &b->plan->buffers.items[i];
        if (port->kind == kind && b->buffers[i].is_copied) {
            text_print(out, "      %s%zu %s %s\n",
                       kind == BUFFER_INPUT ? "copy input" : "copy output", port->index,
                       kind == BUFFER_INPUT ? "to" : "from", b->plan->accelerator->device->name);
        }
    }
}

/* The copies around a host call on a device: its operands to the host, and its result back. */
static void print_host_copies(text *out, const plan *p, const step *source)
{
    if (!p->accelerator || !source->group || source->node->is.op != OP_HOST_CALL) {
        return;
    }
    const int first = source->placement_count - source->node->is.operand_count;
    for (int i = first; i < source->placement_count; i++) {
        if (!p->buffers.items[source->placements[i].buffer].stays_on_host) {
            text_print(out, "        copy operand%d from %s\n", i - first,
                       p->accelerator->device->name);
        }
    }
    text_print(out, "        copy result to %s\n", p->accelerator->device->name);
}

/* The steps of a loop's body follow it, indented. */
static void print_steps(text *out, const binding *b, int depth)
{
    const plan *p = b->plan;
    for (size_t i = 0; i < p->steps.count; i++) {
        const step *source = &p->steps.items[i];
        text_print(out, "%*zu  %s", 4 + 6 * depth, i, b->steps[i].cost.method);
        if (source->group) {
            text_print(out, " (");
            print_group(out, source->group);
            text_print(out, ")");
        }
        for (int j = 0; j < source->placement_count; j++) {
            text_print(out, "%s", j == 0 ? "  " : (j == source->result_count ? " <- " : ", "));
            print_view(out, b, &source->placements[j], &b->steps[i].views[j]);
        }
        text_print(out, "  # ");
        text_quote(out, describe_step(b, i).node);
        text_print(out, "\n");
        print_host_copies(out, p, source);
        const binding *body = loop_step_body(source, &b->steps[i].call);
        if (body) {
            print_steps(out, body, depth + 1);
        }
    }
}

/* A loop's body counts once for each iteration, or once if a condition ends it. */
static void add_costs(const binding *b, double repeats, double *launches, double *bytes)
{
    for (size_t i = 0; i < b->plan->steps.count; i++) {
        const step *source = &b->plan->steps.items[i];
        const bound_step *bound = &b->steps[i];
        const binding *body = loop_step_body(source, &bound->call);
        if (body) {
            const bool is_open = ((const loop_parameters *)source->parameters)->has_condition;
            add_costs(body, is_open ? repeats : repeats * (double)bound->sizes[0], launches, bytes);
        } else if (source->node->is.op != OP_HOST_CALL || !source->group) {
            *launches += repeats * (double)bound->cost.launches;
            *bytes += repeats * describe_step(b, i).bytes;
        }
    }
}

static void print_plan(text *out, const binding *b)
{
    const plan *p = b->plan;
    print_copies(out, b, BUFFER_INPUT);
    print_steps(out, b, 0);
    print_copies(out, b, BUFFER_OUTPUT);
    if (p->accelerator) {
        double launches = 0;
        double bytes = 0;
        add_costs(b, 1, &launches, &bytes);
        text_print(out, "%.0f launches, %.0f bytes moved\n", launches, bytes);
    }
    text_print(out, "%zu steps, %zu fallbacks, %zu bytes of arena, %zu bytes of scratch\n",
               p->steps.count, p->fallback_count, b->arena_size, b->scratch_size);
}

static void print_graph(text *out, const binding *b, size_t part, onr_description what)
{
    const computation *c = &b->plan->computation;
    value_list order = {0};
    /* A shared plan must not be failed, as a walk that runs out of memory would do. */
    if (!walk_from(c->outputs.items, c->outputs.count, NULL, NULL, &order)) {
        out->has_failed = true;
    } else if (what == ONR_DESCRIBE_DOT) {
        print_dot(out, &order, part);
    } else {
        print_computation(out, c, &order);
    }
    array_free(&order);
}

void describe_path(text *out, binding *const *path, size_t count, onr_description what)
{
    bool is_dot = what == ONR_DESCRIBE_DOT;
    text_print(out, "%s", is_dot ? "digraph onnxrun {\n  node [shape=box];\n" : "");
    for (size_t i = 0; i < count; i++) {
        if (count > 1 && !is_dot) {
            text_print(out, "%ssegment %zu:\n", i ? "\n" : "", i);
        }
        if (what == ONR_DESCRIBE_PLAN) {
            print_plan(out, path[i]);
        } else {
            print_graph(out, path[i], i, what);
        }
    }
    text_print(out, "%s", is_dot ? "}\n" : "");
}
