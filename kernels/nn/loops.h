/* The SIMD inner loops of softmax, the norms, attention and recurrent layers, under the rules of
 * kernels/simd.h. */
#ifndef KERNELS_NN_LOOPS_H
#define KERNELS_NN_LOOPS_H

#include "graph/composites/recurrent.h"
#include "graph/composites/training.h"
#include "kernels/simd.h"

/* A value for each position of a line. */
typedef struct line_parameter {
    const float *data;
    bool is_splat;
} line_parameter;

/* Softmax, log-softmax, layer norm or RMS norm of some lines, which are the rows or the columns of
 * a matrix. The output may be the input. */
typedef struct lines_job {
    opcode op;
    float *output;
    const float *input;
    int64_t stride; /* Between the rows of either. */
    int64_t count;
    int64_t length;
    line_parameter scale; /* These are for the norms. */
    line_parameter bias;
    float epsilon;
    /* For the columns of a tall norm: three rows, `count` apart. See nn_loops. */
    float *statistics;
} lines_job;

typedef void lines_loop(const lines_job *job);

typedef struct float_rows {
    const float *data;
    int64_t row_stride;
} float_rows;

/* The keys from `start` to before `end`. */
typedef struct key_range {
    int64_t start;
    int64_t end;
} key_range;

/* What attention knows of one query. */
typedef struct query_row {
    const float *query;
    const float *mask; /* At key 0, or NULL. */
    key_range keys;
    float *result;
} query_row;

/* One block of some queries' attention scores, and the state of their online softmax. */
typedef struct online_softmax_job {
    float *scores; /* They become exp(cap(scale * score) + mask - highest), or 0 out of range. */
    int64_t stride;
    const query_row *rows;
    int64_t row_count;
    key_range keys; /* Those of the scores. */
    float scale;
    float softcap;         /* 0 for none. */
    bool has_uniform_mask; /* One value stands for a whole row. */
    float *highest;        /* For each row, the running maximum. */
    float *totals;         /* The running sums. */
    float *factors;        /* Set to what rescales the sums of earlier blocks to the new maxima. */
} online_softmax_job;

/* A block of keys or values, read in place, as from a KV cache. */
typedef struct kv_rows {
    const float *data;
    int64_t stride;
    int64_t count;
    int64_t width;
} kv_rows;

/* Adds the values to each row of sums, weighted by that row of weights. */
typedef struct values_job {
    kv_rows values;
    float_rows weights;
    int64_t rows;
    float *sums;
    int64_t sum_stride;
} values_job;

/* Rotates the first pairs of each row, and copies the rest. The output may be the input. */
typedef struct rotary_job {
    int64_t rows;
    int64_t width;
    int64_t pairs;
    bool is_interleaved;
    int64_t second_column; /* Where the tables start for the second half: 0, or `pairs`. */
    float *output;
    int64_t output_stride;
    float_rows input;
    float_rows cosines;
    float_rows sines;
} rotary_job;

/* One token of linear attention, for some columns of one head's state. */
typedef struct token_job {
    int64_t depth;   /* Of a key, and so the rows of the state. */
    int64_t columns; /* A panel's at most. */
    const float *before;
    int64_t before_stride;
    float *after; /* It may be `before`. */
    int64_t after_stride;
    const float *key;
    const float *values;
    const float *decays;
    int64_t decay_step;
    const float *rate; /* NULL without the delta rule. */
    const float *queries;
    int64_t query_stride;
    int64_t query_count;
    float *output; /* A row for each query. */
    int64_t output_stride;
} token_job;

/* One sequence in one step of a recurrent layer. Its states are updated in place. */
typedef struct cell_job {
    const recurrent_layer *layer;
    const activation *activations; /* NULL in a layer with neither those, a clip nor peepholes. */
    int64_t hidden;
    const float *sums;        /* The hidden state's term of each gate. */
    const float *recalled;    /* The same, where a GRU reads its candidate's. */
    const float *input_terms; /* The input's term. */
    const float *bias;        /* Or the peepholes. */
    float *state;
    float *cell_state;
    float *output;
    float *slots; /* NULL, or where to save those of OP_RECURRENT_GATES. */
    int64_t slot_stride;
} cell_job;

/* ---- Training ---- */

/* The same step, backward. The states are their gradients. What is left in the first is what passes
 * straight to the step before. */
typedef struct cell_gradient_job {
    cell_kind kind;
    int64_t hidden;
    const float *slots;
    int64_t slot_stride;
    const float *by_output;
    float *state;
    float *cell_state;
    float *by_projections;
    float *by_sums; /* For a GRU. */
} cell_gradient_job;

/* The gradient of some dense rows of a norm, from its input, or of a softmax, from its result. */
typedef struct row_gradient_job {
    lines_job rows; /* Its output may be the cotangent. */
    const float *cotangent;
    float *by_scale; /* A norm adds the rows' terms to it. */
} row_gradient_job;

/* Turns rows of log-probabilities into the gradient of their cross-entropy, in place. */
typedef struct cross_entropy_job {
    float *rows;
    int64_t count;
    int64_t classes;
    const float *labels;
    const float *peaks;
    const float *floors;
    float floor_sum;
    float *losses;
} cross_entropy_job;

typedef struct adam_job {
    int64_t count;
    float *results[ADAM_RESULTS];
    const float *tensors[ADAM_SCALE];
    float scalars[ADAM_APPLIES]; /* By operand. */
} adam_job;

typedef struct nn_loops {
    lines_loop *softmax_rows;
    lines_loop *softmax_columns;
    lines_loop *normalize_rows;
    lines_loop *normalize_columns;
    /* Its two halves. The first sets the statistics to a centre for each column, and the sum and
     * the sum of squares of the column less that. The second reads them as a centre, a further
     * shift and a factor. */
    lines_loop *measure_columns;
    lines_loop *rescale_columns;

    void (*online_softmax)(const online_softmax_job *job);
    /* It may write up to a vector past the end of each row of scores. */
    void (*score_keys)(const online_softmax_job *job, const kv_rows *keys);
    void (*add_values)(const values_job *job);
    void (*scale_row)(float *output, const float *input, int64_t count, float factor);
    void (*rotate)(const rotary_job *job);
    void (*attend_to_token)(const token_job *job);

    void (*step_cell)(const cell_job *job);
    /* Sets the output to a GRU's state times its reset gate. */
    void (*reset_state)(const cell_job *job);

    void (*step_cell_backward)(const cell_gradient_job *job);
    void (*norm_gradient)(const row_gradient_job *job);
    void (*softmax_gradient)(const row_gradient_job *job);
    void (*cross_entropy)(const cross_entropy_job *job);
    void (*adam)(const adam_job *job);
    float (*dot)(const float *x, const float *y, int64_t count);
    /* Turns the scores into weights, by the job's final maxima and its factors. Turns the weights'
     * gradients, which are laid out alike, into those of the scores. */
    void (*score_gradients)(const online_softmax_job *job, float *gradients, const float *means);
} nn_loops;

#endif
