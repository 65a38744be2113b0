/* Byte-pair encoding. A word starts as a linked list of its characters' tokens, and the pair of the
 * lowest rank is merged until none can be. */
#include <utf8proc.h>

#include "base/arithmetic.h"
#include "formats/tokenizer/model/model.h"

static const uint32_t NO_MERGE = UINT32_MAX;

typedef struct bpe_symbol {
    int32_t id;
    int32_t previous; /* -1 at either end. */
    int32_t next;
    uint32_t rank; /* Of its merge with the next. */
    int32_t merged_id;
} bpe_symbol;

/* ---- The first symbols ---- */

static onr_status add_symbol(word_encoder *encoder, int32_t id)
{
    if (id < 0) {
        return word_encoder_push(encoder, id);
    }
    if (encoder->symbols.count == MAX_WORD_SIZE) {
        return fail(ONR_ERROR_UNSUPPORTED, "a word has too many characters");
    }
    const int32_t index = (int32_t)encoder->symbols.count;
    return array_push(&encoder->symbols, (bpe_symbol){id, index - 1, index + 1, NO_MERGE, -1})
               ? ONR_OK
               : fail_memory();
}

/* The character from `start` to `end`, with any prefix and suffix that it takes there. */
static onr_string spell(word_encoder *encoder, onr_string word, size_t start, size_t end)
{
    const token_model *model = encoder->model;
    const size_t prefix = start > 0 ? model->prefix.size : 0;
    const size_t suffix = end == word.size ? model->bpe.suffix.size : 0;
    if (prefix + suffix == 0) {
        return substring(word, start, end);
    }
    text_clear(&encoder->spelling);
    text_append(&encoder->spelling, model->prefix.bytes, prefix);
    append_string(&encoder->spelling, substring(word, start, end));
    text_append(&encoder->spelling, model->bpe.suffix.bytes, suffix);
    return encoder->spelling.has_failed ? (onr_string){0} : text_contents(&encoder->spelling);
}

/* An unknown token waits for the next known character, since more may be fused with it. */
static onr_status add_characters(word_encoder *encoder, onr_string word)
{
    const token_model *model = encoder->model;
    onr_status status = ONR_OK;
    bool owes_unknown = false;
    for (size_t start = 0, end = 0; status == ONR_OK && start < word.size; start = end) {
        const int32_t code = next_character(word, &end);
        const onr_string string = spell(encoder, word, start, end);
        if (!string.bytes) {
            return fail_memory();
        }
        const int32_t id = code < BPE_DIRECT_CHARACTERS && string.size == end - start
                               ? model->bpe.character_ids[code]
                               : vocabulary_id(&model->tokens, string);
        if (id < 0 && token_model_has_bytes(model, string)) {
            for (size_t i = 0; status == ONR_OK && i < string.size; i++) {
                status = add_symbol(encoder, model->byte_ids[(uint8_t)string.bytes[i]]);
            }
            continue;
        }
        if (owes_unknown && (id >= 0 || !model->bpe.fuses_unknown)) {
            status = add_symbol(encoder, model->unknown_id);
        }
        owes_unknown = id < 0 && !model->bpe.drops_unknown;
        status = status == ONR_OK && id >= 0 ? add_symbol(encoder, id) : status;
    }
    return status == ONR_OK && owes_unknown ? add_symbol(encoder, model->unknown_id) : status;
}

/* ---- Merging ---- */

/* Any earlier pair at this place stays in the queue, and is known by its rank to be stale. */
static void offer_pair(word_encoder *encoder, int32_t index)
{
    bpe_symbol *symbols = encoder->symbols.items;
    bpe_symbol *left = &symbols[index];
    const pair_entry *merge = left->next < 0
                                  ? NULL
                                  : pair_map_find(&encoder->model->bpe.merges, (uint32_t)left->id,
                                                  (uint32_t)symbols[left->next].id);
    left->rank = merge ? merge->number : NO_MERGE;
    if (merge) {
        left->merged_id = merge->id;
        merge_queue_push(&encoder->queue, (queued_merge){merge->number, (uint32_t)index});
    }
}

static void merge_with_next(word_encoder *encoder, int32_t index)
{
    bpe_symbol *symbols = encoder->symbols.items;
    bpe_symbol *left = &symbols[index];
    symbols[left->next].rank = NO_MERGE;
    left->id = left->merged_id;
    left->next = symbols[left->next].next;
    if (left->next >= 0) {
        symbols[left->next].previous = index;
    }
    if (left->previous >= 0) {
        offer_pair(encoder, left->previous);
    }
    offer_pair(encoder, index);
}

static onr_status merge_symbols(word_encoder *encoder)
{
    const size_t count = encoder->symbols.count;
    if (!array_reserve(&encoder->ids, encoder->ids.count + count) ||
        !merge_queue_begin(&encoder->queue, count, encoder->model->bpe.rank_count)) {
        return fail_memory();
    }
    bpe_symbol *symbols = encoder->symbols.items;
    symbols[count - 1].next = -1;
    for (size_t i = 0; i + 1 < count; i++) {
        offer_pair(encoder, (int32_t)i);
    }
    for (queued_merge merge; merge_queue_pop(&encoder->queue, &merge);) {
        if (symbols[merge.place].rank == merge.rank) {
            merge_with_next(encoder, (int32_t)merge.place);
        }
    }
    for (int32_t i = 0; i >= 0; i = symbols[i].next) {
        encoder->ids.items[encoder->ids.count++] = symbols[i].id;
    }
    return ONR_OK;
}

