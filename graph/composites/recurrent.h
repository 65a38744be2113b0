/* The sequential part of an RNN, GRU or LSTM layer. The input's projection onto the gates is one
 * matmul, which the caller builds.
 *
 * A layer is one composite node, for which a back end may have a kernel, if it multiplies by float
 * weights and its activations are among Sigmoid, Tanh, Relu and HardSigmoid. Any other is a loop
 * for each direction, as that node's decomposition is. */
#ifndef GRAPH_COMPOSITES_RECURRENT_H
#define GRAPH_COMPOSITES_RECURRENT_H

#include "graph/graph.h"

typedef enum cell_kind {
    CELL_RNN, /* RNN */
    CELL_GRU, /* GRU */
    CELL_LSTM /* Its cell state is a second state. */
} cell_kind;

/* Gates lie side by side along the last axis, in ONNX's order. */
enum {
    UPDATE_GATE,
    RESET_GATE,
    CANDIDATE,
    GRU_GATE_COUNT
};

enum {
    INPUT_GATE,
    OUTPUT_GATE,
    FORGET_GATE,
    CELL_GATE,
    LSTM_GATE_COUNT
};

enum {
    MOST_DIRECTIONS = 2,
    MOST_STATES = 2,
    MOST_ACTIVATIONS = 3
};

typedef struct cell_traits {
    int gate_count;
    int state_count;
    int activation_count;
    opcode usual_activations[MOST_ACTIVATIONS];
} cell_traits;

extern const cell_traits cell_kinds[];

/* A pointwise row with its scalars, or else a function that takes them. */
typedef struct activation {
    opcode op;
    double scalars[MAX_POINTWISE_SCALARS];
    value (*apply)(value x, const double *scalars);
} activation;

/* The operands of OP_RECURRENT. The last is optional. */
enum {
    RECURRENT_PROJECTIONS, /* [directions, steps, batch, gates * hidden], with the biases. */
    RECURRENT_WEIGHTS,     /* [directions, hidden, gates * hidden] */
    RECURRENT_INITIAL,     /* [states, directions, batch, hidden] */
    /* [directions, hidden]: a GRU's candidate bias. In the node, an LSTM's peepholes are here. */
    RECURRENT_BIAS,
    RECURRENT_LENGTHS, /* int64 [batch]. Past its length a sequence keeps its state and gives 0. */
    RECURRENT_OPERANDS
};

typedef struct recurrent_layer {
    cell_kind kind;
    bool is_reversed; /* Of the first direction. The second is always reversed. */
    value operands[RECURRENT_OPERANDS];

    /* In the usual form these are all zero. */
    const activation (*activations)[MOST_ACTIVATIONS]; /* For each direction. */
    double clip;                                       /* Of each gate's input. */
    value peepholes;                                   /* [directions, 3 * hidden] */
    bool couples_gates;                                /* An LSTM's forget gate is 1 - input. */
    bool resets_first; /* A GRU applies its reset gate before the matmul. */
    bool rounds_state; /* An LSTM's matmul sees its whole state after dynamic quantization. */
    value (*multiply)(const void *argument, int direction, value state); /* State by weights. */
    const void *argument;
} recurrent_layer;

/* [steps + states, directions, batch, hidden]: each step's output, and then the final states. */
value ir_recurrent(const recurrent_layer *layer);

/* That shape, from the operands of a node. */
shape recurrent_shape(value n);

/* The layer that a node stands for. Its activations, if it has any, are put in `room`. */
recurrent_layer recurrent_layer_of(value x, activation room[MOST_DIRECTIONS][MOST_ACTIVATIONS]);

/* ---- The backward pass, for the usual form of each cell: see recurrent_gradient.c ---- */

/* OP_RECURRENT_GATES has the operands and attributes of a layer. It is [slots, directions, steps,
 * batch, hidden]: what the backward pass needs of each step, or zeros past a sequence's length. */
enum {
    SLOT_STATE, /* Before the step. */
    /* An LSTM's cell state before the step, or a GRU's term of its state before the reset gate. */
    SLOT_MEMORY,
    SLOT_GATES /* The first of them, after its activation. */
};

/* The operands of OP_RECURRENT_GRADIENT, whose integers are the kind, whether the layer is
 * reversed, and the result. The last is optional. */
enum {
    BACKWARD_GATES,
    BACKWARD_WEIGHTS, /* Transposed. */
    BACKWARD_COTANGENT,
    BACKWARD_LENGTHS,
    BACKWARD_OPERANDS
};

/* Its results are the gradients of these. */
enum {
    BY_PROJECTIONS,
    BY_INITIAL,
    BY_SUMS /* The state times the weights. Only a GRU has it: elsewhere it is the first. */
};

shape recurrent_gradient_shape(value n, int result);

/* For the layer's rules. */
bool recurrent_has_closed_form(value n);
value recurrent_vjp(value n, int index, value g);

#endif
