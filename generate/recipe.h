/* How sentence-transformers would embed with a model, from the files that it saves. */
#ifndef GENERATE_RECIPE_H
#define GENERATE_RECIPE_H

#include "generate/model_files.h"

/* Adds those files to `config`, and sets the facts about pooling. Without them, a model's own
 * pooled output is taken, or else the mean. */
onr_status recipe_read(json_t *config, const onr_model *model, onr_text_model_facts *facts);

/* Fails, naming it, if the recipe has a part that is not done here. */
onr_status recipe_check(const json_t *config);

/* Appends what is tokenized for a text: any default prompt and the text, stripped, and in lower
 * case if the recipe says so. Bytes that are not UTF-8 stay, for the tokenizer to refuse. */
void recipe_prepare_text(const json_t *config, onr_string original, text *out);

/* The output to pool in that way, or NULL. */
const onr_port *find_embedding_output(const onnx_summary *summary, onr_text_pooling pooling);

#endif
