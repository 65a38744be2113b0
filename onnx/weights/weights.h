/* A model's floating-point weights: listing them, tracing with others in their place, and saving.
 *
 * The list has the initializers, those that are inputs' defaults included, and the Constant nodes
 * of the main graph and its subgraphs. It belongs to the model, and each array below has an entry
 * for each weight, in its order. */
#ifndef ONNX_WEIGHTS_WEIGHTS_H
#define ONNX_WEIGHTS_WEIGHTS_H

#include "onnx/load/model.h"

/* As the exporter recorded it, or else inferred from how the model uses the tensor. */
typedef enum weight_role {
    WEIGHT_OTHER,    /* A mask, an epsilon, a bound, a table of frequencies; or it is not used. */
    WEIGHT_LEARNED,  /* To be trained by default. */
    WEIGHT_STATISTIC /* The running mean or variance of a BatchNormalization. */
} weight_role;

typedef struct onnx_weight {
    const char *name;         /* Sibling subgraphs may each have one of the same name. */
    const onr_tensor *tensor; /* Its elements may not be aligned. */
    bool is_added;            /* By an adaptation. */
    bool is_changed;          /* By a file of adapters. */
    bool is_for_transposed;   /* It is the A of an adapter whose weight is [outputs, inputs]. */
} onnx_weight;

const onnx_weight *onnx_model_weights(const onnx_model *model, size_t *count);

typedef struct weight_analysis {
    weight_role role;
    bool is_doubtful; /* It is taken for a learned weight of its own, but that is a guess. */
    bool is_table;    /* A Gather reads it. */
    int reader_count;
    /* Its own index, or that of an earlier matrix which was the same parameter in the source model.
     */
    size_t owner;
    bool is_transposed; /* From its owner. */
} weight_analysis;

/* Sets an analysis for each weight. It reads some of their elements, so loading does not do it. */
onr_status onnx_model_analyse_weights(const onnx_model *model, weight_analysis *analyses);

/* Creates the model with a copy of a weight for each further tensor of the source model that the
 * exporter merged into it; or sets NULL if there is none. The copies follow their original. */
onr_status onnx_model_separate_weights(const onnx_model *model, onnx_model **separated);

/* Walks the weights of such a model: the index of this one's original in the merged model, given
 * that for the weight before it, or SIZE_MAX for the first. */
size_t onnx_next_original(const onnx_model *merged, const onnx_weight *weight, size_t previous);

/* The same model with other values, given as for onnx_model_save(). It keeps references to them. */
onr_status onnx_model_with_weights(const onnx_model *base, const onr_tensor *const *tensors,
                                   onnx_model **changed);

/* Sets a weight's `is_changed`, before the model is shared. */
void onnx_model_mark_changed(onnx_model *model, size_t weight);

/* A checksum of the operators and stored tensors, less the values of added weights. It is kept in
 * checkpoints and adapters, so it must never change. */
uint32_t onnx_model_fingerprint(const onnx_model *model);

typedef enum onnx_switch {
    ONNX_AS_IN_FILE,
    ONNX_FORCED_ON,
    ONNX_FORCED_OFF
} onnx_switch;

/* All zeros changes nothing. */
typedef struct onnx_overrides {
    /* A value of the weight's type and shape, or NULL to keep the constant. May itself be NULL. A
     * value that is given for an input comes before one given here for its default. */
    const value *weights;

    onnx_switch batch_statistics; /* Whether BatchNormalization uses those of the batch. */
    onnx_switch dropout;          /* Whether Dropout drops. */

    /* If not NULL, receives the next value of each running statistic that the trace updates, as in
     * PyTorch, and NULL for every other weight. */
    value *statistics;
} onnx_overrides;

/* onnx_trace(), with these changes. */
void onnx_trace_with(const onnx_model *model, trace *t, const value *inputs,
                     const onnx_overrides *overrides, const char *const *output_names, size_t count,
                     value *outputs);

/* Writes the model as it was read, but for the weights that have an entry in `tensors`, which must
 * be of the same type and shape. `tensors` may be NULL. The file is never compressed. External data
 * stays external, in a new file that takes the place of the one that the old model at `path` had. A
 * failure leaves every existing file as it was, and the path may be the model's own. If `entry` has
 * a value, it replaces any metadata of its key. */
onr_status onnx_model_save(const onnx_model *model, const onr_tensor *const *tensors,
                           onr_metadata entry, const char *path);

typedef struct model_changes {
    const onr_tensor *const *tensors;
    /* NULL, or for each weight NULL or what makes its elements in place of a tensor. */
    const struct byte_source *const *sources;
    onr_metadata entry;
} model_changes;

/* The same, where weights may also be computed as they are written. */
onr_status onnx_model_save_with(const onnx_model *model, const model_changes *changes,
                                const char *path);

#endif
