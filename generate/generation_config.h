/* A generator's settings: those of the model's files, and what the caller has set over them. */
#ifndef GENERATE_GENERATION_CONFIG_H
#define GENERATE_GENERATION_CONFIG_H

#include "generate/model_files.h"

enum {
    GENERATION_SETTING_COUNT = ONR_GENERATION_CHUNK_SIZE + 1
};

typedef struct generation_config {
    json_t *files; /* It holds the strings below, each of which may be NULL. */
    const char *chat_template;
    const char *bos_token;
    const char *eos_token;
    int64_t bos_id; /* Or -1. */
    ARRAY(int64_t) end_tokens;
    bool samples;
    double defaults[GENERATION_SETTING_COUNT];
    double chosen[GENERATION_SETTING_COUNT]; /* NaN for the default. */
} generation_config;

/* `tokenizer` may be NULL, and `capacity` is a limit on the context that the graph itself has.
 * Close it even after a failure. */
onr_status generation_config_open(generation_config *config, const onr_model *model,
                                  const onr_tokenizer *tokenizer, double capacity);
void generation_config_close(generation_config *config);

/* As onr_generator_set(), onr_generator_get() and onr_generator_set_end_tokens(). */
onr_status generation_config_set(generation_config *config, onr_generation_setting setting,
                                 double number);
double generation_config_get(const generation_config *config, onr_generation_setting setting);
onr_status generation_config_set_end_tokens(generation_config *config, const int64_t *ids,
                                            size_t count);

/* -1 if either is NULL, or there is no such token. */
int64_t token_id(const onr_tokenizer *tokenizer, const char *token);

#endif
