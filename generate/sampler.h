/* Chooses a token from logits, as Transformers does: the repetition penalty, the temperature, top-k
 * and then top-p. Nothing is sorted, so the time is linear in the vocabulary. */
#ifndef GENERATE_SAMPLER_H
#define GENERATE_SAMPLER_H

#include "generate/language_model.h"

typedef struct sampling {
    double temperature; /* 0 is greedy. */
    double top_k;       /* 0 keeps all. */
    double top_p;
    double repetition_penalty;
} sampling;

/* Working memory. A zeroed sampler is ready. */
typedef struct sampler {
    ARRAY(float) scores;
    ARRAY(struct candidate) candidates;
} sampler;

/* `earlier` are the tokens to penalise, and `random` is 64 random bits. */
onr_status sampler_choose(sampler *s, const sampling *how, logit_row logits, const int64_t *earlier,
                          size_t earlier_count, uint64_t random, int64_t *token);

void sampler_free(sampler *s);

#endif
