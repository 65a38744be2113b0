#include "train/adapt/lora.h"

#include <fnmatch.h>
#include <string.h>

#include "train/adapt/new_weight.h"

/* ---- Matching patterns ---- */

static bool matches(const char *pattern, const char *name)
{
    return name[0] && (strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0);
}

/* As in PEFT, the end of a module's name is enough. */
static bool matches_module(const onr_adaptation *wanted, const char *pattern, const char *module)
{
    return !wanted->is_before_version_3 &&
           (matches(pattern, module) || module_ends_with(module, pattern));
}

static bool matches_layer(const onr_adaptation *wanted, const char *pattern,
                          const dense_layer *layer)
{
    return matches(pattern, layer->weight) || matches(pattern, layer->node->name) ||
           matches(pattern, layer->bias) || matches_module(wanted, pattern, layer->module);
}

/* Whether any pattern matches the layer, or else this part of it. Marks each that does. */
static bool match_patterns(const onr_adaptation *wanted, const dense_layer *layer,
                           const layer_part *part, bool *is_matched)
{
    bool is_chosen = false;
    for (size_t i = 0; i < wanted->patterns.count; i++) {
        const char *pattern = wanted->patterns.items[i];
        const bool fits = part ? matches_module(wanted, pattern, part->module)
                               : matches_layer(wanted, pattern, layer);
        is_matched[i] |= fits;
        is_chosen |= fits;
    }
    return is_chosen;
}

static onr_status check_all_matched(const onr_adaptation *wanted, const bool *is_matched,
                                    const layer_list *layers)
{
    if (layers->count == 0) {
        return fail(ONR_ERROR_ARGUMENT,
                    "the model has no MatMul, Gemm or quantized matmul by a stored weight in its "
                    "main graph; "
                    "of a merged decoder, whose layers are inside an If, take the unmerged export");
    }
    const dense_layer *first = layers->items;
    for (size_t i = 0; i < wanted->patterns.count; i++) {
        if (!is_matched[i]) {
            return fail(ONR_ERROR_ARGUMENT,
                        "the pattern \"%s\" matches no dense layer; the first has the weight "
                        "\"%s\", the node \"%s\", the bias \"%s\" and the module \"%s\"",
                        wanted->patterns.items[i], first->weight, first->node->name, first->bias,
                        first->part_count > 0 ? first->parts[0].module : first->module);
        }
    }
    return ONR_OK;
}

static void add_target(model_editor *editor, lora_targets *targets, lora_target added)
{
    (void)editor_check(editor, array_push(targets, added) ? ONR_OK : fail_memory());
}

/* The only layers that a file of adapters before version 3 can mean. */
static bool is_of_an_early_kind(const dense_layer *layer)
{
    const char *name = layer->node->operator_name;
    return strcmp(name, "MatMul") == 0 || strcmp(name, "Gemm") == 0 ||
           strcmp(name, "MatMulNBits") == 0;
}

lora_targets lora_choose(model_editor *editor, const onr_adaptation *wanted,
                         const layer_list *layers)
{
    lora_targets targets = {0};
    bool *is_matched = memory_allocate(wanted->patterns.count, sizeof *is_matched);
    (void)editor_check(editor, is_matched ? ONR_OK : fail_memory());
    for (size_t i = 0; is_matched && i < layers->count; i++) {
        const dense_layer *layer = &layers->items[i];
        if (wanted->is_before_version_3 && !is_of_an_early_kind(layer)) {
            continue;
        }
        const bool is_whole = match_patterns(wanted, layer, NULL, is_matched);
        if (is_whole) {
            add_target(editor, &targets,
                       (lora_target){layer, {layer->module, 0, layer->outputs}, layer->weight});
        }
        for (int part = 0; part < layer->part_count; part++) {
            if (match_patterns(wanted, layer, &layer->parts[part], is_matched) && !is_whole) {
                const char *stem =
                    editor_text(editor, "%s.%s", layer->weight, fused_part_names[part]);
                add_target(editor, &targets, (lora_target){layer, layer->parts[part], stem});
            }
        }
    }
    if (is_matched && editor_is_valid(editor)) {
        (void)editor_check(editor, check_all_matched(wanted, is_matched, layers));
    }
    memory_free(is_matched);
    return targets;
}

/* ---- Adding adapters ---- */

