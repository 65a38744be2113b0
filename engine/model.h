/* What the public handles are, for the files of api/. */
#ifndef ENGINE_MODEL_H
#define ENGINE_MODEL_H

#include "onnx/load/model.h"
#include "runtime/execute/session.h"

struct onr_options {
    int threads;
    const backend *backend; /* NULL until an instruction set is chosen. */
    const device *device;
    const char *precision; /* A literal. */
    uint64_t seed;
    bool optimizes;
    size_t plan_cache_bytes;
    char *data_folder;
    onr_data_reader *data_reader;
    void *data_argument;
};

extern const onr_options default_options;

struct onr_model {
    atomic_int references; /* The caller's, and one for each context. */
    onnx_model *source;
    const onnx_summary *summary;
    onr_model_facts facts;
    int threads;
    uint64_t seed;
    cache *cache;
    struct model_origin *origin; /* NULL unless it is adapted. */
};

/* Opens a device by its public name. The CPU is NULL. */
onr_status device_find(const char *name, const device **found);

/* `options` may be NULL, here and below. */
onr_status options_create_cache(const onr_options *options, cache **created);
int options_threads(const onr_options *options);

/* A model with the options of `other`. It takes over `source`, even after a failure. */
onr_status model_create_like(const onr_model *other, onnx_model *source, onr_model **created);

/* Takes one more reference, for onr_model_release(). */
onr_model *model_retain(const onr_model *model);

/* What onr_context_describe() and onr_context_plan_step() do, for any session. */
onr_status session_describe(const session *s, onr_description what, char **string);
const onr_plan_step *session_step(const session *s, size_t index, onr_plan_step *described);

#define fail_for_null_argument() fail(ONR_ERROR_ARGUMENT, "%s: an argument is NULL", __func__)

#endif
