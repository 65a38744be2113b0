/* The dense layers of a model's main graph, with the modules that they were in its source. */
#ifndef TRAIN_ADAPT_DENSE_LAYERS_H
#define TRAIN_ADAPT_DENSE_LAYERS_H

#include "onnx/write/editor.h"

enum {
    FUSED_PARTS = 3
};

/* The projections of attention, in the order in which an exporter fuses them. */
extern const char *const fused_part_names[FUSED_PARTS];

/* Some of a layer's outputs, which were a module of their own. */
typedef struct layer_part {
    const char *module;
    int64_t first;
    int64_t outputs;
} layer_part;

/* A name that is not known is "". */
typedef struct dense_layer {
    const edited_node *node;
    const edited_node *last; /* The node that gives its result, which is later if that is scaled. */
    const char *input;
    const char *weight; /* The initializer. */
    const char *bias;
    const char *module; /* As PyTorch's named_modules() has it. */
    int64_t inputs;
    int64_t outputs;
    onr_type type;      /* Of its input and output. */
    bool is_transposed; /* The initializer is [outputs, inputs]. */
    bool is_mergeable;
    int part_count; /* FUSED_PARTS, or 0. */
    layer_part parts[FUSED_PARTS];
} dense_layer;

typedef ARRAY(dense_layer) layer_list;

/* Among the first `node_count` nodes. The caller frees the list, whose strings are the editor's. */
layer_list dense_layers_find(model_editor *editor, size_t node_count);

/* Whether the module's name is `end`, or has that after a dot. */
bool module_ends_with(const char *module, const char *end);

#endif
