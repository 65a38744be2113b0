#include "generate/generation_config.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    /* Without it, a model with no files would never stop. */
    USUAL_MAX_TOKENS = 256
};

/* Older exports keep their settings in config.json. */
#define SEARCH(key) "generation." key " genai.search." key " model." key
#define TOKEN_ID(key) "generation." key " genai.model." key " model." key " model.text_config." key

static const struct {
    const char *name;
    const char *paths;
    double usual;
    double lowest;
    double highest;
    bool is_whole;
    const char *range;
} settings[GENERATION_SETTING_COUNT] = {
    {"the limit on new tokens", "generation.max_new_tokens", INFINITY, 1, INFINITY, true,
     "a whole number above 0"},
    {"the temperature", SEARCH("temperature"), 1, 0, DBL_MAX, false, "0 or more"},
    {"top-k", SEARCH("top_k"), 0, 0, INFINITY, true, "a whole number, 0 or more"},
    {"top-p", SEARCH("top_p"), 1, 0, 1, false, "from 0 to 1"},
    {"the repetition penalty", SEARCH("repetition_penalty"), 1, DBL_MIN, DBL_MAX, false, "above 0"},
    {"the switch for end tokens", "", 0, 0, 1, true, "0 or 1"},
    {"the context length", "", INFINITY, 1, INFINITY, true, "a whole number above 0"},
    {"the batch size", "", 32, 1, INFINITY, true, "a whole number above 0"},
    {"the chunk size", "", 256, 1, INFINITY, true, "a whole number above 0"},
};

static bool is_allowed(size_t setting, double number)
{
    return number >= settings[setting].lowest && number <= settings[setting].highest &&
           (!settings[setting].is_whole || number == floor(number));
}

onr_status generation_config_set(generation_config *config, onr_generation_setting setting,
                                 double number)
{
    if ((size_t)setting >= GENERATION_SETTING_COUNT) {
        return fail(ONR_ERROR_ARGUMENT, "there is no generation setting %d", (int)setting);
    }
    if (!isnan(number) && !is_allowed(setting, number)) {
        return fail(ONR_ERROR_ARGUMENT, "%s must be %s, not %g", settings[setting].name,
                    settings[setting].range, number);
    }
    config->chosen[setting] = number;
    return ONR_OK;
}

double generation_config_get(const generation_config *config, onr_generation_setting setting)
{
    if ((size_t)setting >= GENERATION_SETTING_COUNT) {
        return 0;
    }
    const double *chosen = config->chosen;
    if (!isnan(chosen[setting])) {
        return chosen[setting];
    }
    if (setting == ONR_GENERATION_TEMPERATURE && !config->samples &&
        isnan(chosen[ONR_GENERATION_TOP_K]) && isnan(chosen[ONR_GENERATION_TOP_P])) {
        return 0;
    }
    if (setting == ONR_GENERATION_MAX_TOKENS && isinf(config->defaults[setting]) &&
        isinf(generation_config_get(config, ONR_GENERATION_CONTEXT_LENGTH))) {
        return USUAL_MAX_TOKENS;
    }
    return config->defaults[setting];
}

onr_status generation_config_set_end_tokens(generation_config *config, const int64_t *ids,
                                            size_t count)
{
    if (!array_reserve(&config->end_tokens, count)) {
        return fail_memory();
    }
    for (size_t i = 0; i < count; i++) {
        config->end_tokens.items[i] = ids[i];
    }
    config->end_tokens.count = count;
    return ONR_OK;
}

/* ---- The files ---- */

int64_t token_id(const onr_tokenizer *tokenizer, const char *token)
{
    return tokenizer && token ? onr_tokenizer_id(tokenizer, token, strlen(token)) : -1;
}

static int64_t id_from(const json_t *number)
{
    const double id = json_is_number(number) ? json_number_value(number) : -1;
    return id >= 0 && id <= INT32_MAX ? (int64_t)id : -1;
}

/* A token is a string, or an object that holds one. */
static const char *token_from(const json_t *token)
{
    return json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
}

/* A template is a string, or one of a list of named ones. */
static const char *find_template(const json_t *files)
{
    const json_t *found = config_find(files, "template tokenizer.chat_template");
    for (size_t i = 0; i < json_array_size(found); i++) {
        const char *name = json_string_value(config_find(json_array_get(found, i), "name"));
        if (name && strcmp(name, "default") == 0) {
            return json_string_value(config_find(json_array_get(found, i), "template"));
        }
    }
    return json_string_value(found);
}

static onr_status find_end_tokens(generation_config *config, const onr_tokenizer *tokenizer)
{
    static const char *const usual[] = {"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"};
    const json_t *listed = config_find(config->files, TOKEN_ID("eos_token_id"));
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < json_array_size(listed); i++) {
        has_memory = array_push(&config->end_tokens, id_from(json_array_get(listed, i)));
    }
    int64_t only = listed ? id_from(listed) : token_id(tokenizer, config->eos_token);
    for (size_t i = 0; !listed && only < 0 && i < COUNT_OF(usual); i++) {
        only = token_id(tokenizer, usual[i]);
    }
    return has_memory && (only < 0 || array_push(&config->end_tokens, only)) ? ONR_OK
                                                                             : fail_memory();
}

static void read_defaults(generation_config *config, double capacity)
{
    config->samples = json_is_true(config_find(config->files, SEARCH("do_sample")));
    for (size_t i = 0; i < GENERATION_SETTING_COUNT; i++) {
        const double number = config_number(config->files, settings[i].paths, NAN);
        config->defaults[i] = is_allowed(i, number) ? number : settings[i].usual;
        config->chosen[i] = NAN;
    }
    config->defaults[ONR_GENERATION_CONTEXT_LENGTH] =
        fmin(capacity, config_context_length(config->files));
}

onr_status generation_config_open(generation_config *config, const onr_model *model,
                                  const onr_tokenizer *tokenizer, double capacity)
{
    onr_status status = config_open(model, &config->files);
    json_t *files = config->files;
    if (status == ONR_OK) {
        status = config_read(files, "generation", model, "generation_config.json");
    }
    if (status == ONR_OK) {
        status = config_read(files, "template", model, "chat_template.jinja");
    }
    if (status != ONR_OK) {
        return status;
    }
    read_defaults(config, capacity);
    config->chat_template = find_template(files);
    config->bos_token = token_from(config_find(files, "tokenizer.bos_token"));
    config->eos_token = token_from(config_find(files, "tokenizer.eos_token"));
    const int64_t bos_id = id_from(config_find(files, TOKEN_ID("bos_token_id")));
    config->bos_id = bos_id >= 0 ? bos_id : token_id(tokenizer, config->bos_token);
    return find_end_tokens(config, tokenizer);
}

void generation_config_close(generation_config *config)
{
    json_decref(config->files);
    array_free(&config->end_tokens);
}
