/* Exporters store equal tensors once, so the ones and zeros of every fresh norm become one weight.
 * This gives each of the source model's tensors an initializer of its own again. */
#include <string.h>

#include "onnx/weights/roles.h"

/* A weight that training would change. */
typedef struct candidate {
    const char *name;
    const onr_tensor *tensor;
    tensor_source source;
    bool is_uniform;
    const char *original_key; /* The key of the readers that go on reading the weight itself. */
    struct copy *last_copy;
} candidate;

/* The readers of a weight that mean one tensor of the source model. */
typedef struct copy {
    const char *key; /* Unique among all the weights'. */
    const char *name;
    Onnx__TensorProto *stored;
    struct copy *earlier;
} copy;

typedef struct reader {
    const char *name; /* Of the tensor that it reads. */
    const Onnx__NodeProto *node;
} reader;

typedef struct separator {
    model_editor *editor;
    provenance origins;
    table candidates;
    table copies;
    table first_readers;
} separator;

static bool has_operator(const Onnx__NodeProto *n, const char *name)
{
    return strcmp(or_empty(n->op_type), name) == 0;
}

static bool is_model_input(const onnx_model *model, const char *name)
{
    const named_slot *entry = table_find_name(&model->names, name);
    return entry && entry->slot < model->main.body.input_count;
}

static void list_candidates(separator *s, const onnx_model *model, const weight_analysis *analyses)
{
    for (size_t i = 0; i < model->weights.count; i++) {
        const onnx_weight *weight = &model->weights.items[i];
        const tensor_source source = provenance_of_tensor(&s->origins, weight->name);
        if (analyses[i].role != WEIGHT_OTHER && analyses[i].reader_count > 1 &&
            source.is_initializer && !weight->is_added && !is_model_input(model, weight->name) &&
            owns_slot(&model->main.body, model->weight_places.items[i].slot)) {
            const candidate found = {weight->name, weight->tensor, source,
                                     .is_uniform = tensor_is_uniform(weight->tensor)};
            (void)editor_insert_named(s->editor, &s->candidates, &found, sizeof found);
        }
    }
}

/* ---- Which source tensor a reader means ---- */

/* The TorchScript exporter leaves an Identity in the place of each tensor that it merged. */
static bool is_alias(const separator *s, const Onnx__NodeProto *n)
{
    return s->origins.is_from_pytorch && has_operator(n, "Identity") &&
           strncmp(or_empty(n->name), "Identity_", strlen("Identity_")) == 0;
}

static void list_first_readers(separator *s, const Onnx__GraphProto *g)
{
    for (size_t i = 0; i < g->n_node; i++) {
        for (size_t input = 0; !is_alias(s, g->node[i]) && input < g->node[i]->n_input; input++) {
            const reader found = {g->node[i]->input[input], g->node[i]};
            if (!table_find_name(&s->first_readers, found.name)) {
                (void)editor_insert_named(s->editor, &s->first_readers, &found, sizeof found);
            }
        }
    }
}

static const char *module_that_reads(const separator *s, const char *name)
{
    const reader *first = table_find_name(&s->first_readers, name);
    return first ? provenance_of_node(&s->origins, first->node) : NULL;
}

/* A folded weight has no name of its own, and is folded again for each call of its module. */
static const char *meaning_of_alias(const separator *s, const candidate *c, const char *alias)
{
    const char *module = is_anonymous_tensor(alias) ? module_that_reads(s, alias) : alias;
    return module || !c->is_uniform ? module : alias;
}

/* A key that is the same for the readers that mean one tensor, or NULL if there is no telling. Sets
 * *name if that tensor's name is known. */
static const char *meaning_of(separator *s, const candidate *c, const Onnx__NodeProto *n,
                              size_t input, const char **name)
{
    if (is_alias(s, n)) {
        return meaning_of_alias(s, c, n->output[0]);
    }
    *name = c->source.parameter ? provenance_of_input(&s->origins, n, input) : NULL;
    if (*name || !(c->is_uniform || is_anonymous_tensor(c->name))) {
        return *name;
    }
    /* A fresh batch norm's scale equals its variance, and its bias its mean. */
    const char *module = provenance_of_node(&s->origins, n);
    const bool is_statistic = has_operator(n, "BatchNormalization") && input >= 3;
    return is_statistic ? editor_text(s->editor, "%s statistic", module ? module : "") : module;
}

/* The weight stays with the readers that it is named for, and otherwise with its first. */
static void choose_original_readers(separator *s, const Onnx__GraphProto *g)
{
    for (size_t i = 0; i < g->n_node; i++) {
        for (size_t input = 0; !is_alias(s, g->node[i]) && input < g->node[i]->n_input; input++) {
            candidate *c = table_find_name(&s->candidates, g->node[i]->input[input]);
            const char *name = NULL;
            const char *key = c ? meaning_of(s, c, g->node[i], input, &name) : NULL;
            if (c && (!c->original_key || (name && name == c->source.parameter))) {
                c->original_key = key ? key : "";
            }
        }
    }
}

