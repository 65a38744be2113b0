#include "generate/recipe.h"

#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

#include "base/os/file_system.h"
#include "base/tensor/types.h"
#include "engine/roles.h"
#include "formats/utf8.h"
#include "generate/trimming.h"

/* Older files have a switch for each mode, and newer ones its name. */
static const struct {
    const char *name;
    const char *path;
} modes[] = {
    [ONR_TEXT_POOLING_MEAN] = {"mean", "pooling.pooling_mode_mean_tokens"},
    [ONR_TEXT_POOLING_CLS] = {"cls", "pooling.pooling_mode_cls_token"},
    [ONR_TEXT_POOLING_LAST] = {"lasttoken", "pooling.pooling_mode_lasttoken"},
    [ONR_TEXT_POOLING_MAX] = {"max", "pooling.pooling_mode_max_tokens"},
    [ONR_TEXT_POOLING_MEAN_SQRT_LENGTH] = {"mean_sqrt_len_tokens",
                                           "pooling.pooling_mode_mean_sqrt_len_tokens"},
    [ONR_TEXT_POOLING_WEIGHTED_MEAN] = {"weightedmean", "pooling.pooling_mode_weightedmean_tokens"},
};

static const char *string_at(const json_t *config, const char *paths)
{
    const char *found = json_string_value(config_find(config, paths));
    return found ? found : "";
}

/* Its class, without the package. */
static const char *module_type(const json_t *module)
{
    const char *type = string_at(module, "type");
    return strchr(type, '.') ? strrchr(type, '.') + 1 : type;
}

static const json_t *find_module(const json_t *config, const char *type)
{
    const json_t *modules = config_find(config, "modules");
    for (size_t i = 0; i < json_array_size(modules); i++) {
        if (strcmp(module_type(json_array_get(modules, i)), type) == 0) {
            return json_array_get(modules, i);
        }
    }
    return NULL;
}

/* Returns how many there are, and sets the last. */
static size_t find_modes(const json_t *config, onr_text_pooling *pooling)
{
    const json_t *named = config_find(config, "pooling.pooling_mode");
    const char *name =
        json_string_value(json_array_size(named) == 1 ? json_array_get(named, 0) : named);
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        if (name ? strcmp(name, modes[i].name) == 0
                 : json_is_true(config_find(config, modes[i].path))) {
            *pooling = (onr_text_pooling)i;
            count++;
        }
    }
    return count;
}

const onr_port *find_embedding_output(const onnx_summary *summary, onr_text_pooling pooling)
{
    const bool is_pooled = pooling == ONR_TEXT_POOLING_OUTPUT;
    const onr_port *first = NULL;
    for (size_t i = 0; i < summary->output_count; i++) {
        const onr_port *output = &summary->outputs[i];
        if (!type_holds_fractions(output->type) ||
            (output->rank >= 0 && output->rank != (is_pooled ? 2 : 3))) {
            continue;
        }
        if (mentions(output->name, is_pooled ? "sentence_embedding text_embeds"
                                             : "last_hidden_state token_embeddings")) {
            return output;
        }
        first = first || mentions(output->name, "logits") ? first : output;
    }
    return first;
}

/* BERT's pooler_output is no embedding, so an unknown output counts only if it is all there is. */
static bool pools_by_itself(const onnx_summary *summary)
{
    const onr_port *pooled = find_embedding_output(summary, ONR_TEXT_POOLING_OUTPUT);
    return pooled && (mentions(pooled->name, "sentence_embedding text_embeds") ||
                      !find_embedding_output(summary, ONR_TEXT_POOLING_MEAN));
}

onr_status recipe_read(json_t *config, const onr_model *model, onr_text_model_facts *facts)
{
    static const char *const files[][2] = {{"modules", "modules.json"},
                                           {"sentence", "sentence_bert_config.json"},
                                           {"prompting", "config_sentence_transformers.json"}};
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < COUNT_OF(files); i++) {
        status = config_read(config, files[i][0], model, files[i][1]);
    }
    const char *folder = string_at(find_module(config, "Pooling"), "path");
    const bool is_inside = folder[0] && !strstr(folder, "..");
    char name[NAME_MAX + sizeof "/config.json"];
    (void)snprintf(name, sizeof name, "%.*s/config.json", NAME_MAX,
                   is_inside ? folder : "1_Pooling");
    status = status == ONR_OK ? config_read(config, "pooling", model, name) : status;
    facts->has_recipe = find_modes(config, &facts->pooling) > 0;
    facts->normalizes = find_module(config, "Normalize") != NULL;
    if (pools_by_itself(model->summary)) {
        facts->pooling = ONR_TEXT_POOLING_OUTPUT;
    }
    return status;
}

static const char *default_prompt(const json_t *config)
{
    const json_t *prompt = json_object_get(config_find(config, "prompting.prompts"),
                                           string_at(config, "prompting.default_prompt_name"));
    return json_is_string(prompt) ? json_string_value(prompt) : "";
}

onr_status recipe_check(const json_t *config)
{
    const char *remedy = "export the whole model, or choose a pooling";
    const json_t *modules = config_find(config, "modules");
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const char *type = module_type(json_array_get(modules, i));
        if (strcmp(type, "Transformer") != 0 && strcmp(type, "Pooling") != 0 &&
            strcmp(type, "Normalize") != 0) {
            return fail(ONR_ERROR_UNSUPPORTED,
                        "modules.json has a %s module, which is not in the ONNX file; %s", type,
                        remedy);
        }
    }
    if ((config_find(config, "pooling") || find_module(config, "Pooling")) &&
        find_modes(config, &(onr_text_pooling){0}) != 1) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "the Pooling module has no config.json that names one known mode; %s", remedy);
    }
    if (default_prompt(config)[0] && json_is_false(config_find(config, "pooling.include_prompt"))) {
        return fail(ONR_ERROR_UNSUPPORTED, "the Pooling module leaves out the prompt; %s", remedy);
    }
    return ONR_OK;
}

static void append_in_case(text *out, onr_string rest, bool lowers)
{
    int32_t code = 0;
    for (onr_string next = rest; lowers && rest.size > 0 && utf8_take(&next, &code); rest = next) {
        uint8_t bytes[4];
        text_append(out, bytes, (size_t)utf8proc_encode_char(utf8proc_tolower(code), bytes));
    }
    if (rest.size > 0) {
        text_append(out, rest.bytes, rest.size);
    }
}

void recipe_prepare_text(const json_t *config, onr_string original, text *out)
{
    const bool lowers = json_is_true(config_find(config, "sentence.do_lower_case"));
    const char *prompt = default_prompt(config);
    append_in_case(out, (onr_string){prompt, strlen(prompt)}, lowers);
    append_in_case(out, trimmed(original), lowers);
}
