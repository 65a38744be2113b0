/* Exporters and tools that join graphs may write one constant several times. The last holds, as in
 * ONNX Runtime, for which a Constant node comes after every initializer. */
#include <string.h>

#include "onnx/load/loader.h"

typedef struct stored_name {
    const char *name;
    bool is_input;
} stored_name;

/* Blanks the name if `seen` has it, and otherwise adds it there. */
static bool blank_if_seen(loader *l, table *seen, char **name)
{
    static char blank[] = "";
    if (!or_empty(*name)[0] || table_find_name(seen, *name)) {
        *name = blank;
        return true;
    }
    stored_name *added = arena_copy(&l->scratch, &(stored_name){.name = *name}, 1, sizeof *added);
    return added && table_insert_named(seen, added);
}

static bool is_constant_node(const Onnx__NodeProto *n)
{
    return n->n_output == 1 && !canonical_domain(n->domain)[0] &&
           strcmp(or_empty(n->op_type), "Constant") == 0;
}

/* Before IR version 4 each initializer was an input too, so a repeated one is repeated there. */
static void drop_repeated_inputs(const table *stored, Onnx__GraphProto *proto)
{
    size_t count = 0;
    for (size_t i = 0; i < proto->n_input; i++) {
        stored_name *entry = table_find_name(stored, or_empty(proto->input[i]->name));
        if (!entry || !entry->is_input) {
            proto->input[count++] = proto->input[i];
        }
        if (entry) {
            entry->is_input = true;
        }
    }
    proto->n_input = count;
}

onr_status drop_repeated_names(loader *l, Onnx__GraphProto *proto)
{
    table seen = {0};
    bool has_memory = true;
    for (size_t i = proto->n_node; has_memory && i-- > 0;) {
        if (is_constant_node(proto->node[i])) {
            has_memory = blank_if_seen(l, &seen, &proto->node[i]->output[0]);
        }
    }
    for (size_t i = proto->n_initializer; has_memory && i-- > 0;) {
        has_memory = blank_if_seen(l, &seen, &proto->initializer[i]->name);
    }
    drop_repeated_inputs(&seen, proto);
    table_free(&seen);
    return has_memory ? ONR_OK : fail_memory();
}