static onr_status encode_pairs(word_encoder *encoder, onr_string word)
{
    const token_model *model = encoder->model;
    const int32_t whole = model->bpe.ignores_merges ? vocabulary_id(&model->tokens, word) : -1;
    if (whole >= 0) {
        return word_encoder_push(encoder, whole);
    }
    encoder->symbols.count = 0;
    const onr_status status = add_characters(encoder, word);
    return status == ONR_OK && encoder->symbols.count > 0 ? merge_symbols(encoder) : status;
}

/* ---- Reading ---- */

typedef struct merge_reader {
    scalar_list *list;
    token_model *model;
    text buffers[2];
    text joined;
} merge_reader;

static onr_status find_token(const token_model *model, onr_string string, int32_t *id)
{
    *id = vocabulary_id(&model->tokens, string);
    return *id >= 0 ? ONR_OK
                    : fail(ONR_ERROR_FORMAT, "\"%.*s\" is not in the vocabulary",
                           (int)smaller((int64_t)string.size, 100), string.bytes);
}

static onr_status add_merge(merge_reader *reader, onr_string left, onr_string right, uint32_t rank)
{
    token_model *model = reader->model;
    const size_t prefix = model->prefix.size <= right.size ? model->prefix.size : right.size;
    text_clear(&reader->joined);
    append_string(&reader->joined, left);
    append_string(&reader->joined, substring(right, prefix, right.size));
    const onr_string strings[] = {left, right, text_contents(&reader->joined)};
    int32_t ids[COUNT_OF(strings)];
    onr_status status = reader->joined.has_failed ? fail_memory() : ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < COUNT_OF(strings); i++) {
        status = find_token(model, strings[i], &ids[i]);
    }
    if (status != ONR_OK) {
        return status;
    }
    pair_entry *merge = pair_map_insert(&model->bpe.merges, (uint32_t)ids[0], (uint32_t)ids[1]);
    if (!merge) {
        return fail_memory();
    }
    merge->number = rank;
    merge->id = ids[2];
    return ONR_OK;
}

/* It is a list of two tokens, or in older files one string with a space between them. */
static onr_status read_merge(merge_reader *reader, uint32_t rank)
{
    onr_string first = {0};
    onr_status status = scalar_list_take_string(reader->list, &reader->buffers[0], &first);
    if (status == ONR_OK && reader->list->is_nested) {
        onr_string second = {0};
        status = scalar_list_take_string(reader->list, &reader->buffers[1], &second);
        return status == ONR_OK ? add_merge(reader, first, second, rank) : status;
    }
    if (status != ONR_OK || string_starts_with(first, string_from("#version"))) {
        return status;
    }
    const char *space = memchr(first.bytes, ' ', first.size);
    if (!space) {
        return fail(ONR_ERROR_FORMAT, "it is not two tokens with a space between them");
    }
    const size_t size = (size_t)(space - first.bytes);
    return add_merge(reader, substring(first, 0, size), substring(first, size + 1, first.size),
                     rank);
}

static onr_status read_merges(scalar_list *list, token_model *model)
{
    const size_t count = list->is_nested ? (list->count + 1) / 2 : list->count;
    if (!list->rest.bytes || count >= NO_MERGE) {
        return fail(ONR_ERROR_FORMAT, "\"merges\" must be a list");
    }
    model->bpe.rank_count = count;
    merge_reader reader = {list, .model = model};
    onr_status status = pair_map_reserve(&model->bpe.merges, count) ? ONR_OK : fail_memory();
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        status = read_merge(&reader, (uint32_t)i);
        if (status == ONR_ERROR_FORMAT) {
            error_prefix("item %zu of \"merges\"", i + 1);
        }
    }
    text_free(&reader.buffers[0]);
    text_free(&reader.buffers[1]);
    text_free(&reader.joined);
    return status;
}

static void index_characters(token_model *model)
{
    for (int32_t code = 0; code < BPE_DIRECT_CHARACTERS; code++) {
        utf8proc_uint8_t bytes[4];
        const onr_string string = {(const char *)bytes, (size_t)utf8proc_encode_char(code, bytes)};
        model->bpe.character_ids[code] = vocabulary_id(&model->tokens, string);
    }
}

void bpe_read(field_reader *reader, const json_t *settings, scalar_list *merges, token_model *model)
{
    model->encode = encode_pairs;
    model->prefix = field_string(reader, settings, "continuing_subword_prefix", "");
    model->bpe.suffix = field_string(reader, settings, "end_of_word_suffix", "");
    model->bpe.drops_unknown = !field_find(settings, "unk_token");
    model->bpe.fuses_unknown = field_flag(reader, settings, "fuse_unk", false);
    model->bpe.ignores_merges = field_flag(reader, settings, "ignore_merges", false);
    index_characters(model);
    if (reader->status == ONR_OK) {
        reader->status = read_merges(merges, model);
    }
}
