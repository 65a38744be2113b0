#include "graph/computation.h"

#include "graph/build.h"
#include "graph/rules.h"

value_list computation_walk(const computation *c)
{
    return walk(c->graph, c->outputs.items, c->outputs.count, NULL, NULL);
}

/* The nodes of a walk, and what each has become in another graph. */
typedef struct translation {
    graph *target;
    value_list order;
    value_list images;
    value_list operands;
    ARRAY(dim) sizes;
} translation;

static value image_of(const translation *t, value x)
{
    size_t position = walk_position_before(&t->order, t->images.count, x);
    return position < t->images.count ? t->images.items[position] : &t->target->invalid;
}

/* Valid until the next call. NULL fails the graph. */
static const value *images_of_operands(translation *t, value x)
{
    if (!array_reserve(&t->operands, (size_t)x->is.operand_count + 1)) {
        graph_fail_memory(t->target);
        return NULL;
    }
    for (int i = 0; i < x->is.operand_count; i++) {
        t->operands.items[i] = image_of(t, operand(x, i));
    }
    return t->operands.items;
}

static void translation_free(translation *t)
{
    array_free(&t->order);
    array_free(&t->images);
    array_free(&t->operands);
    array_free(&t->sizes);
}

/* ---- Extraction ---- */

static value copy_as_input(translation *t, dim_copier *copier, value x, int64_t index)
{
    shape s = x->shape;
    for (int axis = 0; axis < s.rank; axis++) {
        s.sizes[axis] = dim_copy(copier, s.sizes[axis]);
    }
    return ir_input(t->target, index, x->type, &s);
}

static value copy_node(translation *t, dim_copier *copier, value x)
{
    if (x->is.op == OP_MARK) {
        return image_of(t, operand(x, 0));
    }
    if (!array_reserve(&t->sizes, (size_t)x->is.size_count + 1)) {
        return graph_fail_memory(t->target);
    }
    dim *sizes = t->sizes.items;
    for (int i = 0; i < x->is.size_count; i++) {
        sizes[i] = dim_copy(copier, x->is.sizes[i]);
    }
    if (x->is.op == OP_RELAY) {
        shape s = shape_from_dims(t->target, x->shape.rank, sizes);
        return ir_reshape(image_of(t, operand(x, 0)), &s);
    }
    recipe wanted = x->is;
    wanted.sizes = sizes;
    wanted.operands = images_of_operands(t, x);
    return graph_intern(t->target, &wanted);
}

onr_status computation_extract(graph *source, const value *outputs, size_t count,
                               walk_boundary *is_boundary, void *argument, computation *copy,
                               extraction *links)
{
    *copy = (computation){0};
    *links = (extraction){0};
    onr_status status = dim_table_create(&copy->dims);
    if (status == ONR_OK) {
        status = graph_create(copy->dims, &copy->graph);
    }
    if (status != ONR_OK) {
        return status;
    }
    translation t = {.target = copy->graph};
    t.order = walk(source, outputs, count, is_boundary, argument);
    if (graph_has_failed(source)) {
        return graph_status(source);
    }
    dim_copier copier = {.target = copy->dims, .applies_merges = true};
    for (size_t i = 0; i < t.order.count; i++) {
        value x = t.order.items[i];
        bool is_input = x->is.op == OP_INPUT || (is_boundary && is_boundary(argument, x));
        graph_set_origin(t.target, x->origin);
        const int64_t index = (int64_t)links->inputs.count;
        if (is_input && !array_push(&links->inputs, x)) {
            graph_fail_memory(t.target);
        }
        value_list_append(&t.images, is_input ? copy_as_input(&t, &copier, x, index)
                                              : copy_node(&t, &copier, x));
    }
    for (size_t i = 0; i < count; i++) {
        value_list_append(&copy->outputs, image_of(&t, outputs[i]));
    }
    links->symbols = dim_copier_finish(&copier);
    translation_free(&t);
    return graph_status(copy->graph);
}

