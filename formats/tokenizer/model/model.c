#include "formats/tokenizer/model/model.h"

#include <math.h>
#include <stdio.h>

/* ---- Encoding ---- */

enum {
    CACHED_WORDS = 1 << 14,
    CACHED_BYTES = 30,
    CACHED_IDS = 8
};

/* A cache line. A word has one place, and takes it from whichever was there. */
typedef struct cached_word {
    uint8_t size;
    uint8_t id_count;
    char bytes[CACHED_BYTES];
    int32_t ids[CACHED_IDS];
} cached_word;

onr_status word_encoder_push(word_encoder *encoder, int32_t id)
{
    if (id < 0) {
        return fail(ONR_ERROR_INPUT,
                    "the tokenizer cannot spell some of the text, and has no unknown token");
    }
    return array_push(&encoder->ids, id) ? ONR_OK : fail_memory();
}

static onr_status encode_short_word(word_encoder *encoder, onr_string word)
{
    if (!encoder->cache) {
        encoder->cache = memory_allocate(CACHED_WORDS, sizeof *encoder->cache);
    }
    const size_t start = encoder->ids.count;
    if (!encoder->cache || !array_reserve(&encoder->ids, start + CACHED_IDS)) {
        return fail_memory();
    }
    cached_word *slot = &encoder->cache[hash_bytes(0, word.bytes, word.size) % CACHED_WORDS];
    if (strings_match((onr_string){slot->bytes, slot->size}, word)) {
        memcpy(encoder->ids.items + start, slot->ids, sizeof slot->ids);
        encoder->ids.count += slot->id_count;
        return ONR_OK;
    }
    const onr_status status = encoder->model->encode(encoder, word);
    if (status == ONR_OK && encoder->ids.count - start <= CACHED_IDS) {
        slot->size = (uint8_t)word.size;
        slot->id_count = (uint8_t)(encoder->ids.count - start);
        memcpy(slot->bytes, word.bytes, word.size);
        memcpy(slot->ids, encoder->ids.items + start, sizeof slot->ids);
    }
    return status;
}

onr_status word_encoder_add(void *encoder, onr_string word)
{
    if (word.size <= CACHED_BYTES) {
        return encode_short_word(encoder, word);
    }
    return word.size <= MAX_WORD_SIZE
               ? ((word_encoder *)encoder)->model->encode(encoder, word)
               : fail(ONR_ERROR_UNSUPPORTED, "a word of %zu bytes is too long", word.size);
}

void word_encoder_free(word_encoder *encoder)
{
    array_free(&encoder->ids);
    memory_free(encoder->cache);
    text_free(&encoder->spelling);
    memory_free(encoder->symbols.items);
    merge_queue_free(&encoder->queue);
    memory_free(encoder->paths.items);
}

bool token_model_has_bytes(const token_model *model, onr_string bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        if (model->byte_ids[(uint8_t)bytes.bytes[i]] < 0) {
            return false;
        }
    }
    return true;
}

static onr_status encode_whole_word(word_encoder *encoder, onr_string word)
{
    const int32_t id = vocabulary_id(&encoder->model->tokens, word);
    return word_encoder_push(encoder, id >= 0 ? id : encoder->model->unknown_id);
}

/* Takes the longest token each time. If some of the word has none, all of it is unknown. */
static onr_status encode_word_pieces(word_encoder *encoder, onr_string word)
{
    const token_model *model = encoder->model;
    const size_t start = encoder->ids.count;
    const size_t limit = model->wordpiece.max_characters;
    bool is_known = word.size <= limit || (size_t)utf8_length(word) <= limit;
    for (size_t at = 0; is_known && at < word.size;) {
        const int64_t node = at == 0 ? 0 : model->wordpiece.prefix_node;
        const int32_t id =
            node < 0 ? -1 : token_trie_longest(&model->trie, (uint32_t)node, word, &at);
        is_known = id >= 0;
        if (is_known && !array_push(&encoder->ids, id)) {
            return fail_memory();
        }
    }
    if (is_known) {
        return ONR_OK;
    }
    encoder->ids.count = start;
    return word_encoder_push(encoder, model->unknown_id);
}

/* ---- Reading ---- */

typedef enum model_kind {
    MODEL_BPE,
    MODEL_WORDPIECE,
    MODEL_UNIGRAM,
    MODEL_WORD_LEVEL
} model_kind;

/* Older files do not name it. */
static model_kind read_kind(field_reader *reader, const json_t *settings,
                            const tokenizer_document *document)
{
    static const char *const names[] = {"BPE", "WordPiece", "Unigram", "WordLevel", NULL};
    const model_kind implied = document->merges.rest.bytes ? MODEL_BPE
                               : document->vocab.is_nested ? MODEL_UNIGRAM
                               : field_find(settings, "max_input_chars_per_word")
                                   ? MODEL_WORDPIECE
                                   : MODEL_WORD_LEVEL;
    return (model_kind)field_choice(reader, settings, "type", names, (int)implied);
}

