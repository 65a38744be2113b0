/* How a custom operator's host calls are laid out, and the functions that run them.
 *
 * The operands are the attributes, and then the inputs that are not left out. The shape function
 * has those inputs' sizes instead, unless it reads their data. A derivative's operands go on with
 * the outputs, and then the derivatives that it is given, for the floating-point tensors alone. */
#ifndef GRAPH_OPS_HOST_CUSTOM_CALLBACKS_H
#define GRAPH_OPS_HOST_CUSTOM_CALLBACKS_H

#include <string.h>

#include "graph/ops/host/custom.h"

/* The integers start with these. The attributes' names come last, each with its terminator. */
enum {
    CUSTOM_DEFINITION,
    CUSTOM_SERIAL,
    CUSTOM_NODE_HASH, /* Callbacks and errors name their node, so no two nodes share a plan. */
    CUSTOM_IS_PROMOTED,
    CUSTOM_INPUT_COUNT,
    CUSTOM_OUTPUT_COUNT,
    CUSTOM_ATTRIBUTE_COUNT,
    CUSTOM_FIELD_COUNT
};

/* Then come these for each input. The type is ONR_TYPE_UNDEFINED for one that is left out. */
enum {
    CUSTOM_INPUT_TYPE,
    CUSTOM_INPUT_RANK,
    CUSTOM_INPUT_FIELD_COUNT
};

/* With the count of inputs, where the names start. */
static inline int custom_input_fields(int64_t input)
{
    return CUSTOM_FIELD_COUNT + (int)input * CUSTOM_INPUT_FIELD_COUNT;
}

static inline const onr_custom_operator *custom_operator_of(const int64_t *integers)
{
    const custom_definition *definition = NULL;
    memcpy((void *)&definition, &integers[CUSTOM_DEFINITION], sizeof(void *));
    return &definition->given;
}

onr_status custom_prepare_shapes(const host_call *job, void **prepared);
onr_status custom_run_shapes(const host_call *job);

onr_status custom_prepare_compute(const host_call *job, void **prepared);
onr_status custom_run_compute(const host_call *job);
void custom_release_compute(void *prepared);

onr_status custom_run_jvp(const host_call *job);
onr_status custom_run_vjp(const host_call *job);

#endif
