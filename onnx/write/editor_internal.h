/* The editor's protobuf message, for the code in onnx/ that works on it directly.
 *
 * Large tensors are not in the message. Each is a piece of "external data" whose location is its
 * index in a list, from which the new model borrows it. */
#ifndef ONNX_WRITE_EDITOR_INTERNAL_H
#define ONNX_WRITE_EDITOR_INTERNAL_H

#include <string.h>

#include "onnx/load/wire.h"
#include "onnx/write/editor.h"
#include "onnx/write/splice.h"

struct model_editor {
    const onnx_model *base;
    Onnx__ModelProto *proto;
    rewritten_model outline;
    arena memory;                 /* Holds the message, and all that is added to it. */
    table names;                  /* Of the main graph's tensors, as they are now. */
    table tensors;                /* The edited_tensors of the latest index. */
    size_t nodes_after_insertion; /* How many nodes follow the place of the next new one. */
    Onnx__NodeProto *last_added;
    ARRAY(onnx_weight) added_weights; /* Their names and marks, without tensors. */
    onr_status status;
};

/* Copies an item that begins with its name into the arena, and inserts the copy in a table. Returns
 * the copy, or NULL after a failure. */
void *editor_insert_named(model_editor *editor, table *items, const void *item, size_t size);

/* A writable copy of `length` characters, or NULL after a failure. */
char *editor_copy_text(model_editor *editor, const char *start, size_t length);

/* NULL if a message's metadata lacks the key. */
static inline const char *find_entry(Onnx__StringStringEntryProto *const *entries, size_t count,
                                     const char *key)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(or_empty(entries[i]->key), key) == 0) {
            return or_empty(entries[i]->value);
        }
    }
    return NULL;
}

#define METADATA(message, key) \
    find_entry((message)->metadata_props, (message)->n_metadata_props, key)

#endif