typedef struct numbering {
    input_numbering *number_of;
    void *argument;
} numbering;

static bool has_number(void *argument, value x)
{
    const numbering *inputs = argument;
    return inputs->number_of(inputs->argument, x) >= 0;
}

value computation_import(graph *target, value x, input_numbering *number_of, void *argument)
{
    const origin *place = target->dims->origin;
    translation t = {.target = target};
    dim_copier copier = {.target = target->dims, .applies_merges = true, .keeps_symbols = true};
    if (!walk_from(&x, 1, has_number, &(numbering){number_of, argument}, &t.order)) {
        graph_fail_memory(target);
    }
    for (size_t i = 0; i < t.order.count && !graph_has_failed(target); i++) {
        value next = t.order.items[i];
        const int64_t index = number_of(argument, next);
        graph_set_origin(target, next->origin);
        value_list_append(&t.images, index >= 0 ? copy_as_input(&t, &copier, next, index)
                                                : copy_node(&t, &copier, next));
    }
    value image = image_of(&t, x);
    graph_set_origin(target, place);
    (void)dim_copier_finish(&copier);
    translation_free(&t);
    return image;
}

void computation_free(computation *c)
{
    graph_free(c->graph);
    dim_table_free(c->dims);
    array_free(&c->outputs);
    *c = (computation){0};
}

void extraction_free(extraction *links)
{
    array_free(&links->inputs);
    array_free(&links->symbols);
}

void computation_write(text *out, const computation *c)
{
    dim_table_write(out, c->dims);
    text_append(out, &c->graph->nodes.count, sizeof(size_t));
    for (size_t i = 0; i < c->graph->nodes.count; i++) {
        recipe_write(out, &c->graph->nodes.items[i]->is);
    }
    for (size_t i = 0; i < c->outputs.count; i++) {
        text_append(out, &c->outputs.items[i]->id, sizeof(int));
    }
}

/* ---- Rewriting ---- */

void rewrite_within(graph *target, size_t count, value *values, walk_boundary *is_outside,
                    rewrite_rule *rule, void *argument)
{
    const origin *place = target->dims->origin;
    translation t = {.target = target};
    t.order = walk(target, values, count, is_outside, argument);
    for (size_t i = 0; i < t.order.count && !graph_has_failed(target); i++) {
        value x = t.order.items[i];
        graph_set_origin(target, x->origin);
        value rebuilt = is_outside(argument, x)
                            ? x
                            : ir_tidy(graph_rebuild(target, x, images_of_operands(&t, x)));
        value_list_append(&t.images, rule(argument, x, rebuilt));
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = image_of(&t, values[i]);
    }
    graph_set_origin(target, place);
    translation_free(&t);
}

typedef struct recent_rewrite {
    int first_id; /* First, for is_built_before(). */
    rewrite_rule *rule;
    void *argument;
} recent_rewrite;

static value rewrite_if_recent(void *argument, value original, value rebuilt)
{
    const recent_rewrite *r = argument;
    return original->id < r->first_id ? original : r->rule(r->argument, original, rebuilt);
}

void rewrite_values(graph *target, size_t count, value *values, int first_id, rewrite_rule *rule,
                    void *argument)
{
    rewrite_within(target, count, values, is_built_before, rewrite_if_recent,
                   &(recent_rewrite){first_id, rule, argument});
}

void computation_rewrite(computation *c, rewrite_rule *rule, void *argument)
{
    graph *target = NULL;
    if (graph_create(c->dims, &target) != ONR_OK ||
        !table_reserve(&target->interned, c->graph->nodes.count)) {
        graph_free(target);
        graph_fail_memory(c->graph);
        return;
    }
    rewrite_values(target, c->outputs.count, c->outputs.items, 0, rule, argument);
    graph_free(c->graph);
    c->graph = target;
}
