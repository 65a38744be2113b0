/* The files that Hugging Face's libraries save with a model: beside it, or in the folder above. */
#ifndef GENERATE_MODEL_FILES_H
#define GENERATE_MODEL_FILES_H

#include <jansson.h>

#include "engine/model.h"

/* As onr_model_load_tokenizer(). */
onr_status model_load_tokenizer(const onr_model *model, onr_tokenizer **tokenizer);

/* Reads a file, if there is one, into the member `key` of the object `config`: as JSON if its name
 * ends in ".json", and otherwise as a string. All numbers become reals. */
onr_status config_read(json_t *config, const char *key, const onr_model *model, const char *name);

/* Creates an object with the members "model", "genai" and "tokenizer", from config.json,
 * genai_config.json and tokenizer_config.json. Release it even after a failure. */
onr_status config_open(const onr_model *model, json_t **config);

/* The first value that is not null at one of `paths`, such as "genai.search.top_k model.top_k". */
const json_t *config_find(const json_t *config, const char *paths);

/* `otherwise` unless that is a number. */
double config_number(const json_t *config, const char *paths, double otherwise);

/* The most tokens that the model takes, or infinity. */
double config_context_length(const json_t *config);

/* A limit from the files, or infinity if they give none that makes sense. */
double config_limit(const json_t *config, const char *paths);

#endif
