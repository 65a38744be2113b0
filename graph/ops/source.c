/* Source nodes: inputs, constants, sizes, iota and random numbers. */
#include <math.h>

#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"
#include "graph/build.h"
#include "graph/rules.h"

static void infer_source(node *n)
{
    n->type = (onr_type)n->is.integers[0];
    int rank = n->is.op == OP_SIZES ? (int)n->is.integers[1] : n->is.size_count;
    n->shape = shape_from_dims(n->graph, rank, n->is.sizes);
    if (onr_type_size(n->type) == 0) {
        graph_fail_with(n->graph, ONR_ERROR_UNSUPPORTED, "the type %s is not supported",
                        onr_type_name(n->type));
    }
}

const rules input_rules = {.name = "input", .infer = infer_source, .has_no_derivative = true};
const rules constant_rules = {.name = "constant", .infer = infer_source, .has_no_derivative = true};
const rules sizes_rules = {.name = "sizes", .infer = infer_source, .has_no_derivative = true};
const rules iota_rules = {.name = "iota", .infer = infer_source, .has_no_derivative = true};
const rules random_rules = {.name = "random",
                            .infer = infer_source,
                            .has_no_derivative = true,
                            .integers_label = "type_and_stream"};

value ir_input(graph *g, int64_t index, onr_type type, const shape *s)
{
    const int64_t integers[] = {type, index};
    return graph_intern(g, &(recipe){.op = OP_INPUT,
                                     .integer_count = 2,
                                     .integers = integers,
                                     .size_count = s->rank,
                                     .sizes = s->sizes});
}

static value constant_with(graph *g, const onr_tensor *tensor, int count, const int64_t *integers)
{
    shape s = shape_from_sizes(g, tensor->rank, tensor->shape);
    return graph_intern(g, &(recipe){.op = OP_CONSTANT,
                                     .integer_count = count,
                                     .integers = integers,
                                     .size_count = s.rank,
                                     .sizes = s.sizes,
                                     .tensor = tensor});
}

static size_t words_for(onr_string string)
{
    return (string.size + sizeof(int64_t) - 1) / sizeof(int64_t);
}

/* The same address may hold other text later, so each string's size and text follow the type among
 * the integers. */
static value small_string_constant(graph *g, const onr_tensor *tensor)
{
    const onr_string *strings = tensor_strings(tensor);
    size_t count = 1;
    for (int64_t i = 0; i < tensor->count; i++) {
        count += 1 + words_for(strings[i]);
    }
    int64_t *integers = count <= INT32_MAX ? memory_allocate(count, sizeof *integers) : NULL;
    if (!integers) {
        return graph_fail_memory(g);
    }
    int64_t *next = integers;
    *next++ = tensor->type;
    for (int64_t i = 0; i < tensor->count; i++) {
        *next++ = (int64_t)strings[i].size;
        if (strings[i].size > 0) {
            memcpy(next, strings[i].bytes, strings[i].size);
        }
        next += words_for(strings[i]);
    }
    value constant = constant_with(g, tensor, (int)count, integers);
    memory_free(integers);
    return constant;
}

value ir_constant(graph *g, const onr_tensor *tensor)
{
    if (tensor->type == ONR_TYPE_STRING && tensor->count <= SMALL_CONSTANT_ELEMENTS) {
        return small_string_constant(g, tensor);
    }
    return constant_with(g, tensor, 1, &(int64_t){tensor->type});
}

/* A constant whose elements are converted from those of `source_type`. */
static value converted_constant(graph *g, onr_type type, int rank, const int64_t *sizes,
                                onr_type source_type, const void *elements)
{
    onr_tensor *tensor = NULL;
    onr_status status = tensor_allocate(type, rank, sizes, &tensor);
    if (status != ONR_OK) {
        return graph_fail_with(g, status, "%s", onr_last_error());
    }
    convert_elements(source_type, elements, 1, type, tensor->data, 1, tensor->count);
    value constant = ir_constant(g, tensor);
    onr_tensor_release(tensor);
    return constant;
}

