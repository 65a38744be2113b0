#include "generate/model_files.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/os/file_system.h"
#include "formats/text_file.h"
#include "formats/tokenizer/tokenizer.h"

static bool find_file(const onr_model *model, const char *name, char path[PATH_MAX])
{
    if (!model->folder) {
        return false;
    }
    const int lengths[] = {(int)strlen(model->folder),
                           (int)(strrchr(model->folder, '/') - model->folder)};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        if (snprintf(path, PATH_MAX, "%.*s/%s", lengths[i], model->folder, name) < PATH_MAX &&
            file_identify(path, true).is_regular) {
            return true;
        }
    }
    return false;
}

onr_status model_load_tokenizer(const onr_model *model, onr_tokenizer **tokenizer)
{
    char path[PATH_MAX];
    if (!model->folder) {
        return fail(ONR_ERROR_FILE, "the model has no folder to hold a tokenizer.json");
    }
    if (!find_file(model, "tokenizer.json", path)) {
        return fail(ONR_ERROR_FILE, "there is no tokenizer.json in %s or the folder above",
                    model->folder);
    }
    storage *file = NULL;
    onr_status status = storage_open(path, &file);
    if (status != ONR_OK) {
        return status;
    }
    status = tokenizer_open(file, tokenizer);
    storage_release(file);
    return status == ONR_OK ? ONR_OK : fail_within(status, "%s", path);
}

/* ---- Reading ---- */

/* Python writes Infinity and NaN, which are not JSON. They become numbers of the same length. */
static void replace_non_numbers(char *json)
{
    static const char *const replacements[][2] = {{"Infinity", "1.00e308"}, {"NaN", "0.0"}};
    bool is_in_string = false;
    for (char *next = json; *next; next++) {
        is_in_string ^= *next == '"';
        next += *next == '\\' && next[1];
        for (size_t i = 0; !is_in_string && i < COUNT_OF(replacements); i++) {
            const size_t length = strlen(replacements[i][0]);
            if (strncmp(next, replacements[i][0], length) == 0) {
                memcpy(next, replacements[i][1], length);
            }
        }
    }
}

static onr_status parse(char *contents, const char *name, json_t **parsed)
{
    if (!strstr(name, ".json")) {
        *parsed = json_string_nocheck(contents);
        return *parsed ? ONR_OK : fail_memory();
    }
    replace_non_numbers(contents);
    json_error_t error;
    *parsed = json_loads(contents, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
    if (!*parsed && json_error_code(&error) == json_error_out_of_memory) {
        return fail_memory();
    }
    return *parsed ? ONR_OK : fail(ONR_ERROR_FORMAT, "line %d: %s", error.line, error.text);
}

onr_status config_read(json_t *config, const char *key, const onr_model *model, const char *name)
{
    char path[PATH_MAX];
    if (!find_file(model, name, path)) {
        return ONR_OK;
    }
    storage *file = NULL;
    onr_status status = storage_open(path, &file);
    if (status != ONR_OK) {
        return status;
    }
    char *contents = NULL;
    json_t *parsed = NULL;
    status = text_file_decode(file, &contents);
    status = status == ONR_OK ? parse(contents, name, &parsed) : status;
    memory_free(contents);
    storage_release(file);
    if (status != ONR_OK) {
        return fail_within(status, "%s", path);
    }
    return json_object_set_new(config, key, parsed) == 0 ? ONR_OK : fail_memory();
}

onr_status config_open(const onr_model *model, json_t **config)
{
    static const char *const files[][2] = {{"model", "config.json"},
                                           {"genai", "genai_config.json"},
                                           {"tokenizer", "tokenizer_config.json"}};
    *config = json_object();
    onr_status status = *config ? ONR_OK : fail_memory();
    for (size_t i = 0; status == ONR_OK && i < COUNT_OF(files); i++) {
        status = config_read(*config, files[i][0], model, files[i][1]);
    }
    return status;
}

/* ---- Looking up ---- */

const json_t *config_find(const json_t *config, const char *paths)
{
    const json_t *found = config;
    for (const char *next = paths;; next++) {
        char key[64];
        const size_t length = strcspn(next, ". ");
        (void)snprintf(key, sizeof key, "%.*s", (int)length, next);
        found = json_object_get(found, key);
        found = json_is_null(found) ? NULL : found;
        next += length;
        if (!*next || (*next == ' ' && found)) {
            return found;
        }
        found = *next == ' ' ? config : found;
    }
}

double config_number(const json_t *config, const char *paths, double otherwise)
{
    const json_t *found = config_find(config, paths);
    return json_is_number(found) ? json_number_value(found) : otherwise;
}

double config_limit(const json_t *config, const char *paths)
{
    /* Transformers writes 1e30 for none. */
    const double limit = config_number(config, paths, 0);
    return limit >= 1 && limit <= INT32_MAX ? floor(limit) : INFINITY;
}

double config_context_length(const json_t *config)
{
    return config_limit(config, "genai.model.context_length model.max_position_embeddings "
                                "model.n_positions model.max_seq_len "
                                "model.text_config.max_position_embeddings "
                                "tokenizer.model_max_length");
}
