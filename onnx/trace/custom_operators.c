#include "onnx/trace/custom_operators.h"

#include "graph/ops/host/custom.h"
#include "onnx/load/loader.h"
#include "onnx/trace/call.h"

/* ---- Attributes ---- */

/* Lists of numbers or strings that have no tensor of their own. */
static value list_as_constant(graph *g, const attribute *a)
{
    const onr_type type =
        a->strings ? ONR_TYPE_STRING : (a->integers ? ONR_TYPE_INT64 : ONR_TYPE_FLOAT32);
    const void *elements = a->strings    ? (const void *)a->strings
                           : a->integers ? (const void *)a->integers
                                         : a->floats;
    const int rank = a->type >= ATTRIBUTE_FLOATS;
    onr_tensor *lent = NULL;
    onr_tensor *copy = NULL;
    onr_status status = tensor_within(NULL, elements, type, rank, &(int64_t){a->count}, &lent);
    status = status == ONR_OK ? tensor_copy_to(NULL, lent, &copy) : status;
    value constant = status == ONR_OK ? ir_constant(g, copy) : graph_fail_memory(g);
    onr_tensor_release(lent);
    onr_tensor_release(copy);
    return constant;
}

static value attribute_as_constant(graph *g, const attribute *a)
{
    if (a->tensor) {
        return ir_constant(g, a->tensor);
    }
    if (a->strings || a->integers || a->floats) {
        return list_as_constant(g, a);
    }
    return graph_fail_with(
        g, ONR_ERROR_UNSUPPORTED,
        "the attribute \"%.200s\" is %s, which a custom operator cannot be given", a->name,
        attribute_type_name(a->type));
}

/* ---- Shapes ----
 *
 * The shape function runs as a part of the plan, and its answer is forced. So the sizes that it
 * gives are symbols, and new sizes need no new plan. */

/* Sets the request's count of outputs to that of the answer. NULL if the graph fails. */
static const dim *ask_shapes(const call *c, custom_request *wanted)
{
    const int length = declared_fields_of(wanted->output_count);
    dim *answer = call_allocate(c, (size_t)length, sizeof(dim));
    if (!answer ||
        !trace_force_sizes(c->trace, ir_custom_shapes(c->graph, wanted), answer, length)) {
        return NULL;
    }
    const int count = (int)dim_value(answer[0]);
    if (count == wanted->output_count) {
        return answer;
    }
    wanted->output_count = count;
    return ask_shapes(c, wanted);
}

/* Most outputs keep an axis of an input, and later nodes do better for knowing it. A guard covers
 * the case that they are equal only by chance. */
static dim known_size(const call *c, dim size, int axis)
{
    for (int i = 0; !dim_is_constant(size) && i < c->input_count; i++) {
        value x = c->inputs[i];
        if (x && axis < x->shape.rank && x->shape.sizes[axis]->present == size->present &&
            dim_equal(x->shape.sizes[axis], size)) {
            return x->shape.sizes[axis];
        }
    }
    return size;
}

static host_result read_declared(const call *c, const dim *declared)
{
    host_result output = {(onr_type)dim_value(declared[DECLARED_TYPE]), {0}};
    const int rank = (int)dim_value(declared[DECLARED_RANK]);
    for (int axis = 0; axis < rank; axis++) {
        shape_append(c->graph, &output.shape, known_size(c, declared[DECLARED_SIZES + axis], axis));
    }
    return output;
}

/* ---- The node ---- */

static int listed_outputs(const call *c)
{
    int count = c->output_count;
    while (count > 1 && c->node->outputs[count - 1] == NO_SLOT) {
        count--;
    }
    return count;
}

static value build_outputs(const call *c, custom_request *wanted)
{
    const dim *answer = ask_shapes(c, wanted);
    host_result *outputs = call_allocate(c, (size_t)wanted->output_count, sizeof *outputs);
    if (!answer || !outputs) {
        return &c->graph->invalid;
    }
    for (int i = 0; i < wanted->output_count; i++) {
        outputs[i] = read_declared(c, answer + declared_fields_of(i));
    }
    value first = ir_custom_call(c->graph, wanted, outputs);
    for (int i = 1; i < listed_outputs(c); i++) {
        set_output(c, i, host_sibling(first, i));
    }
    return first;
}

static value build_custom(const call *c)
{
    const int count = c->attributes.count;
    value *attributes = call_allocate(c, (size_t)count, sizeof(value));
    const char **names = call_allocate(c, (size_t)count, sizeof(char *));
    if (!attributes || !names) {
        return &c->graph->invalid;
    }
    for (int i = 0; i < count; i++) {
        attributes[i] = attribute_as_constant(c->graph, &c->attributes.items[i]);
        names[i] = c->attributes.items[i].name;
    }
    return build_outputs(c, &(custom_request){c->row->custom, c->input_count, c->inputs,
                                              listed_outputs(c), count, attributes, names});
}

/* ---- Sets ---- */

struct custom_operators {
    atomic_int references;
    custom_operators *earlier; /* A reference. */
    custom_definition definition;
    operator_row row;
    char names[]; /* The domain, and then the name. */
};

onr_status custom_operators_add(custom_operators **set, const onr_custom_operator *given)
{
    static atomic_int_fast64_t last_serial;
    if (!given->name || !given->name[0] || !given->shape || !given->compute) {
        return fail(ONR_ERROR_ARGUMENT,
                    "a custom operator needs a name, a shape function and a compute function");
    }
    const char *domain = canonical_domain(given->domain);
    custom_operators *added =
        memory_allocate(1, sizeof *added + strlen(domain) + strlen(given->name) + 2);
    if (!added) {
        return fail_memory();
    }
    char *name = stpcpy(added->names, domain) + 1;
    (void)stpcpy(name, given->name);
    atomic_init(&added->references, 1);
    added->earlier = *set;
    added->definition = (custom_definition){*given, atomic_fetch_add(&last_serial, 1)};
    added->definition.given.domain = added->names;
    added->definition.given.name = name;
    /* No input is required, so the class is not checked. It only says that this is arithmetic. */
    added->row = (operator_row){OPERATOR(name, 0, NUMERIC, 0, MANY, build_custom),
                                .extra_outputs = MANY, .domain = added->names,
                                .has_optional_inputs = true, .custom = &added->definition};
    *set = added;
    return ONR_OK;
}

custom_operators *custom_operators_retain(custom_operators *set)
{
    if (set) {
        atomic_fetch_add(&set->references, 1);
    }
    return set;
}

void custom_operators_release(custom_operators *set)
{
    while (set && atomic_fetch_sub(&set->references, 1) == 1) {
        custom_operators *earlier = set->earlier;
        memory_free(set);
        set = earlier;
    }
}

const operator_row *custom_operators_find(const custom_operators *set, const char *domain,
                                          const char *name)
{
    while (set && (strcmp(set->row.domain, domain) != 0 || strcmp(set->row.name, name) != 0)) {
        set = set->earlier;
    }
    return set ? &set->row : NULL;
}