value ir_number(graph *g, onr_type type, double number)
{
    /* An epsilon or a factor may lie outside a 16-bit float's range. */
    if (is_half(type) && isfinite(number) && type_round(type, number) != number) {
        return ir_cast(converted_constant(g, ONR_TYPE_FLOAT32, 0, NULL, ONR_TYPE_FLOAT64, &number),
                       type);
    }
    return converted_constant(g, type, 0, NULL, ONR_TYPE_FLOAT64, &number);
}

value ir_integer(graph *g, onr_type type, int64_t integer)
{
    return converted_constant(g, type, 0, NULL, ONR_TYPE_INT64, &integer);
}

value ir_converted_constant(value x, onr_type type)
{
    const onr_tensor *tensor = x->is.tensor;
    return converted_constant(x->graph, type, tensor->rank, tensor->shape, x->type, tensor->data);
}

value ir_scalar(value like, double number)
{
    return ir_number(like->graph, like->type, number);
}

value ir_full_like(value like, double number)
{
    return ir_broadcast(ir_scalar(like, number), &like->shape);
}

value ir_random(value seed, int64_t stream, onr_type type, const shape *s)
{
    if (!onr_type_is_floating(type)) {
        return graph_fail(seed->graph, "random numbers cannot be %s", onr_type_name(type));
    }
    const int64_t integers[] = {type, stream};
    return graph_intern(seed->graph, &(recipe){.op = OP_RANDOM,
                                               .operand_count = 1,
                                               .operands = &seed,
                                               .integer_count = 2,
                                               .integers = integers,
                                               .size_count = s->rank,
                                               .sizes = s->sizes});
}

value ir_known_tensor(graph *g, onr_type type, const shape *s, const dim *elements)
{
    int64_t count = shape_product(g, s, 0, s->rank)->present;
    if (count > SMALL_CONSTANT_ELEMENTS) {
        return graph_fail_with(g, ONR_ERROR_UNSUPPORTED, "a list of sizes is longer than %d",
                               SMALL_CONSTANT_ELEMENTS);
    }
    dim sizes[MAX_RANK + SMALL_CONSTANT_ELEMENTS];
    int64_t numbers[SMALL_CONSTANT_ELEMENTS];
    bool is_constant = true;
    for (int axis = 0; axis < s->rank; axis++) {
        sizes[axis] = s->sizes[axis];
    }
    for (int i = 0; i < count; i++) {
        sizes[s->rank + i] = elements[i];
        numbers[i] = elements[i]->present;
        is_constant &= dim_is_constant(elements[i]);
    }
    int64_t fixed[MAX_RANK];
    if (is_constant && shape_is_static(s, fixed)) {
        return converted_constant(g, type, s->rank, fixed, ONR_TYPE_INT64, numbers);
    }
    const int64_t integers[] = {type, s->rank};
    return graph_intern(g, &(recipe){.op = OP_SIZES,
                                     .integer_count = 2,
                                     .integers = integers,
                                     .size_count = s->rank + (int)count,
                                     .sizes = sizes});
}

value ir_sizes(graph *g, int count, const dim *sizes)
{
    shape s = shape_from_sizes(g, 1, &(int64_t){count});
    return ir_known_tensor(g, ONR_TYPE_INT64, &s, sizes);
}

value ir_size(graph *g, dim size)
{
    return ir_known_tensor(g, ONR_TYPE_INT64, &g->invalid.shape, &size);
}

value ir_size_as(graph *g, onr_type type, dim size)
{
    return ir_cast(ir_size(g, size), type);
}

value ir_size_like(value like, dim size)
{
    return ir_size_as(like->graph, like->type, size);
}

value ir_iota(graph *g, dim count)
{
    const int64_t type = ONR_TYPE_INT64;
    return ir_node(g, &(recipe){.op = OP_IOTA,
                                .integer_count = 1,
                                .integers = &type,
                                .size_count = 1,
                                .sizes = &count});
}

bool ir_known_scalar(value x, double *number)
{
    while (is_view(x->is.op) || is_storage_cast(x)) {
        x = operand(x, 0);
    }
    if (x->is.op != OP_CONSTANT || x->is.tensor->count != 1 || !type_is_computable(x->type)) {
        return false;
    }
    *number = tensor_double(x->is.tensor, 0);
    return true;
}

bool ir_is_uniformly(value x, double wanted)
{
    double number = 0;
    return ir_known_scalar(x, &number) && number == wanted;
}
