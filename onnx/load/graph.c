#include <inttypes.h>
#include <string.h>

#include "base/arithmetic.h"
#include "onnx/load/loader.h"
#include "onnx/trace/custom_operators.h"

enum {
    /* A few kilobytes of functions that each call the next one twice expand without end. This
     * bounds what calls may add to one body, counting nodes and their inputs and outputs. */
    MAX_EXPANSION = 1 << 23
};

/* The main graph or a function, while it is being loaded. */
typedef struct routine {
    const Onnx__FunctionProto *proto; /* NULL for the main graph. */
    onnx_function *loaded;            /* NULL until it is first called. */
    bool is_loading;
    table opsets;
    int64_t own_size;
    int64_t called_size; /* What its calls expand to. */
    int base_depth;      /* The loader's, as it began. */
    int height;          /* How much deeper it goes. */
} routine;

struct scope {
    scope *outer;
    routine *routine;
    onnx_graph *body;
    table names;
    ARRAY(int) reads; /* Of the node that is being loaded. */
};

/* ---- Names ---- */

static onr_status define(loader *l, scope *s, const char *name, int *slot)
{
    if (!name[0]) {
        return fail(ONR_ERROR_FORMAT, "a graph's input has no name");
    }
    if (table_find_name(&s->names, name)) {
        return fail(ONR_ERROR_FORMAT, "duplicate name: \"%.200s\" is defined more than once", name);
    }
    /* Only the main graph's names are needed once the model is loaded. */
    bool is_kept = !s->outer && !s->routine->proto;
    named_slot *entry = arena_allocate(is_kept ? &l->model->memory : &l->scratch, 1, sizeof *entry);
    if (!entry) {
        return fail_memory();
    }
    *slot = s->routine->loaded->slot_count++;
    s->body->end_slot = *slot + 1;
    s->routine->own_size++;
    *entry = (named_slot){is_kept ? keep_string(l, name) : name, *slot};
    return entry->name && table_insert_named(&s->names, entry) ? ONR_OK : fail_memory();
}

/* A name from an outer scope also becomes a read of the node there that holds this subgraph. */
static onr_status resolve(scope *s, const char *name, int *slot)
{
    for (scope *owner = s; owner; owner = owner->outer) {
        const named_slot *entry = table_find_name(&owner->names, name);
        if (entry) {
            *slot = entry->slot;
            return owner == s || array_push(&owner->reads, *slot) ? ONR_OK : fail_memory();
        }
    }
    return fail(ONR_ERROR_FORMAT,
                "\"%.200s\" is undefined: no input, initializer or node has that name", name);
}

/* Lists the tensor that was loaded last, if it is a weight. A function's tensors are not: each of
 * its calls would share them. */
static onr_status list_weight(loader *l, const scope *s, const char *name, const onr_tensor *tensor,
                              int slot)
{
    if (s->routine->proto || !tensor || !onr_type_is_floating(tensor->type) || slot == NO_SLOT) {
        return ONR_OK;
    }
    onnx_model *model = l->model;
    onnx_weight weight = {.name = keep_string(l, name), .tensor = tensor};
    bool is_listed =
        weight.name && array_push(&model->weights, weight) &&
        array_push(&model->weight_places, (weight_place){slot, model->tensors.count - 1});
    return is_listed ? ONR_OK : fail_memory();
}

/* These are not reads: the node traces those tensors again, from its own inputs. */
static onr_status resolve_named_tensors(loader *l, const scope *s, attribute *a)
{
    if (a->reference) {
        return fail(ONR_ERROR_UNSUPPORTED, "a function's caller cannot set \"%.200s\"", a->name);
    }
    int *slots = arena_allocate(&l->model->memory, (size_t)a->count, sizeof *slots);
    a->slots = slots;
    for (int i = 0; slots && i < a->count; i++) {
        const char *name = arena_copy_string(&l->scratch, a->strings[i].bytes, a->strings[i].size);
        if (!name) {
            return fail_memory();
        }
        const named_slot *entry = table_find_name(&s->names, name);
        if (!entry) {
            return fail(s->outer ? ONR_ERROR_UNSUPPORTED : ONR_ERROR_FORMAT,
                        "%s names \"%.200s\", which is not a tensor of the node's own graph",
                        a->name, name);
        }
        slots[i] = entry->slot;
    }
    return slots ? ONR_OK : fail_memory();
}

