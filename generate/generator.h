/* The decoding loop. It schedules the unfinished sequences as the rows of a batch, and samples
 * their tokens. Each function behaves as the onr_generator_ function of its name, but does not
 * check for NULL.
 *
 * Where the model can pad, shorter prompts start at later columns, so that all end together. Where
 * it cannot, all start together, and a longer prompt is fed its own tokens while the shorter ones
 * generate. That needs nothing of the model but a batch axis. */
#ifndef GENERATE_GENERATOR_H
#define GENERATE_GENERATOR_H

#include "generate/chat.h"
#include "generate/generation_config.h"
#include "generate/sampler.h"
#include "generate/sequence.h"

struct onr_generator {
    language_model model;
    generation_config config;
    onr_tokenizer *tokenizer; /* A reference. Both may be NULL. */
    onr_encoder *encoder;
    const chat_format *format; /* Or NULL. */
    int64_t turn_end;          /* The id that also ends a reply in a chat, or -1. */
    onr_generator_facts facts;
    sampler sampler;
    uint64_t random_state;

    ARRAY(sequence) sequences;
    /* The batch, which is empty if it must be scheduled again. Both have an item for each row. */
    ARRAY(size_t) scheduled;
    ARRAY(model_row) rows;
    int64_t step_count;    /* Of this batch. */
    ARRAY(int64_t) cached; /* The tokens in the cache, if that has one row. */
};

onr_status generator_create(const onr_model *model, const onr_tokenizer *tokenizer,
                            input_maker *make, onr_generator **generator);
void generator_free(onr_generator *g);

onr_status generator_set_chat_format(onr_generator *g, const char *name);

onr_status generator_add_tokens(onr_generator *g, const int64_t *ids, size_t count);
onr_status generator_add_text(onr_generator *g, onr_string prompt);
onr_status generator_add_chat(onr_generator *g, const onr_message *messages, size_t count);
onr_status generator_add_formatted_chat(onr_generator *g, const onr_string *parts, size_t count);
void generator_clear(onr_generator *g);

onr_status generator_step(onr_generator *g);
bool generator_is_finished(const onr_generator *g);

#endif
