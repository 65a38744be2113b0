/* Embeds texts in batches of like lengths, and pools their tokens' vectors. */
#ifndef GENERATE_EMBEDDING_H
#define GENERATE_EMBEDDING_H

#include "generate/text_model.h"

/* As onr_text_model_embed(), but it does not check for NULL. */
onr_status text_model_embed(onr_text_model *m, const onr_string *texts, size_t count,
                            size_t batch_size, onr_step_callback *callback, void *argument,
                            onr_tensor **vectors);

#endif