/* ---- Functions ---- */

typedef struct function_key {
    const char *domain;
    const char *name;
    const char *overload;
} function_key;

static function_key key_of(const Onnx__FunctionProto *proto)
{
    return (function_key){canonical_domain(proto->domain), or_empty(proto->name),
                          or_empty(proto->overload)};
}

static uint64_t hash_key(function_key key)
{
    uint64_t hash = hash_bytes(0, key.domain, strlen(key.domain));
    hash = hash_bytes(hash, key.name, strlen(key.name));
    return hash_bytes(hash, key.overload, strlen(key.overload));
}

static bool has_key(const void *item, const void *wanted)
{
    function_key a = key_of(((const routine *)item)->proto);
    const function_key *b = wanted;
    return strcmp(a.domain, b->domain) == 0 && strcmp(a.name, b->name) == 0 &&
           strcmp(a.overload, b->overload) == 0;
}

static routine *find_function(const loader *l, function_key key)
{
    return table_find(&l->functions, hash_key(key), has_key, &key);
}

static onr_status list_functions(loader *l, const Onnx__ModelProto *proto)
{
    for (size_t i = 0; i < proto->n_functions; i++) {
        function_key key = key_of(proto->functions[i]);
        if (find_function(l, key)) {
            return fail(ONR_ERROR_FORMAT,
                        "duplicate function: \"%.200s\" is defined more than once", key.name);
        }
        routine *r = arena_allocate(&l->scratch, 1, sizeof *r);
        if (!r || !table_insert(&l->functions, hash_key(key), r)) {
            return fail_memory();
        }
        r->proto = proto->functions[i];
    }
    return ONR_OK;
}

static onr_status reach_depth(routine *r, int depth)
{
    if (depth > MAX_NESTING) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "function calls and subgraphs are nested too deeply: the limit is %d levels",
                    MAX_NESTING);
    }
    r->height = (int)larger(r->height, depth - r->base_depth);
    return ONR_OK;
}

static onr_status load_function(loader *l, routine *r, const onnx_node *caller);

static onr_status link_call(loader *l, routine *caller, routine *callee, onnx_node *n)
{
    if (callee->is_loading) {
        return fail(ONR_ERROR_FORMAT, "the function \"%.200s\" is recursive: it calls itself",
                    n->origin.operator_name);
    }
    onr_status status = reach_depth(caller, l->depth + 1);
    if (status == ONR_OK && !callee->loaded) {
        status = load_function(l, callee, n);
    }
    if (status != ONR_OK) {
        return status;
    }
    n->function = callee->loaded;
    caller->called_size += callee->own_size + callee->called_size;
    if (caller->called_size > MAX_EXPANSION) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "calls of the function \"%.200s\" expand past the limit of %d nodes and values",
                    n->origin.operator_name, MAX_EXPANSION);
    }
    return reach_depth(caller, l->depth + 1 + callee->height);
}

static bool declares(const routine *r, const char *name)
{
    for (size_t i = 0; r->proto && i < r->proto->n_attribute; i++) {
        if (strcmp(r->proto->attribute[i], name) == 0) {
            return true;
        }
    }
    return attribute_find(r->loaded->defaults, name) != NULL;
}

static onr_status check_call(const routine *callee, const onnx_node *n)
{
    const onnx_graph *body = &callee->loaded->body;
    if (n->input_count > body->input_count || n->output_count > body->output_count) {
        return fail(ONR_ERROR_FORMAT,
                    "it has %d inputs and %d outputs, but the function has %d and %d",
                    n->input_count, n->output_count, body->input_count, body->output_count);
    }
    for (int i = 0; i < n->attributes.count; i++) {
        if (!declares(callee, n->attributes.items[i].name)) {
            return fail(ONR_ERROR_FORMAT,
                        "unknown attribute \"%.200s\": the function has none such",
                        n->attributes.items[i].name);
        }
    }
    return ONR_OK;
}

/* ---- Nodes ---- */

static const char *node_name(const Onnx__NodeProto *proto)
{
    const char *name = or_empty(proto->name);
    for (size_t i = 0; !name[0] && i < proto->n_output; i++) {
        name = proto->output[i];
    }
    return name;
}

