/* An ONNX model: decoded, checked, and with every name resolved. It never changes once it is
 * loaded, so any number of threads may trace it at once. It owns its summary and its weights. */
#ifndef ONNX_LOAD_MODEL_H
#define ONNX_LOAD_MODEL_H

#include "onnx/load/external_data.h"
#include "runtime/trace/trace.h"

/* onnxrun.h says what the fields mean. No name is NULL. */
struct onr_port {
    const char *name;
    onr_type type;
    int rank;
    int64_t sizes[MAX_RANK];
    const char *size_names[MAX_RANK];
    bool has_default;
    size_t item_count;
    const onr_port *items; /* Of a container. */
};

typedef struct onnx_summary {
    onr_model_facts facts;  /* All but `isa`, which is "". */
    const onr_port *inputs; /* Those that must be set, and then those that have a default. */
    size_t input_count;
    const onr_port *outputs;
    size_t output_count;
    const onr_opset *opsets;
    size_t opset_count;
    const onr_metadata *metadata;
    size_t metadata_count;
    const onr_operator_use *operators; /* In order of domain and name. */
    size_t operator_count;
    const char **data_files;
    size_t data_file_count;
} onnx_summary;

typedef struct onnx_model onnx_model;

/* See onnx/trace/custom_operators.h. */
typedef struct custom_operators custom_operators;

/* Takes its own references to `bytes`, which are not compressed, and to `custom`, which may be
 * NULL. Messages do not name the model's file. */
onr_status onnx_model_load(storage *bytes, data_source external, custom_operators *custom,
                           onnx_model **model);
void onnx_model_free(onnx_model *model);

/* Large weights are deferred (see base/tensor/storage.h), which tracing and compiling allow for.
 * Any other reader of their elements calls this first. The model then no longer depends on its
 * files. */
onr_status onnx_model_detach(const onnx_model *model);

const onnx_summary *onnx_model_summary(const onnx_model *model);

/* A model loads even if it cannot run. This names all that is unsupported in it. */
onr_status onnx_model_check_supported(const onnx_model *model);

/* The model's own copy of the name of an input, an initializer or a node's output of the main
 * graph, or NULL if there is none such. Those copies can be compared by address. */
const char *onnx_model_tensor_name(const onnx_model *model, const char *name);

static inline bool onnx_model_has_tensor(const onnx_model *model, const char *name)
{
    return onnx_model_tensor_name(model, name) != NULL;
}

/* Those of the main graph, each after those that it reads. */
onr_status onnx_model_nodes(const onnx_model *model, const onr_node **nodes, size_t *count);

/* Builds the named tensors of the main graph, visiting only the nodes that they need. `inputs` has
 * a value for each input of the summary, or NULL for its default. The results are not for
 * differentiating, and any other value that the caller holds must be an input or a view of one.
 * Errors stick to the graph. */
void onnx_trace(const onnx_model *model, trace *t, const value *inputs,
                const char *const *output_names, size_t count, value *outputs);

/* As onr_supported_operator(). */
const onr_operator *onnx_supported_operator(size_t index);

#endif
