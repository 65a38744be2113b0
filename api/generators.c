/* The generator handle. */
#include "api/arguments.h"
#include "diagnose/inputs/search.h"
#include "generate/generator.h"

onr_status onr_model_load_tokenizer(const onr_model *model, onr_tokenizer **tokenizer)
{
    if (tokenizer) {
        *tokenizer = NULL;
    }
    return model && tokenizer ? model_load_tokenizer(model, tokenizer) : fail_for_null_argument();
}

onr_status onr_generator_create(const onr_model *model, const onr_tokenizer *tokenizer,
                                onr_generator **generator)
{
    if (generator) {
        *generator = NULL;
    }
    return model && generator ? generator_create(model, tokenizer, make_inputs, generator)
                              : fail_for_null_argument();
}

void onr_generator_release(onr_generator *generator)
{
    generator_free(generator);
}

/* ---- Settings ---- */

onr_status onr_generator_set(onr_generator *generator, onr_generation_setting setting,
                             double number)
{
    return generator ? generation_config_set(&generator->config, setting, number)
                     : fail_for_null_argument();
}

double onr_generator_get(const onr_generator *generator, onr_generation_setting setting)
{
    return generator ? generation_config_get(&generator->config, setting) : 0;
}

void onr_generator_set_seed(onr_generator *generator, uint64_t seed)
{
    if (generator) {
        generator->random_state = seed;
    }
}

onr_status onr_generator_set_end_tokens(onr_generator *generator, const int64_t *ids, size_t count)
{
    return generator && (ids || count == 0)
               ? generation_config_set_end_tokens(&generator->config, ids, count)
               : fail_for_null_argument();
}

onr_status onr_generator_set_chat_format(onr_generator *generator, const char *name)
{
    return generator ? generator_set_chat_format(generator, name) : fail_for_null_argument();
}

void onr_generator_set_cancelled(onr_generator *generator, bool is_cancelled)
{
    onr_context_set_cancelled(generator ? generator->model.context : NULL, is_cancelled);
}

/* ---- Sequences ---- */

onr_status onr_generator_add_tokens(onr_generator *generator, const int64_t *ids, size_t count)
{
    return generator && (ids || count == 0) ? generator_add_tokens(generator, ids, count)
                                            : fail_for_null_argument();
}

onr_status onr_generator_add_text(onr_generator *generator, const char *bytes, size_t size)
{
    return generator && (bytes || size == 0)
               ? generator_add_text(generator, (onr_string){bytes, size})
               : fail_for_null_argument();
}

onr_status onr_generator_add_chat(onr_generator *generator, const onr_message *messages,
                                  size_t count)
{
    bool has_null = !generator || (!messages && count > 0);
    for (size_t i = 0; !has_null && i < count; i++) {
        has_null = !messages[i].role || !messages[i].content;
    }
    return has_null ? fail_for_null_argument() : generator_add_chat(generator, messages, count);
}

onr_status onr_generator_add_formatted_chat(onr_generator *generator, const onr_string *parts,
                                            size_t count)
{
    return generator && are_strings(parts, count)
               ? generator_add_formatted_chat(generator, parts, count)
               : fail_for_null_argument();
}

void onr_generator_clear(onr_generator *generator)
{
    if (generator) {
        generator_clear(generator);
    }
}

onr_status onr_generator_step(onr_generator *generator)
{
    return generator ? generator_step(generator) : fail_for_null_argument();
}

bool onr_generator_is_finished(const onr_generator *generator)
{
    return !generator || generator_is_finished(generator);
}

const onr_sequence *onr_generator_sequence(const onr_generator *generator, size_t index)
{
    const bool exists = generator && index < generator->sequences.count;
    return exists ? &generator->sequences.items[index].shown : NULL;
}

const onr_generator_facts *onr_generator_get_facts(const onr_generator *generator)
{
    return generator ? &generator->facts : NULL;
}
