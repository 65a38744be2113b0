#include "onnx/ops/lists.h"

#include "base/tensor/string_tensor.h"

value copied_constant(graph *g, onr_type type, int64_t count, const void *elements)
{
    onr_tensor *tensor = NULL;
    onr_status status = tensor_allocate(type, 1, &count, &tensor);
    if (status == ONR_OK && count > 0) {
        memcpy(tensor->data, elements, tensor_bytes(tensor));
        status = tensor_own_strings(tensor);
    }
    value constant = status == ONR_OK ? ir_constant(g, tensor) : graph_fail_memory(g);
    onr_tensor_release(tensor);
    return constant;
}

static value elements_of(graph *g, const attribute *given)
{
    if (given->tensor) {
        value whole = ir_constant(g, given->tensor);
        return reshaped(whole, element_count(whole));
    }
    if (given->strings) {
        return copied_constant(g, ONR_TYPE_STRING, given->count, given->strings);
    }
    return given->floats ? copied_constant(g, ONR_TYPE_FLOAT32, given->count, given->floats)
                         : copied_constant(g, ONR_TYPE_INT64, given->count, given->integers);
}

value list_attribute(const call *c, const char *name, onr_type type)
{
    const attribute *given = find_attribute(c, name);
    return given ? elements_of(c->graph, given) : copied_constant(c->graph, type, 0, NULL);
}

value string_constant(graph *g, const char *characters)
{
    const onr_string string = {characters, strlen(characters)};
    return as_scalar(copied_constant(g, ONR_TYPE_STRING, 1, &string));
}

value string_attribute(const call *c, const char *name, const char *fallback)
{
    const attribute *given = find_attribute(c, name);
    return given ? as_scalar(elements_of(c->graph, given)) : string_constant(c->graph, fallback);
}

value chosen_list(const call *c, const char *const *names)
{
    value chosen = NULL;
    const char *chosen_name = NULL;
    for (; *names; names++) {
        const attribute *given = find_attribute(c, *names);
        value list = given ? elements_of(c->graph, given) : NULL;
        if (list && (!chosen || list_length(chosen) == 0)) {
            chosen = list;
            chosen_name = *names;
        } else if (list && list_length(list) > 0) {
            return graph_fail(c->graph, "only one of %s and %s may be given", chosen_name, *names);
        }
    }
    return chosen;
}

value required_list(const call *c, const char *const *names)
{
    value chosen = chosen_list(c, names);
    if (chosen) {
        return chosen;
    }
    text wanted = {0};
    for (int i = 0; names[i]; i++) {
        text_print(&wanted, "%s%s", i > 0 ? " or " : "", names[i]);
    }
    graph_fail(c->graph, "it needs the attribute %s", text_string(&wanted));
    text_free(&wanted);
    return &c->graph->invalid;
}

bool require_length(value list, const char *name, int64_t count, const char *things)
{
    return require_one_each(list, name, dim_constant(list->graph->dims, count), things);
}

bool require_strings(value x, const char *what)
{
    if (x->type != ONR_TYPE_STRING) {
        graph_fail(x->graph, "%s must hold strings, not %s", what, onr_type_name(x->type));
    }
    return !graph_has_failed(x->graph);
}
