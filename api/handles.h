/* What the public handles are, for the files of api/. */
#ifndef API_HANDLES_H
#define API_HANDLES_H

#include "onnx/model.h"
#include "runtime/session.h"

struct onr_options {
    int threads;
    const backend *backend; /* NULL until an instruction set is chosen. */
    bool optimizes;
    size_t plan_cache_bytes;
    char *data_folder;
};

extern const onr_options default_options;

struct onr_model {
    atomic_int references; /* The caller's, and one for each context. */
    onnx_model *source;
    const onnx_summary *summary;
    onr_model_facts facts;
    int threads;
    cache *cache;
};

#define fail_for_null_argument() fail(ONR_ERROR_ARGUMENT, "%s: an argument is NULL", __func__)

#endif
