#include "graph/graph.h"

#include <string.h>

#include "graph/ops/container.h"
#include "graph/rules.h"

/* ---- Identity. Hashing, comparing and writing all go through parts_of(). ---- */

typedef struct span {
    const void *bytes;
    size_t size;
} span;

enum {
    PART_INTEGERS,
    PART_DOUBLES,
    PART_TENSOR,
    /* These two hold pointers to interned objects. */
    PART_OPERANDS,
    PART_SIZES,
    PART_COUNT
};

typedef struct identity {
    span parts[PART_COUNT];
} identity;

static identity parts_of(const recipe *is)
{
    span tensor = {&is->tensor, sizeof(const onr_tensor *)};
    if (is->tensor && is->tensor->count <= SMALL_CONSTANT_ELEMENTS) {
        /* The text of strings is among the integers, and their addresses do not count. */
        const bool has_strings = is->tensor->type == ONR_TYPE_STRING;
        tensor = (span){is->tensor->data, has_strings ? 0 : tensor_bytes(is->tensor)};
    }
    return (identity){{
        [PART_INTEGERS] = {is->integers, (size_t)is->integer_count * sizeof(int64_t)},
        [PART_DOUBLES] = {is->doubles, (size_t)is->double_count * sizeof(double)},
        [PART_TENSOR] = tensor,
        [PART_OPERANDS] = {is->operands, (size_t)is->operand_count * sizeof(value)},
        [PART_SIZES] = {is->sizes, (size_t)is->size_count * sizeof(dim)},
    }};
}

static uint64_t hash_recipe(const recipe *is)
{
    identity whole = parts_of(is);
    uint64_t hash = is->op;
    for (int i = 0; i < PART_COUNT; i++) {
        hash = hash_bytes(hash, whole.parts[i].bytes, whole.parts[i].size);
    }
    return hash;
}

static bool has_recipe(const void *item, const void *key)
{
    const recipe *is = &((value)item)->is;
    identity a = parts_of(is);
    identity b = parts_of(key);
    for (int i = 0; i < PART_COUNT; i++) {
        size_t size = a.parts[i].size;
        if (size != b.parts[i].size ||
            (size > 0 && memcmp(a.parts[i].bytes, b.parts[i].bytes, size) != 0)) {
            return false;
        }
    }
    return is->op == ((const recipe *)key)->op;
}

void recipe_write(text *out, const recipe *is)
{
    identity whole = parts_of(is);
    text_append(out, &is->op, sizeof is->op);
    for (int i = 0; i < PART_COUNT; i++) {
        uint32_t size = (uint32_t)whole.parts[i].size;
        text_append(out, &size, sizeof size);
        if (i < PART_OPERANDS) {
            text_append(out, whole.parts[i].bytes, size);
        }
    }
    for (int i = 0; i < is->operand_count; i++) {
        text_append(out, &is->operands[i]->id, sizeof(int));
    }
    for (int i = 0; i < is->size_count; i++) {
        text_append(out, &is->sizes[i]->id, sizeof(int));
    }
}

/* ---- Interning ---- */

static void fill_unused_sizes(const graph *g, shape *s)
{
    for (int axis = s->rank; axis < MAX_RANK; axis++) {
        s->sizes[axis] = g->dims->one;
    }
}

static bool depends_on_nothing(const recipe *is)
{
    const opcode op = is->op;
    bool is_constant = op != OP_INPUT && op != OP_RELAY && op != OP_CONTAINER &&
                       op != OP_PARAMETER && op != OP_BODY;
    for (int i = 0; i < is->operand_count; i++) {
        is_constant &= is->operands[i]->is_constant;
    }
    for (int i = 0; i < is->size_count; i++) {
        is_constant &= dim_is_constant(is->sizes[i]);
    }
    return is_constant;
}

static int find_newest_parameter(const recipe *is, int id)
{
    int newest = is->op == OP_PARAMETER ? id + 1 : 0;
    for (int i = 0; is->op != OP_BODY && i < is->operand_count; i++) {
        int other = is->operands[i]->newest_parameter;
        newest = other > newest ? other : newest;
    }
    return newest;
}

static void refuse_containers(const recipe *is)
{
    for (int i = 0; is->op != OP_CONTAINER && i < is->operand_count; i++) {
        require_tensor(is->operands[i]);
    }
}

/* Binding checks the sizes of later runs; this check gives the first run a message that names the
 * node. */
static void check_present_size(const node *n)
{
    int64_t sizes[MAX_RANK];
    for (int axis = 0; axis < n->shape.rank; axis++) {
        sizes[axis] = n->shape.sizes[axis]->present;
    }
    int64_t count = 0;
    if (tensor_count_elements(n->shape.rank, sizes, &count) != ONR_OK) {
        graph_fail(n->graph, "the result would have the shape %s: %s",
                   shape_text(&n->shape).characters, onr_last_error());
    }
}

