#include "base/arithmetic.h"
#include "formats/text_file.h"
#include "formats/tokenizer/components.h"

/* ---- Reading ---- */

static bool read_is_left(field_reader *reader, const json_t *settings)
{
    static const char *const sides[] = {"Right", "Left", NULL};
    return field_choice(reader, settings, "direction", sides, 0) == 1;
}

static truncation_settings read_truncation(field_reader *reader, const json_t *settings)
{
    static const char *const strategies[] = {"LongestFirst", "OnlyFirst", "OnlySecond", NULL};
    truncation_settings truncation = {.cuts_left = read_is_left(reader, settings)};
    truncation.max_length = (size_t)field_count(reader, settings, "max_length", 0);
    truncation.strategy = (truncation_strategy)field_choice(reader, settings, "strategy",
                                                            strategies, TRUNCATE_LONGEST_FIRST);
    return truncation;
}

static int32_t usual_padding_id(const onr_tokenizer *tokenizer)
{
    static const char *const names[] = {"[PAD]", "<pad>", "<|pad|>", "<|padding|>", "<PAD>"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const int64_t id = onr_tokenizer_id(tokenizer, names[i], strlen(names[i]));
        if (id >= 0) {
            return (int32_t)id;
        }
    }
    return 0;
}

static padding_settings read_padding(field_reader *reader, const json_t *settings,
                                     const onr_tokenizer *tokenizer)
{
    padding_settings padding = {.side = ONR_PADDING_NONE};
    if (settings) {
        padding.side = read_is_left(reader, settings) ? ONR_PADDING_LEFT : ONR_PADDING_RIGHT;
    }
    padding.length = (size_t)field_count(reader, field_find(settings, "strategy"), "Fixed", 0);
    padding.multiple = (size_t)field_count(reader, settings, "pad_to_multiple_of", 0);
    padding.id = field_count(reader, settings, "pad_id", usual_padding_id(tokenizer));
    padding.type_id = field_count(reader, settings, "pad_type_id", 0);
    return padding;
}

static onr_status read_components(tokenizer_document *document, onr_tokenizer *tokenizer)
{
    const json_t *root = document->root;
    field_reader reader = {.store = &tokenizer->store};
    token_model_read(&reader, document, &tokenizer->model);
    normalizer_read(&reader, root, &tokenizer->normalizer);
    pre_tokenizer_read(&reader, root, &tokenizer->pre_tokenizer);
    post_processor_read(&reader, root, &tokenizer->post_processor);
    decoder_steps_read(&reader, root, &tokenizer->decoder);
    added_tokens_read(&reader, root, &tokenizer->model, &tokenizer->normalizer, &tokenizer->added);
    tokenizer->truncation = read_truncation(&reader, field_find(root, "truncation"));
    tokenizer->padding = read_padding(&reader, field_find(root, "padding"), tokenizer);
    return reader.status;
}

/* A byte order mark anywhere but at the start is part of a token. */
static onr_status read_source(onr_string source, onr_tokenizer *tokenizer)
{
    const onr_string mark = string_from("\xef\xbb\xbf");
    source = substring(source, string_starts_with(source, mark) ? mark.size : 0, source.size);
    if (string_starts_with(source, string_from("version https://git-lfs"))) {
        return fail(ONR_ERROR_FORMAT,
                    "it is a Git LFS pointer, not a tokenizer; run `git lfs pull`");
    }
    const char *start = source.bytes + strspn(source.bytes, " \t\r\n");
    if (*start != '{') {
        return fail(ONR_ERROR_FORMAT, "it is not JSON, so it is not a tokenizer.json");
    }
    tokenizer_document document;
    onr_status status = tokenizer_document_parse(source, &document);
    status = status == ONR_OK ? read_components(&document, tokenizer) : status;
    json_decref(document.root);
    return status;
}

onr_status tokenizer_open(const storage *file, onr_tokenizer **tokenizer)
{
    *tokenizer = NULL;
    onr_tokenizer *made = memory_allocate(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    atomic_init(&made->references, 1);
    char *source = NULL;
    size_t size = 0;
    onr_status status = text_file_to_utf8(file, &source, &size);
    status = status == ONR_OK ? read_source((onr_string){source, size}, made) : status;
    memory_free(source);
    if (status == ONR_OK) {
        *tokenizer = made;
    } else {
        onr_tokenizer_release(made);
    }
    return status;
}

onr_tokenizer *tokenizer_retain(const onr_tokenizer *tokenizer)
{
    onr_tokenizer *shared = (onr_tokenizer *)tokenizer;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void onr_tokenizer_release(onr_tokenizer *tokenizer)
{
    if (tokenizer && atomic_fetch_sub(&tokenizer->references, 1) == 1) {
        added_tokens_free(&tokenizer->added);
        token_model_free(&tokenizer->model);
        post_processor_free(&tokenizer->post_processor);
        text_patterns_free(&tokenizer->store);
        arena_free(&tokenizer->store.memory);
        memory_free(tokenizer);
    }
}

/* ---- The vocabulary ---- */

int64_t onr_tokenizer_vocabulary_size(const onr_tokenizer *tokenizer)
{
    return tokenizer ? larger((int64_t)tokenizer->model.tokens.by_id.count,
                              (int64_t)tokenizer->added.tokens.by_id.count)
                     : 0;
}

const onr_string *onr_tokenizer_token(const onr_tokenizer *tokenizer, int64_t id)
{
    if (!tokenizer) {
        return NULL;
    }
    const vocabulary_entry *entry = vocabulary_at(&tokenizer->added.tokens, id);
    entry = entry ? entry : vocabulary_at(&tokenizer->model.tokens, id);
    return entry ? &entry->string : NULL;
}

int64_t onr_tokenizer_id(const onr_tokenizer *tokenizer, const char *bytes, size_t size)
{
    if (!tokenizer || !bytes) {
        return -1;
    }
    const int32_t id = vocabulary_id(&tokenizer->added.tokens, (onr_string){bytes, size});
    return id >= 0 ? id : vocabulary_id(&tokenizer->model.tokens, (onr_string){bytes, size});
}

bool onr_tokenizer_is_special(const onr_tokenizer *tokenizer, int64_t id)
{
    const added_token *token = tokenizer ? added_token_at(&tokenizer->added, id) : NULL;
    return token && token->is_special;
}
