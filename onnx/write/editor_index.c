/* Reads the graph of a model that is being edited: its nodes, and who makes and reads each tensor.
 */
#include <string.h>

#include "onnx/write/editor_internal.h"

size_t editor_node_count(const model_editor *editor)
{
    return editor->proto->graph->n_node;
}

/* NULL after a failure. */
static edited_tensor *tensor_entry(model_editor *editor, const char *name)
{
    edited_tensor *found = table_find_name(&editor->tensors, name);
    return found ? found
                 : editor_insert_named(editor, &editor->tensors, &(edited_tensor){.name = name},
                                       sizeof *found);
}

static edited_node describe_node(Onnx__NodeProto *n)
{
    return (edited_node){.name = or_empty(n->name),
                         .operator_name = or_empty(n->op_type),
                         .scopes = or_empty(METADATA(n, "namespace")),
                         .input_count = n->n_input,
                         .inputs = (const char *const *)n->input,
                         .output_count = n->n_output,
                         .outputs = (const char *const *)n->output,
                         .message = n};
}

/* Describes a graph's nodes, and counts their reads and those of their subgraphs. */
static const edited_node *index_nodes(model_editor *editor, const Onnx__GraphProto *g)
{
    edited_node *nodes = arena_allocate(&editor->memory, g->n_node, sizeof *nodes);
    if (!nodes) {
        (void)editor_check(editor, fail_memory());
        return NULL;
    }
    for (size_t i = 0; i < g->n_node; i++) {
        Onnx__NodeProto *n = g->node[i];
        nodes[i] = describe_node(n);
        for (size_t input = 0; input < n->n_input; input++) {
            edited_tensor *read = tensor_entry(editor, n->input[input]);
            if (read) {
                read->last_reader = &nodes[i];
                read->read_count++;
            }
        }
        for (size_t index = 0; index < n->n_attribute; index++) {
            if (n->attribute[index]->g) {
                (void)index_nodes(editor, n->attribute[index]->g);
            }
        }
    }
    return nodes;
}

static void index_initializer(model_editor *editor, const Onnx__TensorProto *stored)
{
    edited_tensor *entry = tensor_entry(editor, or_empty(stored->name));
    if (entry) {
        entry->is_initializer = true;
        entry->type = (onr_type)stored->data_type;
        entry->rank = stored->n_dims;
        entry->shape = stored->dims;
    }
}

const edited_node *editor_index_graph(model_editor *editor)
{
    const Onnx__GraphProto *g = editor->proto->graph;
    table_free(&editor->tensors);
    const edited_node *nodes = index_nodes(editor, g);
    for (size_t i = 0; nodes && i < g->n_node; i++) {
        edited_tensor *made =
            nodes[i].output_count ? tensor_entry(editor, nodes[i].outputs[0]) : NULL;
        if (made) {
            made->producer = &nodes[i];
        }
    }
    for (size_t i = 0; i < g->n_initializer; i++) {
        index_initializer(editor, g->initializer[i]);
    }
    return editor_is_valid(editor) ? nodes : NULL;
}

const edited_tensor *editor_find_tensor(const model_editor *editor, const char *name)
{
    return table_find_name(&editor->tensors, name);
}

/* ---- Attributes ---- */

static const Onnx__AttributeProto *find_attribute(const edited_node *n, const char *name)
{
    const Onnx__NodeProto *message = n->message;
    for (size_t i = 0; i < message->n_attribute; i++) {
        if (strcmp(or_empty(message->attribute[i]->name), name) == 0) {
            return message->attribute[i];
        }
    }
    return NULL;
}

int64_t edited_node_integer(const edited_node *n, const char *name, int64_t fallback)
{
    const Onnx__AttributeProto *found = find_attribute(n, name);
    return found ? found->i : fallback;
}

float edited_node_float(const edited_node *n, const char *name, float fallback)
{
    const Onnx__AttributeProto *found = find_attribute(n, name);
    return found ? found->f : fallback;
}

const int64_t *edited_node_integers(const edited_node *n, const char *name, size_t *count)
{
    const Onnx__AttributeProto *found = find_attribute(n, name);
    *count = found ? found->n_ints : 0;
    return found ? found->ints : NULL;
}
