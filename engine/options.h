/* Load options, and the back end and plan cache that follow from them. */
#ifndef ENGINE_OPTIONS_H
#define ENGINE_OPTIONS_H

#include "onnx/trace/custom_operators.h"
#include "runtime/execute/session.h"

struct onr_options {
    session_options session;
    const backend *backend; /* NULL until an instruction set is chosen. */
    const device *device;
    const char *precision; /* A literal. */
    uint64_t seed;
    bool optimizes;
    size_t plan_cache_bytes;
    char *data_folder;
    onr_data_reader *data_reader;
    void *data_argument;
    custom_operators *custom; /* A reference. */
};

extern const onr_options default_options;

onr_status options_create_cache(const onr_options *options, cache **created);

#endif
