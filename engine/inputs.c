#include "engine/inputs.h"

#include <inttypes.h>
#include <string.h>

#include "graph/ops/container.h"

/* ---- Checks ---- */

static onr_status fail_with_text(text *message)
{
    onr_status status =
        message->has_failed ? fail_memory() : fail(ONR_ERROR_INPUT, "%s", text_string(message));
    text_free(message);
    return status;
}

/* As "float32[batch,3,224,224]", without what is not declared. */
static void print_expectation(text *out, const onr_port *port)
{
    text_print(out, "%s",
               port->type == ONR_TYPE_UNDEFINED ? "any type" : onr_type_name(port->type));
    for (size_t i = 0; i < port->item_count; i++) {
        text_print(out, "%s", i ? " to " : " of ");
        print_expectation(out, &port->items[i]);
    }
    for (int axis = 0; axis < port->rank; axis++) {
        text_print(out, "%s", axis ? "," : "[");
        if (port->sizes[axis] >= 0) {
            text_print(out, "%" PRId64, port->sizes[axis]);
        } else {
            text_print(out, "%s", port->size_names[axis][0] ? port->size_names[axis] : "?");
        }
    }
    text_print(out, "%s", port->rank > 0 ? "]" : (port->rank == 0 ? "[]" : ""));
}

/* Lists the required inputs for which `tensors`, if it is given, has none. Returns their count. */
static size_t print_required(text *out, const onnx_summary *summary,
                             const onr_tensor *const *tensors)
{
    size_t count = 0;
    for (size_t i = 0; i < summary->input_count && !summary->inputs[i].has_default; i++) {
        if (!tensors || (!tensors[i] && summary->inputs[i].type != ONR_TYPE_OPTIONAL)) {
            text_print(out, "%s", count++ ? ", " : "");
            text_quote(out, summary->inputs[i].name);
            text_print(out, " (");
            print_expectation(out, &summary->inputs[i]);
            text_print(out, ")");
        }
    }
    return count;
}

onr_status input_find(const onnx_summary *summary, const char *name, size_t *index)
{
    for (*index = 0; *index < summary->input_count; ++*index) {
        if (strcmp(summary->inputs[*index].name, name) == 0) {
            return ONR_OK;
        }
    }
    text message = {0};
    text_print(&message, "the model has no input ");
    text_quote(&message, name);
    text_print(&message, "; it expects ");
    if (print_required(&message, summary, NULL) == 0) {
        text_print(&message, "none");
    }
    return fail_with_text(&message);
}

static bool has_declared_shape(const onr_port *port, const onr_tensor *tensor)
{
    /* As in ONNX Runtime, a scalar takes any shape: converters write [] for "unknown". */
    bool fits = port->rank <= 0 || port->rank == tensor->rank;
    for (int axis = 0; fits && axis < port->rank; axis++) {
        fits = port->sizes[axis] < 0 || port->sizes[axis] == tensor->shape[axis];
    }
    return fits;
}

/* An item may have any shape: ONNX's own cases declare one for sequences whose items differ. */
static onr_status check_items(const onr_port *port, const onr_tensor *container)
{
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && port->items && i < container->item_count; i++) {
        onr_port declared = port->items[i < port->item_count ? i : 0];
        declared.rank = port->type == ONR_TYPE_SEQUENCE ? -1 : declared.rank;
        status = input_check(&declared, container->items[i]);
        status = status == ONR_OK ? ONR_OK : fail_within(status, "item %zu", i);
    }
    return status;
}

onr_status input_check(const onr_port *port, const onr_tensor *tensor)
{
    if (port->type == ONR_TYPE_OPTIONAL && tensor->type != ONR_TYPE_OPTIONAL) {
        return input_check(&port->items[0], tensor);
    }
    bool has_type = port->type == ONR_TYPE_UNDEFINED || port->type == tensor->type;
    if (has_type && has_declared_shape(port, tensor)) {
        return check_items(port, tensor);
    }
    text message = {0};
    text_print(&message, "input ");
    text_quote(&message, port->name);
    text_print(&message, " has the wrong %s: expected ", has_type ? "shape" : "type");
    print_expectation(&message, port);
    text_print(&message, " but got %s", onr_type_name(tensor->type));
    if (!onr_type_is_container(tensor->type)) {
        text_print_sizes(&message, tensor->rank, tensor->shape);
    }
    return fail_with_text(&message);
}

onr_status inputs_check_complete(const onnx_summary *summary, const onr_tensor *const *tensors)
{
    text missing = {0};
    size_t count = print_required(&missing, summary, tensors);
    if (count == 0) {
        return ONR_OK;
    }
    onr_status status = fail_with_text(&missing);
    return fail_within(status, "missing input%s", count > 1 ? "s" : "");
}

/* ---- Tracing ---- */

typedef struct named_size {
    const char *name;
    dim size;
} named_size;

typedef struct size_names {
    table known;
    arena memory;
} size_names;

/* Axes of one name usually are equal, and then share a symbol. Exporters reuse names carelessly,
 * though, so a difference is no error. */
static dim share_symbol(trace *t, size_names *names, const char *name, dim size)
{
    trace_name_size(t, size, name);
    const named_size *first = table_find_name(&names->known, name);
    if (first) {
        return dim_equal(first->size, size) ? first->size : size;
    }
    named_size *added = arena_copy(&names->memory, &(named_size){name, size}, 1, sizeof *added);
    if (!added || !table_insert_named(&names->known, added)) {
        graph_fail_memory(trace_graph(t));
    }
    return size;
}

static value trace_given(trace *t, size_names *names, size_t index, const onr_port *port,
                         const onr_tensor *tensor)
{
    shape s = shape_from_sizes(trace_graph(t), tensor->rank, tensor->shape);
    for (int axis = 0; axis < s.rank; axis++) {
        if (port->rank > 0 && port->sizes[axis] >= 0) {
            continue;
        }
        s.sizes[axis] = trace_input_size(t, index, axis);
        if (port->rank > 0 && port->size_names[axis][0]) {
            s.sizes[axis] = share_symbol(t, names, port->size_names[axis], s.sizes[axis]);
        }
    }
    return trace_input(t, index, &s);
}

void inputs_trace(const onnx_summary *summary, const onr_tensor *const *tensors, trace *t,
                  value *values)
{
    size_names names = {0};
    for (size_t i = 0; i < summary->input_count; i++) {
        const onr_port *port = &summary->inputs[i];
        value x = tensors[i] ? trace_given(t, &names, i, port, tensors[i]) : NULL;
        bool is_bare = port->type == ONR_TYPE_OPTIONAL &&
                       (x ? x->type != ONR_TYPE_OPTIONAL : !port->has_default);
        values[i] = is_bare ? ir_container(trace_graph(t), ONR_TYPE_OPTIONAL, x != NULL, &x) : x;
    }
    table_free(&names.known);
    arena_free(&names.memory);
}