static onr_status define_outputs(loader *l, scope *s, const Onnx__NodeProto *proto, onnx_node *n)
{
    int *outputs = arena_allocate(&l->model->memory, proto->n_output, sizeof *outputs);
    n->origin = (origin){keep_string(l, node_name(proto)), keep_string(l, proto->op_type)};
    if (!outputs || !n->origin.name || !n->origin.operator_name) {
        return fail_memory();
    }
    n->outputs = outputs;
    n->output_count = (int)proto->n_output;
    for (int i = 0; i < n->output_count; i++) {
        outputs[i] = NO_SLOT;
        onr_status status =
            proto->output[i][0] ? define(l, s, proto->output[i], &outputs[i]) : ONR_OK;
        if (status != ONR_OK) {
            return fail_at_origin(status, &n->origin);
        }
    }
    return ONR_OK;
}

static onr_status resolve_inputs(scope *s, const Onnx__NodeProto *proto, onnx_node *n)
{
    s->reads.count = 0;
    n->input_count = (int)proto->n_input;
    for (int i = 0; i < n->input_count; i++) {
        int slot = NO_SLOT;
        onr_status status = proto->input[i][0] ? resolve(s, proto->input[i], &slot) : ONR_OK;
        if (status != ONR_OK) {
            return status;
        }
        if (!array_push(&s->reads, slot)) {
            return fail_memory();
        }
    }
    return ONR_OK;
}

static onr_status find_row(const loader *l, const scope *s, const char *domain, onnx_node *n)
{
    if (!n->origin.operator_name[0]) {
        return fail(ONR_ERROR_FORMAT, "it has no operator type");
    }
    const onr_opset *opset = table_find_name(&s->routine->opsets, domain);
    if (!opset) {
        opset = table_find_name(&l->opsets, domain);
    }
    n->opset = opset ? opset->version : latest_opset_of(domain);
    if (!domain[0] && n->opset < 1) {
        return fail(ONR_ERROR_FORMAT, "opset %" PRId64 " does not exist", n->opset);
    }
    n->row = custom_operators_find(l->model->custom, domain, n->origin.operator_name);
    const operator_row *row = n->row ? NULL : operator_find(domain, n->origin.operator_name);
    if (row && covers_opset(row->since, row->before, n->opset)) {
        n->row = row;
    }
    return ONR_OK;
}

static onr_status check_node(const scope *s, const routine *callee, const onnx_node *n)
{
    for (int i = 0; i < n->attributes.count; i++) {
        const attribute *a = &n->attributes.items[i];
        if (a->reference && !s->routine->proto) {
            return fail(ONR_ERROR_FORMAT,
                        "the attribute \"%.200s\" refers to \"%.200s\" outside any function",
                        a->name, a->reference);
        }
    }
    if (callee) {
        return check_call(callee, n);
    }
    if (!n->row) {
        return ONR_OK;
    }
    onr_status status = operator_check_arity(n);
    return status == ONR_OK ? operator_check_attributes(n, n->attributes) : status;
}

/* For a node that has been checked against its row. */
static onr_status link_attributes(loader *l, const scope *s, const Onnx__NodeProto *proto,
                                  const onnx_node *n)
{
    if (is_operator(n, "Constant") && n->attributes.count == 1) {
        return list_weight(l, s, proto->output[0], n->attributes.items[0].tensor, n->outputs[0]);
    }
    onr_status status = ONR_OK;
    for (int i = 0; status == ONR_OK && i < n->attributes.count; i++) {
        attribute *a = (attribute *)&n->attributes.items[i];
        if (operator_find_rule(n, a->name)->names_tensors) {
            status = resolve_named_tensors(l, s, a);
        }
    }
    return status;
}