/* Each token is followed by its id, or in a Unigram by its score. */
static void read_token(field_reader *reader, scalar_list *list, size_t index, text *buffer,
                       token_model *model, vocabulary_entry *entry)
{
    onr_string string = {0};
    double id = (double)index;
    double *number = model->unigram.scores ? &model->unigram.scores[index] : &id;
    reader->status = scalar_list_take_string(list, buffer, &string);
    if (reader->status == ONR_OK) {
        reader->status = scalar_list_take_number(list, number);
    }
    if (id < 0 || id > MAX_TOKEN_ID || id != floor(id)) {
        field_fail(reader, ONR_ERROR_FORMAT, "its id is not a whole number from 0 to %d",
                   MAX_TOKEN_ID);
    }
    entry->string = field_copy_string(reader, string);
    if (reader->status == ONR_OK) {
        entry->id = (int32_t)id;
        reader->status = vocabulary_add(&model->tokens, entry) ? ONR_OK : fail_memory();
    }
    if (reader->status == ONR_ERROR_FORMAT) {
        error_prefix("item %zu of \"vocab\"", index + 1);
    }
}

static void read_vocabulary(field_reader *reader, scalar_list *list, model_kind kind,
                            token_model *model)
{
    const size_t count = (list->count + 1) / 2;
    if (!list->rest.bytes || list->is_nested != (kind == MODEL_UNIGRAM && count > 0)) {
        field_fail(reader, ONR_ERROR_FORMAT, "\"vocab\" must hold each token with its %s",
                   kind == MODEL_UNIGRAM ? "score" : "id");
    }
    vocabulary_entry *entries = field_allocate(reader, count, sizeof *entries);
    if (kind == MODEL_UNIGRAM) {
        model->unigram.scores = field_allocate(reader, count, sizeof(double));
    }
    if (reader->status == ONR_OK && !table_reserve(&model->tokens.by_text, count)) {
        reader->status = fail_memory();
    }
    /* Both of these find the tokens that some text starts with. */
    const bool needs_trie = kind == MODEL_UNIGRAM || kind == MODEL_WORDPIECE;
    text buffer = {0};
    for (size_t i = 0; reader->status == ONR_OK && i < count; i++) {
        read_token(reader, list, i, &buffer, model, &entries[i]);
        if (reader->status == ONR_OK && needs_trie &&
            !token_trie_add(&model->trie, entries[i].string, entries[i].id)) {
            reader->status = fail_memory();
        }
    }
    text_free(&buffer);
    model->token_count = kind == MODEL_UNIGRAM ? count : model->tokens.by_text.count;
}

static void read_byte_fallback(field_reader *reader, const json_t *settings, token_model *model)
{
    const bool falls_back = field_flag(reader, settings, "byte_fallback", false);
    for (unsigned byte = 0; byte < COUNT_OF(model->byte_ids); byte++) {
        char name[8];
        (void)snprintf(name, sizeof name, "<0x%02X>", byte);
        model->byte_ids[byte] = falls_back ? vocabulary_id(&model->tokens, string_from(name)) : -1;
    }
}

static void read_wordpiece(field_reader *reader, const json_t *settings, token_model *model)
{
    model->encode = encode_word_pieces;
    model->prefix = field_string(reader, settings, "continuing_subword_prefix", "##");
    model->wordpiece.max_characters =
        (size_t)field_count(reader, settings, "max_input_chars_per_word", 100);
    uint32_t node = 0;
    bool is_there = true;
    for (size_t at = 0; is_there && at < model->prefix.size;) {
        is_there = token_trie_step(&model->trie, &node, model->prefix, &at) != NULL;
    }
    model->wordpiece.prefix_node = is_there ? (int64_t)node : -1;
}

static void read_model(field_reader *reader, const json_t *settings, tokenizer_document *document,
                       token_model *model)
{
    const model_kind kind = read_kind(reader, settings, document);
    read_vocabulary(reader, &document->vocab, kind, model);
    read_byte_fallback(reader, settings, model);
    const onr_string unknown = field_string(reader, settings, "unk_token", "");
    model->unknown_id = unknown.size > 0 ? vocabulary_id(&model->tokens, unknown) : -1;
    if (reader->status != ONR_OK) {
        return;
    }
    if (kind == MODEL_BPE) {
        bpe_read(reader, settings, &document->merges, model);
    } else if (kind == MODEL_WORDPIECE) {
        read_wordpiece(reader, settings, model);
    } else if (kind == MODEL_UNIGRAM) {
        unigram_read(reader, settings, model);
    } else {
        model->encode = encode_whole_word;
    }
}

void token_model_read(field_reader *reader, tokenizer_document *document, token_model *model)
{
    const json_t *settings = field_find(document->root, "model");
    if (!json_is_object(settings)) {
        field_fail(reader, ONR_ERROR_FORMAT, "it has no \"model\", so it is not a tokenizer.json");
        return;
    }
    read_model(reader, settings, document, model);
    if (reader->status != ONR_OK) {
        error_prefix("the model");
    }
}

void token_model_free(token_model *model)
{
    vocabulary_free(&model->tokens);
    pair_map_free(&model->trie);
    pair_map_free(&model->bpe.merges);
}
