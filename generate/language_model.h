/* A decoder-only language model with its KV cache, whichever exporter wrote it.
 *
 * The rows of a batch advance together, through the same *columns* of the cache. A row may begin at
 * a later column than the others, if the model can pad. No run straddles such a start, so in each
 * run a row is wholly tokens or wholly padding. Padding attends only to itself, so that no softmax
 * is over nothing, and is then masked or overwritten. */
#ifndef GENERATE_LANGUAGE_MODEL_H
#define GENERATE_LANGUAGE_MODEL_H

#include "engine/text_inputs.h"

typedef enum padding_style {
    PADDING_NONE,
    PADDING_MASKED, /* It stays in the cache, and the mask and positions skip it. */
    /* GroupQueryAttention reads only the sum of a row's mask, as that row's length, and writes the
     * new tokens at the end of that. So each row's cache starts at 0. */
    PADDING_OVERWRITTEN
} padding_style;

typedef struct model_row {
    const int64_t *ids; /* NULL for a row that is only padding. */
    int64_t start;      /* The column of the first. */
} model_row;

typedef struct language_model {
    onr_context *context;
    text_inputs inputs;
    const onr_port *logits;
    bool has_cache;
    padding_style padding;
    double capacity; /* The columns that its declared sizes allow, or infinity. */

    int64_t columns; /* In the cache. */
    ARRAY(token_row) rows;
    double compile_seconds; /* In all. */
} language_model;

/* Refuses any other kind of model. Close it even after a failure. */
onr_status language_model_open(language_model *model, const onr_model *source, input_maker *make);
void language_model_close(language_model *model);

/* Keeps the first `columns` of the cache, or if it cannot, none. */
void language_model_rewind(language_model *model, int64_t columns);

/* Computes the columns up to `end`, at most `chunk` to a run. Unless the cache is empty, the rows
 * are those of the call before, or padding in their place. `may_compile` has it prepare each run
 * first, to time that apart. */
onr_status language_model_advance(language_model *model, const model_row *rows, int64_t row_count,
                                  int64_t end, int64_t chunk, bool may_compile);

typedef struct logit_row {
    onr_type type;
    const void *data;
    int64_t count;
    bool is_decided; /* The one element is the best token, or -1 if any logit is NaN. */
} logit_row;

/* Says whether only the best token will be wanted. A GPU then finds it, and keeps the logits. */
void language_model_set_greedy(language_model *model, bool is_greedy);

/* After advancing: a row's logits for the column `end`. */
logit_row language_model_logits(const language_model *model, int64_t row);

#endif
