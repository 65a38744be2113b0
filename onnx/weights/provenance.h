/* What an export records of the source model: which of its tensors were parameters, and which
 * module each node came from. PyTorch's default exporter writes both as metadata. Other exporters
 * leave only the scopes in their nodes' names. */
#ifndef ONNX_WEIGHTS_PROVENANCE_H
#define ONNX_WEIGHTS_PROVENANCE_H

#include <string.h>

#include "onnx/write/editor_internal.h"

typedef enum source_kind {
    SOURCE_UNKNOWN,
    SOURCE_PARAMETER, /* Or computed from one. */
    SOURCE_CONSTANT   /* A buffer, a literal, or computed from such. */
} source_kind;

typedef struct tensor_source {
    const char *name; /* In the file. */
    source_kind kind;
    const char *parameter; /* The one tensor of the source model that it comes from, or NULL. */
    bool is_initializer;
} tensor_source;

/* It borrows its editor, whose arena holds all that it hands out and to which its failures stick.
 */
typedef struct provenance {
    model_editor *editor;
    bool is_from_pytorch;
    table tensors;      /* tensor_sources, of the file's tensors and of the source model's. */
    table placeholders; /* The source model's, by the names that its traced graph gave them. */
} provenance;

void provenance_read(provenance *p, model_editor *editor);
void provenance_free(provenance *p);

void provenance_add_initializer(provenance *p, const char *name);

tensor_source provenance_of_tensor(const provenance *p, const char *name);

/* The source model's tensor that a node means by this input, or NULL if the file does not say. It
 * differs from the input's own source where the exporter merged equal tensors. */
const char *provenance_of_input(const provenance *p, const Onnx__NodeProto *n, size_t input);

/* The module that a node came from, which is the same for each call of it; or NULL. */
const char *provenance_of_node(const provenance *p, const Onnx__NodeProto *n);

/* Whether the TorchScript exporter made this name up, as it does for a weight that it folds. */
static inline bool is_anonymous_tensor(const char *name)
{
    return strncmp(name, "onnx::", strlen("onnx::")) == 0;
}

#endif
