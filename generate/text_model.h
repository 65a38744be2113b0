/* Batches of text as a model's inputs, and embeddings of them. Each function behaves as the
 * onr_text_model_ function of its name, but does not check for NULL. */
#ifndef GENERATE_TEXT_MODEL_H
#define GENERATE_TEXT_MODEL_H

#include "engine/text_inputs.h"
#include "generate/model_files.h"

struct onr_text_model {
    onr_model *model; /* A reference. */
    text_inputs inputs;
    onr_encoder *encoder;
    const onr_tokenizer *tokenizer; /* Which the encoder keeps alive. */
    json_t *config;                 /* With the files of sentence-transformers. */
    onr_text_model_facts facts;
    bool has_chosen_pooling;
    ARRAY(token_row) rows;
    onr_context *context; /* NULL until the first embedding. */
};

onr_status text_model_create(const onr_model *model, const onr_tokenizer *tokenizer,
                             input_maker *make, onr_text_model **created);
void text_model_free(onr_text_model *m);

onr_status text_model_set_max_length(onr_text_model *m, int64_t max_length);

/* The batch is valid until the next call. It adds to the count of truncated texts. */
onr_status text_model_encode(onr_text_model *m, const onr_string *texts, const onr_string *pairs,
                             size_t count, token_batch *batch);

onr_status text_model_make_inputs(onr_text_model *m, const onr_string *texts,
                                  const onr_string *pairs, size_t count, onr_tensor **inputs,
                                  int64_t *lengths);

#endif