static onr_status load_node(loader *l, scope *s, const Onnx__NodeProto *proto, onnx_node *n)
{
    function_key key = {canonical_domain(proto->domain), n->origin.operator_name,
                        or_empty(proto->overload)};
    onr_status status = resolve_inputs(s, proto, n);
    if (status == ONR_OK) {
        status = find_row(l, s, key.domain, n);
    }
    if (status != ONR_OK) {
        return fail_at_origin(status, &n->origin);
    }
    routine *callee = n->row ? NULL : find_function(l, key);
    if (callee) {
        status = link_call(l, s->routine, callee, n);
    }
    if (status == ONR_OK) {
        status = load_attributes(l, callee ? NULL : s, n, proto->attribute, proto->n_attribute,
                                 &n->attributes);
    }
    if (status != ONR_OK) {
        return status;
    }
    n->read_count = (int)s->reads.count;
    n->reads = arena_copy(&l->model->memory, s->reads.items, s->reads.count, sizeof(int));
    if (!n->reads) {
        return fail_memory();
    }
    s->routine->own_size += 1 + n->read_count + n->output_count + n->attributes.count;
    status = check_node(s, callee, n);
    if (status == ONR_OK && n->row && !n->row->custom) {
        status = link_attributes(l, s, proto, n);
    }
    return status == ONR_OK ? count_operator(l, key.domain, n) : fail_at_origin(status, &n->origin);
}

static onr_status load_nodes(loader *l, scope *s, Onnx__NodeProto *const *protos, size_t count)
{
    onnx_node *nodes = arena_allocate(&l->scratch, count, sizeof *nodes);
    onr_status status = nodes ? ONR_OK : fail_memory();
    s->body->node_count = (int)count;
    /* All names first: the nodes may be out of order, and a graph's slots must be consecutive. */
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        status = define_outputs(l, s, protos[i], &nodes[i]);
    }
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        status = load_node(l, s, protos[i], &nodes[i]);
    }
    return status == ONR_OK ? order_nodes(l, s->body, nodes) : status;
}

/* ---- Graphs ---- */

static scope open_scope(scope *outer, routine *r, onnx_graph *body)
{
    body->first_slot = body->end_slot = r->loaded->slot_count;
    return (scope){.outer = outer, .routine = r, .body = body};
}

static void close_scope(scope *s)
{
    table_free(&s->names);
    array_free(&s->reads);
}

static onr_status define_inputs(loader *l, scope *s, char *const *names, size_t count)
{
    s->body->input_count = (int)count;
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        int slot = NO_SLOT;
        status = define(l, s, or_empty(names[i]), &slot);
    }
    return status;
}

static onr_status resolve_outputs(loader *l, scope *s, char *const *names, size_t count)
{
    int *outputs = arena_allocate(&l->model->memory, count, sizeof *outputs);
    if (!outputs) {
        return fail_memory();
    }
    s->body->outputs = outputs;
    s->body->output_count = (int)count;
    s->routine->own_size += (int64_t)count;
    for (size_t i = 0; i < count; i++) {
        onr_status status = resolve(s, or_empty(names[i]), &outputs[i]);
        if (status != ONR_OK) {
            return fail_within(status, "graph output %zu", i);
        }
    }
    return ONR_OK;
}

/* An initializer that is named after an input is that input's default, and shares its slot. */
static onr_status define_initializer(loader *l, scope *s, const char *name, bool *has_default,
                                     int *slot)
{
    const named_slot *entry = table_find_name(&s->names, name);
    int index = entry ? entry->slot - s->body->first_slot : s->body->input_count;
    if (!entry || index >= s->body->input_count || has_default[index]) {
        return define(l, s, name, slot);
    }
    has_default[index] = true;
    *slot = entry->slot;
    return ONR_OK;
}

static onr_status load_initializers(loader *l, scope *s, const Onnx__GraphProto *proto)
{
    size_t dense = proto->n_initializer;
    size_t count = dense + proto->n_sparse_initializer;
    initializer *items = arena_allocate(&l->model->memory, count, sizeof *items);
    bool *has_default = arena_allocate(&l->scratch, proto->n_input, sizeof *has_default);
    onr_status status = items && has_default ? ONR_OK : fail_memory();
    s->body->initializers = items;
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        const Onnx__TensorProto *tensor =
            i < dense ? proto->initializer[i] : proto->sparse_initializer[i - dense]->values;
        const char *name = tensor ? or_empty(tensor->name) : "";
        initializer *item = &items[s->body->initializer_count];
        status = i < dense ? load_weight(l, tensor, name, &item->tensor)
                           : load_sparse_weight(l, proto->sparse_initializer[i - dense], name,
                                                &item->tensor);
        /* Nothing can read one that has no name, but saving still copies its data. */
        if (status != ONR_OK || !name[0]) {
            continue;
        }
        s->body->initializer_count++;
        status = define_initializer(l, s, name, has_default, &item->slot);
        if (status == ONR_OK && item->tensor) {
            l->model->summary.facts.parameter_count += item->tensor->count;
            l->model->summary.facts.parameter_bytes += (int64_t)tensor_bytes(item->tensor);
            status = i < dense ? list_weight(l, s, name, item->tensor, item->slot) : ONR_OK;
        }
    }
    return status;
}

