/* The inputs of a model that takes tokens: what each is for, and its tensor for a batch. */
#ifndef ENGINE_TEXT_INPUTS_H
#define ENGINE_TEXT_INPUTS_H

#include "engine/context.h"

typedef enum input_kind {
    INPUT_OTHER,
    INPUT_TOKENS,
    INPUT_TYPES,
    INPUT_MASK,
    INPUT_POSITIONS,
    INPUT_LENGTHS,
    INPUT_LOGITS_TO_KEEP,
    INPUT_CACHE_SWITCH,
    INPUT_CACHE /* Or any other state, such as a recurrent layer's. */
} input_kind;

typedef struct text_input {
    const onr_port *port;
    input_kind kind;
    onr_tensor *tensor; /* The latest that was fed, to be used again. */

    /* Of a cache. Either axis may be -1. */
    int64_t empty_shape[MAX_RANK]; /* For one row. */
    int batch_axis;
    int past_axis;
} text_input;

typedef struct text_inputs {
    text_input *items; /* One for each of the model's. */
    size_t count;
    const onr_port *tokens;
    int64_t fixed_rows; /* Both are 0 for a dynamic axis. */
    int64_t fixed_width;
} text_inputs;

/* make_inputs() of diagnose/, which is on this floor, so a caller above passes it in. It finds the
 * sizes that a cache leaves dynamic, but that the graph needs to be one number. */
typedef onr_status input_maker(const onr_model *model, const char *const *names,
                               const int64_t *sizes, size_t count, uint64_t seed,
                               onr_tensor **inputs);

/* Close them even after a failure. */
onr_status text_inputs_open(text_inputs *inputs, const onr_model *model, input_maker *make);
void text_inputs_close(text_inputs *inputs);

/* The first of a kind, or NULL. */
const onr_port *text_inputs_find(const text_inputs *inputs, input_kind kind);

typedef struct token_row {
    const int64_t *ids;      /* Zeros follow the first `count`. */
    const int64_t *type_ids; /* NULL for zeros. */
    int64_t count;
    int64_t position;   /* Of the first. */
    int64_t mask_start; /* The columns that are attended to, the past's included. */
    int64_t mask_end;
} token_row;

typedef struct token_batch {
    const token_row *rows;
    int64_t row_count;
    int64_t past; /* Columns in the cache. */
    int64_t width;
    bool is_causal; /* For a mask that has an axis for the queries. */
    bool keeps_all_logits;
} token_batch;

/* Sets *tensor as tensor_recycle() does, for any kind but INPUT_OTHER. A cache's is empty. */
onr_status text_input_make(const text_input *input, const token_batch *batch, onr_tensor **tensor);

/* Sets the context's inputs, but for the caches if there is a past. */
onr_status text_inputs_feed(text_inputs *inputs, const token_batch *batch, onr_context *context);

/* Fails, naming it, if the model needs an input that is of no known kind. */
onr_status text_inputs_check_known(const text_inputs *inputs);

/* Fails if some rows are padded, and the model has no way to tell. */
onr_status text_inputs_check_padding(const text_inputs *inputs, const token_batch *batch);

/* What a token counts for in the sum that is a text's embedding. */
double pooling_weight(onr_text_pooling pooling, int64_t position, int64_t length);

#endif