/* ---- Editing ---- */

static copy *add_copy(separator *s, candidate *c, const char *key, const char *name)
{
    model_editor *editor = s->editor;
    const onr_tensor *values = c->tensor;
    (void)editor_add_initializer(editor, name, values->type, values->rank, values->shape,
                                 values->data);
    const Onnx__GraphProto *g = editor->proto->graph;
    const copy added = {key, name, g->initializer[g->n_initializer - 1], c->last_copy};
    c->last_copy = editor_insert_named(s->editor, &s->copies, &added, sizeof added);
    return c->last_copy;
}

/* Returns false if the node has become an initializer, and is to be removed. */
static bool redirect_input(separator *s, Onnx__NodeProto *n, size_t input)
{
    model_editor *editor = s->editor;
    candidate *c = table_find_name(&s->candidates, n->input[input]);
    const char *name = NULL;
    const char *meaning = c ? meaning_of(s, c, n, input, &name) : NULL;
    if (!meaning || (c->original_key && strcmp(meaning, c->original_key) == 0)) {
        return true;
    }
    const char *key = editor_text(editor, "%s\n%s", c->name, meaning);
    const copy *found = table_find_name(&s->copies, key);
    if (!found && is_alias(s, n)) {
        return !add_copy(s, c, key, n->output[0]);
    }
    if (!found) {
        name = name ? name : editor_text(editor, "%s.%zu", c->name, s->copies.count + 1);
        found = add_copy(s, c, key, editor_unique_name(editor, name));
    }
    if (found) {
        /* What the node's later inputs mean is told from which of them are initializers. */
        provenance_add_initializer(&s->origins, found->name);
        n->input[input] = (char *)found->name;
    }
    return true;
}

static void redirect_readers(separator *s, Onnx__GraphProto *g)
{
    size_t kept = 0;
    for (size_t i = 0; i < g->n_node; i++) {
        bool stays = true;
        for (size_t input = 0; input < g->node[i]->n_input; input++) {
            stays &= redirect_input(s, g->node[i], input);
        }
        g->node[kept] = g->node[i];
        kept += stays;
    }
    g->n_node = kept;
}

/* Moves the copies, which are at the end, to just after their originals. */
static void order_initializers(const separator *s, Onnx__GraphProto *g)
{
    size_t end = g->n_initializer;
    for (size_t i = end - s->copies.count; i-- > 0;) {
        Onnx__TensorProto *original = g->initializer[i];
        const candidate *c = table_find_name(&s->candidates, or_empty(original->name));
        for (const copy *next = c ? c->last_copy : NULL; next; next = next->earlier) {
            g->initializer[--end] = next->stored;
        }
        g->initializer[--end] = original;
    }
}

/* ---- The whole ---- */

static void separate(separator *s, const onnx_model *model)
{
    model_editor *editor = s->editor;
    weight_analysis *analyses = memory_allocate(model->weights.count, sizeof *analyses);
    editor->status = analyses ? analyse_weights(model, &s->origins, analyses) : fail_memory();
    if (editor->status == ONR_OK) {
        list_candidates(s, model, analyses);
    }
    memory_free(analyses);
    if (editor->status == ONR_OK && s->candidates.count > 0) {
        list_first_readers(s, editor->proto->graph);
        choose_original_readers(s, editor->proto->graph);
        redirect_readers(s, editor->proto->graph);
    }
    if (editor->status == ONR_OK) {
        order_initializers(s, editor->proto->graph);
    }
}

size_t onnx_next_original(const onnx_model *merged, const onnx_weight *weight, size_t previous)
{
    const size_t next = previous + 1;
    const bool is_original =
        next < merged->weights.count && strcmp(merged->weights.items[next].name, weight->name) == 0;
    return is_original ? next : previous;
}

static void inherit_flags(const onnx_model *merged, onnx_model *separated)
{
    size_t original = SIZE_MAX;
    for (size_t i = 0; i < separated->weights.count; i++) {
        onnx_weight *weight = &separated->weights.items[i];
        original = onnx_next_original(merged, weight, original);
        weight->is_added = merged->weights.items[original].is_added;
        weight->is_changed = merged->weights.items[original].is_changed;
        weight->is_for_transposed = merged->weights.items[original].is_for_transposed;
    }
}

onr_status onnx_model_separate_weights(const onnx_model *model, onnx_model **separated)
{
    *separated = NULL;
    separator s = {0};
    onr_status status = editor_open(model, NULL, &s.editor);
    if (status != ONR_OK) {
        return status;
    }
    provenance_read(&s.origins, s.editor);
    if (editor_is_valid(s.editor)) {
        separate(&s, model);
    }
    status = s.copies.count > 0 ? editor_finish(s.editor, separated) : editor_close(s.editor);
    if (*separated) {
        inherit_flags(model, *separated);
    }
    provenance_free(&s.origins);
    table_free(&s.candidates);
    table_free(&s.copies);
    table_free(&s.first_readers);
    return status;
}
