/* Changes to a model's graph for fine-tuning: a new head, LoRA adapters, and metadata. The result
 * is another model of standard operators, which shares the base's weights. */
#ifndef TRAIN_ADAPT_ADAPTATION_H
#define TRAIN_ADAPT_ADAPTATION_H

#include "onnx/weights/weights.h"

#define LORA_A_SUFFIX ".lora_A"
#define LORA_B_SUFFIX ".lora_B"

/* All zero is no change. Its strings lie in its arena. */
struct onr_adaptation {
    int64_t classes;      /* 0 for no new head. */
    const char *features; /* NULL for the input of the last layer. */
    onr_pooling pooling;

    int64_t rank;
    double alpha;
    ARRAY(const char *) patterns; /* None for no LoRA. */

    ARRAY(onr_metadata) metadata;
    arena memory;
};

/* What a head sits on. */
typedef struct head_site {
    const char *tensor;
    bool is_pooled;
    /* Only running the model tells these, so the caller fills them in. */
    onr_type type;
    int rank;
    int64_t shape[MAX_RANK];
} head_site;

/* Sets the first two fields. The name is borrowed from one of the arguments. */
onr_status head_find_site(const onnx_model *base, const onr_adaptation *wanted, head_site *site);

/* `seed` decides the new weights. With `leaves_out_mergeable`, a layer whose weight could take in
 * its adapter gets none. */
onr_status onnx_model_adapt(const onnx_model *base, const onr_adaptation *wanted,
                            const head_site *site, uint64_t seed, bool leaves_out_mergeable,
                            onnx_model **adapted);

/* The same model with other values, given as for onnx_model_save(). It keeps references to them. */
onr_status onnx_model_with_weights(const onnx_model *base, const onr_tensor *const *tensors,
                                   onnx_model **changed);

void onnx_model_mark_changed(onnx_model *model, size_t weight);

/* Creates weight + scale * b a, in the weight's type and orientation. `a_weight` is the entry of
 * `a` among the adapted model's weights. */
onr_status lora_merge(const onnx_weight *a_weight, const onr_tensor *weight, const onr_tensor *a,
                      const onr_tensor *b, double scale, onr_tensor **merged);

/* A checksum of the operators and stored tensors, less the values of added weights. It is kept in
 * checkpoints and adapters, so it must never change. */
uint32_t onnx_model_fingerprint(const onnx_model *model);

#endif
