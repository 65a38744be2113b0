/* A loaded model: the ONNX graph, its options and its plan cache. It is reference-counted, and any
 * number of threads may share it. */
#ifndef ENGINE_MODEL_H
#define ENGINE_MODEL_H

#include "onnx/load/model.h"
#include "runtime/execute/session.h"

struct onr_model {
    atomic_int references; /* The caller's, and one for each handle that uses it. */
    onnx_model *source;
    const onnx_summary *summary;
    onr_model_facts facts;
    session_options session_options;
    uint64_t seed;
    cache *cache;
    char *folder; /* Absolute: where the files that go with it are. NULL if there is none. */

    /* Empty unless the model is adapted from another. The record is opaque on this floor. It lies
     * wholly in the arena, so releasing the model needs no knowledge of it. */
    onr_model *base; /* A reference. */
    const struct adaptation_record *adaptation;
    arena adaptation_memory;
};

/* `options` may be NULL. A failure leaves *model as it was. */
onr_status model_load_file(const char *path, const onr_options *options, onr_model **model);
onr_status model_load_memory(const void *bytes, size_t size, const onr_options *options,
                             onr_model **model);

/* A model with the options of `other`. It takes over `source`, even after a failure. */
onr_status model_create_like(const onr_model *other, onnx_model *source, onr_model **created);

onr_model *model_retain(const onr_model *model);
void model_release(onr_model *model);

#endif