static value store(graph *g, node made, uint64_t hash)
{
    recipe *is = &made.is;
    is->operands = arena_copy(&g->memory, is->operands, (size_t)is->operand_count, sizeof(value));
    is->integers = arena_copy(&g->memory, is->integers, (size_t)is->integer_count, sizeof(int64_t));
    is->doubles = arena_copy(&g->memory, is->doubles, (size_t)is->double_count, sizeof(double));
    is->sizes = arena_copy(&g->memory, is->sizes, (size_t)is->size_count, sizeof(dim));
    node *stored = arena_copy(&g->memory, &made, 1, sizeof made);
    if (!is->operands || !is->integers || !is->doubles || !is->sizes || !stored ||
        !array_push(&g->nodes, stored)) {
        return graph_fail_memory(g);
    }
    (void)onr_tensor_retain(is->tensor);
    return table_insert(&g->interned, hash, stored) ? stored : graph_fail_memory(g);
}

value graph_intern(graph *g, const recipe *wanted)
{
    if (graph_has_failed(g)) {
        return &g->invalid;
    }
    uint64_t hash = hash_recipe(wanted);
    value found = table_find(&g->interned, hash, has_recipe, wanted);
    if (found) {
        return found;
    }
    value first = wanted->operand_count > 0 ? wanted->operands[0] : &g->invalid;
    node made = {
        .is = *wanted,
        .graph = g,
        .id = (int)g->nodes.count,
        .type = first->type,
        .shape = first->shape,
        .is_constant = depends_on_nothing(wanted),
        .newest_parameter = find_newest_parameter(wanted, (int)g->nodes.count),
        .origin = g->dims->origin,
    };
    g->dims->last_decision_was_symbolic = false;
    refuse_containers(wanted);
    if (rules_of(wanted->op)->infer && !graph_has_failed(g)) {
        rules_of(wanted->op)->infer(&made);
    }
    fill_unused_sizes(g, &made.shape);
    check_present_size(&made);
    g->dims->last_decision_was_symbolic = false;
    return graph_has_failed(g) ? &g->invalid : store(g, made, hash);
}

value graph_find(const graph *g, const recipe *wanted)
{
    return table_find(&g->interned, hash_recipe(wanted), has_recipe, wanted);
}

value graph_rebuild(graph *g, value like, const value *operands)
{
    /* Most nodes pass through a rewrite unchanged, and in a large graph a hash look-up misses the
     * CPU's cache. */
    bool is_same = like->graph == g && !graph_has_failed(g);
    for (int i = 0; is_same && i < like->is.operand_count; i++) {
        is_same = operands[i] == operand(like, i);
    }
    if (is_same) {
        return like;
    }
    recipe wanted = like->is;
    wanted.operands = operands;
    return graph_intern(g, &wanted);
}

/* ---- The graph itself ---- */

onr_status graph_create(dim_table *dims, graph **created)
{
    graph *g = memory_allocate(1, sizeof *g);
    *created = g;
    if (!g) {
        return fail_memory();
    }
    g->dims = dims;
    g->invalid = (node){.is.op = OP_INVALID, .graph = g, .id = -1, .type = ONR_TYPE_FLOAT32};
    fill_unused_sizes(g, &g->invalid.shape);
    return ONR_OK;
}

void graph_free(graph *g)
{
    if (!g) {
        return;
    }
    for (size_t i = 0; i < g->nodes.count; i++) {
        onr_tensor_release((onr_tensor *)g->nodes.items[i]->is.tensor);
    }
    array_free(&g->nodes);
    table_free(&g->interned);
    arena_free(&g->memory);
    memory_free(g);
}

void graph_set_origin(graph *g, const origin *place)
{
    g->dims->origin = place;
    g->dims->last_decision_was_symbolic = false;
}

static void record(graph *g, onr_status status, const char *format, va_list arguments)
    PRINTF_LIKE(3, 0);

static void record(graph *g, onr_status status, const char *format, va_list arguments)
{
    if (!graph_has_failed(g)) {
        error_set_list(format, arguments);
        dim_table_fail(g->dims, status, onr_last_error());
    }
}

value graph_fail(graph *g, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    record(g, g->dims->last_decision_was_symbolic ? ONR_ERROR_INPUT : ONR_ERROR_FORMAT, format,
           arguments);
    va_end(arguments);
    return &g->invalid;
}

value graph_fail_with(graph *g, onr_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    record(g, status, format, arguments);
    va_end(arguments);
    return &g->invalid;
}

value graph_fail_memory(graph *g)
{
    return graph_fail_with(g, ONR_ERROR_MEMORY, "%s", memory_shortage());
}

onr_status graph_status(const graph *g)
{
    return failure_report(&g->dims->failure);
}
