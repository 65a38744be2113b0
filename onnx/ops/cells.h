/* One step of each kind of recurrent layer. Gates lie side by side along the last axis, in ONNX's
 * order, and states are [batch, hidden]. */
#ifndef ONNX_OPS_CELLS_H
#define ONNX_OPS_CELLS_H

#include "onnx/call.h"

enum {
    MOST_STATES = 2,
    MOST_ACTIVATIONS = 3
};

typedef struct activation {
    const struct activation_kind *kind;
    double scalars[2]; /* Alpha and beta. */
} activation;

/* Each activation that takes an alpha or a beta takes the next in the node's lists. */
typedef struct activation_reader {
    const call *call;
    int taken;
    int scalars_taken[2];
} activation_reader;

/* Checks that the node lists `count` activations, if it lists any. */
activation_reader open_activations(const call *c, int count);
activation next_activation(activation_reader *reader, const char *fallback);

typedef struct weight_matrix {
    value elements; /* [inputs, gates] */
    value scale;    /* NULL unless the elements are quantised. */
    value zero_point;
} weight_matrix;

value weighted(const call *c, value x, const weight_matrix *w);

/* One direction of a layer. */
typedef struct cell {
    const call *call;
    dim hidden;
    weight_matrix recurrence;
    value bias;      /* The input's and then the recurrence's, or NULL. */
    value peepholes; /* Or NULL. */
    activation activations[MOST_ACTIVATIONS];
} cell;

typedef struct cell_kind {
    int gate_count;
    int state_count; /* The first is the output. */
    int activation_count;
    const char *default_activations[MOST_ACTIVATIONS];

    /* As much of the bias as can be added to the input's share of the gates, or NULL. */
    value (*input_bias)(const cell *c);
    void (*step)(const cell *c, value input_share, const value *before, value *after);
} cell_kind;

extern const cell_kind simple_cell, gated_cell, memory_cell;

#endif
