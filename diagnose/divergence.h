/* Finds the first node whose output is wrong, by running the model with intermediate tensors
 * selected as its outputs. */
#ifndef DIAGNOSE_DIVERGENCE_H
#define DIAGNOSE_DIVERGENCE_H

#include "onnxrun.h"

typedef struct divergence_request {
    onr_context *context;

    /* The expected values come from this context, or if that is NULL from the reader. */
    onr_context *reference;
    const char *const *stored_names;
    size_t stored_count;
    onr_tensor_reader *reader;
    void *argument;

    const char *wrong_output; /* NULL if none is known. */
    onr_tolerance allowed;
} divergence_request;

/* As onr_context_find_divergence(). The report is one block, for memory_free(). */
onr_status divergence_find(const divergence_request *asked, onr_divergence **divergence);

#endif
