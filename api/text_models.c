/* Text inputs, embeddings, and texts to train on. */
#include "api/arguments.h"
#include "diagnose/inputs/search.h"
#include "generate/embedding.h"
#include "generate/examples.h"
#include "train/data/dataset.h"

onr_status onr_text_model_create(const onr_model *model, const onr_tokenizer *tokenizer,
                                 onr_text_model **created)
{
    if (created) {
        *created = NULL;
    }
    return model && tokenizer && created ? text_model_create(model, tokenizer, make_inputs, created)
                                         : fail_for_null_argument();
}

void onr_text_model_release(onr_text_model *model)
{
    text_model_free(model);
}

const onr_text_model_facts *onr_text_model_get_facts(const onr_text_model *model)
{
    return model ? &model->facts : NULL;
}

onr_status onr_text_model_set_max_length(onr_text_model *model, int64_t max_length)
{
    return model ? text_model_set_max_length(model, max_length) : fail_for_null_argument();
}

onr_status onr_text_model_set_pooling(onr_text_model *model, onr_text_pooling pooling)
{
    if (!model) {
        return fail_for_null_argument();
    }
    if ((unsigned)pooling > ONR_TEXT_POOLING_OUTPUT) {
        return fail(ONR_ERROR_ARGUMENT, "there is no pooling %d", (int)pooling);
    }
    model->facts.pooling = pooling;
    model->has_chosen_pooling = true;
    return ONR_OK;
}

onr_status onr_text_model_set_normalizes(onr_text_model *model, bool normalizes)
{
    if (!model) {
        return fail_for_null_argument();
    }
    model->facts.normalizes = normalizes;
    return ONR_OK;
}

onr_status onr_text_model_make_inputs(onr_text_model *model, const onr_string *texts,
                                      const onr_string *pairs, size_t count, onr_tensor **inputs,
                                      int64_t *lengths)
{
    return model && inputs && are_strings(texts, count) && (!pairs || are_strings(pairs, count))
               ? text_model_make_inputs(model, texts, pairs, count, inputs, lengths)
               : fail_for_null_argument();
}

onr_status onr_text_model_embed(onr_text_model *model, const onr_string *texts, size_t count,
                                size_t batch_size, onr_step_callback *callback, void *argument,
                                onr_tensor **vectors)
{
    if (vectors) {
        *vectors = NULL;
    }
    return model && vectors && are_strings(texts, count)
               ? text_model_embed(model, texts, count, batch_size, callback, argument, vectors)
               : fail_for_null_argument();
}

onr_status onr_dataset_set_texts(onr_dataset *dataset, onr_text_model *model, onr_text_task task,
                                 const onr_string *texts, const onr_string *seconds, size_t count)
{
    return dataset && model && are_strings(texts, count) &&
                   (!seconds || are_strings(seconds, count))
               ? examples_from_texts(model, task, texts, seconds, count, &dataset->tokens)
               : fail_for_null_argument();
}

onr_status onr_dataset_set_chats(onr_dataset *dataset, onr_text_model *model,
                                 const onr_message *messages, const size_t *lengths, size_t count)
{
    bool is_given = dataset && model && lengths;
    for (size_t i = 0, next = 0; is_given && i < count; i++) {
        for (const size_t end = next + lengths[i]; is_given && next < end; next++) {
            is_given = messages && messages[next].role && messages[next].content;
        }
    }
    return is_given ? examples_from_chats(model, messages, lengths, count, &dataset->tokens)
                    : fail_for_null_argument();
}