static char **port_names(loader *l, Onnx__ValueInfoProto *const *ports, size_t count)
{
    char **names = arena_allocate(&l->scratch, count, sizeof *names);
    for (size_t i = 0; names && i < count; i++) {
        names[i] = ports[i]->name;
    }
    return names;
}

static onr_status load_graph(loader *l, scope *s, Onnx__GraphProto *proto)
{
    onr_status status = drop_repeated_names(l, proto);
    if (status != ONR_OK) {
        return status;
    }
    char **inputs = port_names(l, proto->input, proto->n_input);
    char **outputs = port_names(l, proto->output, proto->n_output);
    status = inputs && outputs ? define_inputs(l, s, inputs, proto->n_input) : fail_memory();
    if (status == ONR_OK) {
        status = load_initializers(l, s, proto);
    }
    if (status == ONR_OK) {
        status = load_nodes(l, s, proto->node, proto->n_node);
    }
    return status == ONR_OK ? resolve_outputs(l, s, outputs, proto->n_output) : status;
}

onr_status load_subgraph(loader *l, scope *outer, Onnx__GraphProto *proto,
                         const onnx_graph **subgraph)
{
    onnx_graph *body = arena_allocate(&l->model->memory, 1, sizeof *body);
    onr_status status = body ? reach_depth(outer->routine, l->depth + 1) : fail_memory();
    if (status != ONR_OK) {
        return status;
    }
    *subgraph = body;
    scope s = open_scope(outer, outer->routine, body);
    l->depth++;
    status = load_graph(l, &s, proto);
    l->depth--;
    close_scope(&s);
    return status == ONR_OK ? load_subgraph_ports(l, proto, body) : status;
}

static onr_status load_function_body(loader *l, scope *s, const onnx_node *caller)
{
    routine *r = s->routine;
    const Onnx__FunctionProto *proto = r->proto;
    if (proto->n_attribute > MAX_ATTRIBUTES) {
        return fail(ONR_ERROR_UNSUPPORTED, "the function \"%.200s\" has more than %d attributes",
                    caller->origin.operator_name, MAX_ATTRIBUTES);
    }
    const onr_opset *opsets = NULL;
    onnx_node owner = {.origin = caller->origin, .function = r->loaded};
    onr_status status =
        load_opsets(l, proto->opset_import, proto->n_opset_import, &r->opsets, &opsets);
    if (status == ONR_OK) {
        status = load_attributes(l, NULL, &owner, proto->attribute_proto, proto->n_attribute_proto,
                                 &r->loaded->defaults);
    }
    if (status == ONR_OK) {
        status = define_inputs(l, s, proto->input, proto->n_input);
    }
    if (status == ONR_OK) {
        status = load_nodes(l, s, proto->node, proto->n_node);
    }
    return status == ONR_OK ? resolve_outputs(l, s, proto->output, proto->n_output) : status;
}

static onr_status load_function(loader *l, routine *r, const onnx_node *caller)
{
    r->loaded = arena_allocate(&l->model->memory, 1, sizeof *r->loaded);
    if (!r->loaded) {
        return fail_memory();
    }
    scope s = open_scope(NULL, r, &r->loaded->body);
    r->is_loading = true;
    r->base_depth = ++l->depth;
    onr_status status = load_function_body(l, &s, caller);
    l->depth--;
    r->is_loading = false;
    close_scope(&s);
    table_free(&r->opsets);
    return status;
}

onr_status load_main_graph(loader *l, const Onnx__ModelProto *proto)
{
    routine r = {.loaded = &l->model->main};
    scope s = open_scope(NULL, &r, &r.loaded->body);
    onr_status status = list_functions(l, proto);
    if (status == ONR_OK) {
        status = load_graph(l, &s, proto->graph);
    }
    l->model->names = s.names;
    array_free(&s.reads);
    return status;
}
