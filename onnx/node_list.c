/* The main graph's nodes by name, for callers that look inside a model. */
#include "onnx/program.h"

typedef struct node_list {
    arena memory;
    onr_node *nodes;
} node_list;

static const char *const *name_slots(arena *memory, const char *const *names, const int *slots,
                                     int count)
{
    const char **named = (const char **)arena_allocate(memory, (size_t)count, sizeof *named);
    for (int i = 0; named && i < count; i++) {
        named[i] = slots[i] == NO_SLOT ? "" : names[slots[i]];
    }
    return named;
}

static bool fill(node_list *list, const onnx_model *model)
{
    const onnx_graph *body = &model->main.body;
    const char **names =
        (const char **)arena_allocate(&list->memory, (size_t)body->end_slot, sizeof *names);
    list->nodes = arena_allocate(&list->memory, (size_t)body->node_count, sizeof *list->nodes);
    bool is_whole = names && list->nodes;
    for (size_t i = 0; is_whole && i < model->names.capacity; i++) {
        const named_slot *entry = model->names.slots[i].item;
        if (entry) {
            names[entry->slot] = entry->name;
        }
    }
    for (int i = 0; is_whole && i < body->node_count; i++) {
        const onnx_node *n = &body->nodes[i];
        list->nodes[i] = (onr_node){
            .name = n->origin.name,
            .operator_name = n->origin.operator_name,
            .input_count = (size_t)n->read_count,
            .inputs = name_slots(&list->memory, names, n->reads, n->read_count),
            .output_count = (size_t)n->output_count,
            .outputs = name_slots(&list->memory, names, n->outputs, n->output_count),
        };
        is_whole = list->nodes[i].inputs && list->nodes[i].outputs;
    }
    return is_whole;
}

void node_list_free(node_list *list)
{
    if (list) {
        arena_free(&list->memory);
        memory_free(list);
    }
}

onr_status onnx_model_nodes(const onnx_model *model, const onr_node **nodes, size_t *count)
{
    /* Few callers ask, so it is made on demand. If threads race, the first to finish wins. */
    node_list *_Atomic *shared = &((onnx_model *)model)->node_list;
    if (!atomic_load(shared)) {
        node_list *made = memory_allocate(1, sizeof *made);
        node_list *none = NULL;
        if (!made || !fill(made, model) || !atomic_compare_exchange_strong(shared, &none, made)) {
            node_list_free(made);
        }
    }
    const node_list *list = atomic_load(shared);
    *nodes = list ? list->nodes : NULL;
    *count = list ? (size_t)model->main.body.node_count : 0;
    return list ? ONR_OK : fail_memory();
}
