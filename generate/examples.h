/* Tokenizes texts to train on, just as they will be when the model is used. */
#ifndef GENERATE_EXAMPLES_H
#define GENERATE_EXAMPLES_H

#include "engine/token_samples.h"
#include "generate/text_model.h"

/* As onr_dataset_set_texts() and onr_dataset_set_chats(). A failure leaves `samples` as it was. */
onr_status examples_from_texts(onr_text_model *m, onr_text_task task, const onr_string *texts,
                               const onr_string *seconds, size_t count, token_samples *samples);
onr_status examples_from_chats(onr_text_model *m, const onr_message *messages,
                               const size_t *lengths, size_t count, token_samples *samples);

#endif
