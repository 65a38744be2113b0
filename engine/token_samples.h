/* Tokenized texts to train on, end to end and without padding. generate/ makes them, and train/
 * cuts them into batches. Zeroed, there are none. */
#ifndef ENGINE_TOKEN_SAMPLES_H
#define ENGINE_TOKEN_SAMPLES_H

#include "base/tensor/tensor.h"

typedef struct token_samples {
    onr_text_task task;
    onr_text_pooling pooling;
    int64_t output; /* The index of the one that is pooled. */

    /* References, to int64. */
    onr_tensor *ids;
    onr_tensor *marks; /* Each token's type, or in a completion whether it is learnt. */
    onr_tensor *ends;  /* [samples, texts]. Only a matching has two texts. */
} token_samples;

static inline void token_samples_release(token_samples *samples)
{
    onr_tensor_release(samples->ids);
    onr_tensor_release(samples->marks);
    onr_tensor_release(samples->ends);
    *samples = (token_samples){0};
}

#endif
