/* The dynamic axes of a model's inputs, and a first guess at the size of each.
 *
 * Axes of one name are one *variable*. A variable has the size that was chosen for it, or else a
 * guess, which may follow others: a mask is as long as the past and the new tokens together. */
#ifndef DIAGNOSE_INPUTS_AXES_H
#define DIAGNOSE_INPUTS_AXES_H

#include "engine/roles.h"

enum {
    NO_VARIABLE = -1,
    NOT_CHOSEN = -1,
    USUAL_HEIGHT = 224,
    USUAL_WIDTH = 256,
    USUAL_SAMPLE_RATE = 16000
};

typedef enum axis_role {
    ROLE_LENGTH,
    ROLE_BATCH,
    ROLE_CHANNELS,
    ROLE_HEIGHT,
    ROLE_WIDTH,
    ROLE_SAMPLES, /* Of audio. */
    ROLE_PAST,    /* The length of a KV cache. */
    ROLE_TOTAL,   /* That, and the new tokens. */
    ROLE_FORMULA  /* Its name is one. */
} axis_role;

/* An axis of an input, or none if `axis` is negative. */
typedef struct axis_place {
    size_t input;
    int axis;
} axis_place;

typedef struct variable {
    const char *name;
    axis_place first;
    axis_role role;
    int leader;    /* Another variable whose size is its guess, or NO_VARIABLE. */
    int64_t usual; /* Its guess otherwise. */
    bool is_fixed; /* By the caller. */
    bool is_only_in_masks;
    int64_t chosen;
    int64_t size; /* As of the latest axes_settle(). */
} variable;

typedef struct input_axes {
    const onnx_summary *summary;
    const onr_tensor *const *given; /* Borrowed. NULL for each input that the caller left out. */
    ARRAY(variable) variables;
    int (*variable_of)[MAX_RANK]; /* By input and axis. */
    axis_place tokens;
    axis_place past;
} input_axes;

/* The names and sizes are as for onr_model_make_inputs(). Close it even after a failure. */
onr_status axes_open(input_axes *axes, const onnx_summary *summary, const onr_tensor *const *given,
                     const char *const *names, const int64_t *sizes, size_t count);
void axes_close(input_axes *axes);

/* Sets each variable's size. */
void axes_settle(input_axes *axes);

/* What a variable would be if nothing were chosen for it. */
int64_t axes_guess(const input_axes *axes, const variable *v);

static inline bool follows_others(const variable *v)
{
    return v->role == ROLE_TOTAL || v->role == ROLE_FORMULA;
}

/* The declaration of an input's tensor, or of those inside a sequence. */
const onr_port *tensor_port(const input_axes *axes, size_t input);

/* Whether the input is to be made up. */
bool is_missing(const input_axes *axes, size_t input);

/* NULL for a declared size, or for no axis. */
variable *variable_at(const input_axes *axes, axis_place place);

/* Zero for no axis. */
int64_t size_at(const input_axes *axes, axis_place place);

bool is_sample_rate(const onr_port *port);

#endif