static const char *derived_name(model_editor *editor, const char *stem, const char *role)
{
    return editor_unique_name(editor, editor_text(editor, "%s.%s", stem, role));
}

static const char *matmul_by_transposed(model_editor *editor, const char *x, const char *weight)
{
    const char *transposed = editor_add_node(editor, "Transpose", weight, NULL,
                                             derived_name(editor, weight, "transposed"));
    return editor_add_node(editor, "MatMul", x, transposed,
                           derived_name(editor, weight, "product"));
}

/* A part's B has rows of zeros for the layer's other outputs. */
static const char *for_all_outputs(model_editor *editor, const lora_target *target, const char *up)
{
    const int64_t others = target->layer->outputs - target->part.outputs;
    if (others == 0) {
        return up;
    }
    const int64_t pads[] = {target->part.first, 0, others - target->part.first, 0};
    const char *sizes = editor_add_initializer(editor, derived_name(editor, up, "pads"),
                                               ONR_TYPE_INT64, 1, &(int64_t){COUNT_OF(pads)}, pads);
    return editor_add_node(editor, "Pad", up, sizes, derived_name(editor, up, "padded"));
}

/* Returns the adapter's term, and sets the name of its B. */
static const char *add_adapter(model_editor *editor, const onr_adaptation *wanted, uint64_t seed,
                               const lora_target *target, const char **up)
{
    const dense_layer *layer = target->layer;
    const new_weight a = {.name = editor_text(editor, "%s" LORA_A_SUFFIX, target->stem),
                          .rank = 2,
                          .shape = {wanted->rank, layer->inputs},
                          .fan_in = layer->inputs,
                          .is_for_transposed = layer->is_transposed};
    const new_weight b = {.name = editor_text(editor, "%s" LORA_B_SUFFIX, target->stem),
                          .rank = 2,
                          .shape = {target->part.outputs, wanted->rank}};
    const char *down = new_weight_add(editor, seed, a);
    *up = new_weight_add(editor, seed, b);
    const char *scale =
        editor_add_initializer(editor, derived_name(editor, down, "scale"), ONR_TYPE_FLOAT32, 0,
                               NULL, &(float){(float)(wanted->alpha / (double)wanted->rank)});
    const char *x = editor_add_cast(editor, layer->input, layer->type, ONR_TYPE_FLOAT32,
                                    editor_text(editor, "%s.input", down));
    x = matmul_by_transposed(editor, x, down);
    /* The scale goes where the tensor is narrowest. */
    x = editor_add_node(editor, "Mul", x, scale, derived_name(editor, down, "scaled"));
    x = matmul_by_transposed(editor, x, for_all_outputs(editor, target, *up));
    return editor_add_cast(editor, x, ONR_TYPE_FLOAT32, layer->type,
                           editor_text(editor, "%s.output", *up));
}

/* All of one layer's targets. */
static void adapt_layer(model_editor *editor, const onr_adaptation *wanted, uint64_t seed,
                        const lora_target *targets, size_t count)
{
    const edited_node *last = targets->layer->last;
    const char *result = last->outputs[0];
    const char *sum = NULL;
    editor_insert_after(editor, last);
    for (size_t i = 0; i < count; i++) {
        const char *up = NULL;
        const char *term = add_adapter(editor, wanted, seed, &targets[i], &up);
        if (!sum) {
            sum = derived_name(editor, result, "frozen");
            editor_rename_output(editor, last, sum);
        }
        sum = editor_add_node(editor, "Add", sum, term,
                              i + 1 == count ? result : derived_name(editor, up, "adapted"));
        /* The layer's own node may be named after that output already. */
        editor_set_node_name(editor, editor_text(editor, "%s.sum", up));
    }
}

void lora_add(model_editor *editor, const onr_adaptation *wanted, uint64_t seed, size_t node_count,
              bool skips_mergeable)
{
    layer_list layers = dense_layers_find(editor, node_count);
    lora_targets targets = lora_choose(editor, wanted, &layers);
    for (size_t first = 0, end = 0; editor_is_valid(editor) && first < targets.count; first = end) {
        const dense_layer *layer = targets.items[first].layer;
        while (end < targets.count && targets.items[end].layer == layer) {
            end++;
        }
        if (!(skips_mergeable && layer->is_mergeable)) {
            adapt_layer(editor, wanted, seed, targets.items + first, end - first);
        }
    }
    array_free(&targets);
    array_free(&layers);
}
