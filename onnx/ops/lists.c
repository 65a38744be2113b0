#include "onnx/ops/lists.h"

#include <inttypes.h>
#include <math.h>

#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"

/* ---- Attributes ---- */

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

/* ---- Searching ---- */

/* An open-addressed hash table of the keys' positions. */
typedef struct key_index {
    size_t mask;
    uint32_t slots[]; /* One more than a position, or 0 if empty. */
} key_index;

/* The same bits for numbers that count as equal. */
static uint64_t number_bits(const onr_tensor *numbers, int64_t position)
{
    if (!onr_type_is_floating(numbers->type)) {
        return (uint64_t)tensor_integer(numbers, position);
    }
    double number = tensor_double(numbers, position);
    uint64_t bits = 0;
    if (number != 0) {
        memcpy(&bits, &number, sizeof bits);
    }
    return isnan(number) ? UINT64_MAX : bits;
}

/* The slot that holds an element of x, or else the empty one where it belongs. */
static uint32_t *find_slot(key_index *index, const onr_tensor *keys, const onr_tensor *x,
                           int64_t position)
{
    bool is_text = keys->type == ONR_TYPE_STRING;
    onr_string string = is_text ? tensor_strings(x)[position] : (onr_string){0};
    uint64_t bits = is_text ? hash_bytes(0, string.bytes, string.size) : number_bits(x, position);
    /* Hashed twice, since whole floating-point numbers differ only in their highest bits. */
    for (size_t probe = hash_word(0, hash_word(0, bits));; probe++) {
        uint32_t *slot = &index->slots[probe & index->mask];
        if (*slot == 0 || (is_text ? strings_equal(tensor_strings(keys)[*slot - 1], string)
                                   : number_bits(keys, *slot - 1) == bits)) {
            return slot;
        }
    }
}

static onr_status index_keys(const host_call *job, void **prepared)
{
    const onr_tensor *keys = &job->operands[1];
    size_t capacity = 1;
    while (capacity <= 2 * (size_t)keys->count) {
        capacity *= 2;
    }
    key_index *index = memory_allocate(1, sizeof *index + capacity * sizeof *index->slots);
    if (!index) {
        return fail_memory();
    }
    *prepared = index;
    index->mask = capacity - 1;
    for (int64_t i = 0; i < keys->count; i++) {
        *find_slot(index, keys, keys, i) = (uint32_t)i + 1;
    }
    return ONR_OK;
}

static onr_status search_keys(const host_call *job)
{
    const onr_tensor *x = &job->operands[0];
    const onr_tensor *keys = &job->operands[1];
    int64_t *positions = job->result->data;
    for (int64_t i = 0; i < x->count; i++) {
        int64_t slot = *find_slot(job->prepared, keys, x, i);
        positions[i] = slot > 0 ? slot - 1 : keys->count;
    }
    return ONR_OK;
}

value find_keys(value x, value keys)
{
    static const host_function finder = {"find_keys", search_keys, index_keys, memory_free};
    if (x->type != keys->type) {
        return graph_fail(x->graph, "the input is %s, but is looked up among %s",
                          onr_type_name(x->type), onr_type_name(keys->type));
    }
    if (list_length(keys) > INT32_MAX) {
        return graph_fail_with(x->graph, ONR_ERROR_UNSUPPORTED, "there are more than 2^31 keys");
    }
    return ir_host_call(
        x->graph, &(host_request){&finder, ONR_TYPE_INT64, &x->shape, HOST_OPERANDS(x, keys)});
}
