/* Takes texts through a tokenizer's stages, and truncates, lays out and pads their ids. */
#include <inttypes.h>

#include "base/arithmetic.h"
#include "formats/tokenizer/components.h"

typedef ARRAY(int64_t) id_column;

struct onr_encoder {
    onr_tokenizer *tokenizer;
    bool adds_special;
    bool matches_special;
    const bool *is_plain; /* During encoder_encode_marked(). */
    truncation_settings truncation;
    padding_settings padding;

    normalizer_scratch normalizing;
    word_splitter splitter;
    word_encoder words;

    /* Of the whole batch. */
    id_column ids;
    id_column type_ids;
    id_column mask;
    ARRAY(onr_encoding) results;
};

/* ---- Settings ---- */

static onr_status fail_for_null(void)
{
    return fail(ONR_ERROR_ARGUMENT, "the tokenizer, the encoder or a text is NULL");
}

onr_status onr_encoder_create(const onr_tokenizer *tokenizer, onr_encoder **encoder)
{
    if (encoder) {
        *encoder = NULL;
    }
    if (!tokenizer || !encoder) {
        return fail_for_null();
    }
    onr_encoder *made = memory_allocate(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    made->tokenizer = tokenizer_retain(tokenizer);
    made->adds_special = true;
    made->matches_special = true;
    made->truncation = tokenizer->truncation;
    made->padding = tokenizer->padding;
    made->splitter.steps = &tokenizer->pre_tokenizer;
    made->splitter.consume = word_encoder_add;
    made->splitter.argument = &made->words;
    made->words.model = &tokenizer->model;
    *encoder = made;
    return ONR_OK;
}

void onr_encoder_release(onr_encoder *encoder)
{
    if (encoder) {
        normalizer_scratch_free(&encoder->normalizing);
        word_splitter_free(&encoder->splitter);
        word_encoder_free(&encoder->words);
        array_free(&encoder->ids);
        array_free(&encoder->type_ids);
        array_free(&encoder->mask);
        array_free(&encoder->results);
        onr_tokenizer_release(encoder->tokenizer);
        memory_free(encoder);
    }
}

onr_status onr_encoder_set_add_special(onr_encoder *encoder, bool add)
{
    if (!encoder) {
        return fail_for_null();
    }
    encoder->adds_special = add;
    return ONR_OK;
}

onr_status onr_encoder_set_match_special(onr_encoder *encoder, bool match)
{
    if (!encoder) {
        return fail_for_null();
    }
    encoder->matches_special = match;
    return ONR_OK;
}

onr_status onr_encoder_set_truncation(onr_encoder *encoder, size_t max_length)
{
    if (!encoder) {
        return fail_for_null();
    }
    encoder->truncation.max_length = max_length;
    return ONR_OK;
}

onr_status onr_encoder_set_padding(onr_encoder *encoder, onr_padding side, size_t length,
                                   int64_t id)
{
    if (!encoder) {
        return fail_for_null();
    }
    if ((unsigned)side > ONR_PADDING_LEFT || length > INT32_MAX || id < -1) {
        return fail(ONR_ERROR_ARGUMENT,
                    "cannot pad on side %d to a length of %zu with the id %" PRId64, (int)side,
                    length, id);
    }
    const padding_settings *file = &encoder->tokenizer->padding;
    encoder->padding = (padding_settings){side, length, 0, id < 0 ? file->id : id, file->type_id};
    return ONR_OK;
}

/* ---- One text's ids ---- */

/* `search` found the piece. */
typedef onr_status piece_encoder(onr_encoder *encoder, const added_token_search *search,
                                 text_piece piece);

/* Adds the ids of the tokens that it finds, and gives what lies between to `encode_between`. */
static onr_status encode_around(onr_encoder *encoder, added_token_search *search,
                                piece_encoder *encode_between)
{
    onr_status status = ONR_OK;
    for (int32_t id = 0; status == ONR_OK && id >= 0;) {
        text_piece before;
        id = added_token_search_next(search, &before);
        status = encode_between(encoder, search, before);
        status = status == ONR_OK && id >= 0 ? word_encoder_push(&encoder->words, id) : status;
    }
    return status;
}

static onr_status encode_words(onr_encoder *encoder, const added_token_search *search,
                               text_piece piece)
{
    (void)search;
    return word_splitter_run(&encoder->splitter, piece);
}

static onr_status normalize_and_encode(onr_encoder *encoder, const added_token_search *search,
                                       text_piece piece)
{
    added_token_search within = {search->added, &search->added->normalized, piece,
                                 .matches_special =
                                     added_token_search_allows_special(search, piece.string)};
    const onr_status status =
        normalizer_apply(&encoder->tokenizer->normalizer, &encoder->normalizing, &within.whole);
    return status == ONR_OK ? encode_around(encoder, &within, encode_words) : status;
}

/* Some of the ids in the word encoder. */
typedef struct id_span {
    size_t start;
    size_t count;
} id_span;

static onr_status encode_text(onr_encoder *encoder, onr_string string, id_span *span)
{
    span->start = encoder->words.ids.count;
    if (string.size == 0) {
        return ONR_OK;
    }
    onr_status status = string.bytes ? utf8_check(string, ONR_ERROR_INPUT) : fail_for_null();
    if (status == ONR_OK) {
        const added_tokens *added = &encoder->tokenizer->added;
        added_token_search search = {added,
                                     &added->raw,
                                     {string, true},
                                     encoder->matches_special,
                                     .is_plain = encoder->is_plain};
        status = encode_around(encoder, &search, normalize_and_encode);
    }
    span->count = encoder->words.ids.count - span->start;
    return status;
}

/* ---- Truncation ---- */

static void shorten(id_span *span, size_t count, bool cuts_left)
{
    span->start += cuts_left ? span->count - count : 0;
    span->count = count;
}

static onr_status truncate_spans(const truncation_settings *settings, size_t special_count,
                                 id_span spans[2])
{
    const size_t total = spans[0].count + spans[1].count;
    if (settings->max_length == 0 || total + special_count <= settings->max_length) {
        return ONR_OK;
    }
    if (special_count > settings->max_length) {
        return fail(ONR_ERROR_ARGUMENT, "%zu special tokens do not fit in a length of %zu",
                    special_count, settings->max_length);
    }
    const size_t room = settings->max_length - special_count;
    if (settings->strategy == TRUNCATE_LONGEST_FIRST || room == 0) {
        /* The shorter text keeps up to half of the room. */
        const bool is_first_longer = spans[0].count > spans[1].count;
        id_span *shorter = &spans[is_first_longer];
        shorten(shorter, shorter->count < room / 2 ? shorter->count : room / 2,
                settings->cuts_left);
        shorten(&spans[!is_first_longer], room - shorter->count, settings->cuts_left);
        return ONR_OK;
    }
    id_span *only = &spans[settings->strategy == TRUNCATE_ONLY_SECOND];
    if (only->count <= total - room) {
        return fail(ONR_ERROR_INPUT,
                    "it is %zu tokens too long, but the tokenizer cuts only the %s text of a pair, "
                    "which has %zu",
                    total - room, only == spans ? "first" : "second", only->count);
    }
    shorten(only, only->count - (total - room), settings->cuts_left);
    return ONR_OK;
}

/* ---- The batch ---- */

static bool reserve_columns(onr_encoder *encoder, size_t total)
{
    /* One more, so that even an empty result has addresses. */
    return array_reserve(&encoder->ids, total + 1) &&
           array_reserve(&encoder->type_ids, total + 1) && array_reserve(&encoder->mask, total + 1);
}

static bool append_ids(onr_encoder *encoder, const int32_t *ids, size_t count, int32_t type_id)
{
    const size_t start = encoder->ids.count;
    if (!reserve_columns(encoder, start + count)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        encoder->ids.items[start + i] = ids[i];
        encoder->type_ids.items[start + i] = type_id;
    }
    encoder->ids.count += count;
    return true;
}

static bool lay_out(onr_encoder *encoder, const id_template *form, const id_span spans[2])
{
    bool has_room = true;
    for (size_t i = 0; has_room && i < form->layout.count; i++) {
        const template_item *item = &form->layout.items[i];
        if (item->source == TEMPLATE_SPECIAL) {
            has_room = append_ids(encoder, &item->id, encoder->adds_special, item->type_id);
        } else if (spans[item->source].count > 0) {
            const id_span span = spans[item->source];
            has_room = append_ids(encoder, encoder->words.ids.items + span.start, span.count,
                                  item->type_id);
        }
    }
    return has_room;
}

/* Appends the ids, and sets all of the result but its arrays. */
static onr_status encode_item(onr_encoder *encoder, onr_string first, const onr_string *second,
                              onr_encoding *result)
{
    const post_processor *processor = &encoder->tokenizer->post_processor;
    const id_template *form = second ? &processor->pair : &processor->single;
    if (second && form->layout.count == 0) {
        return fail(ONR_ERROR_INPUT, "the tokenizer has no template for a pair of texts");
    }
    id_span spans[2] = {{0}};
    encoder->words.ids.count = 0;
    onr_status status = encode_text(encoder, first, &spans[0]);
    if (status == ONR_OK && second) {
        status = encode_text(encoder, *second, &spans[1]);
        status = status == ONR_ERROR_INPUT ? fail_within(status, "the pair's second text") : status;
    }
    if (status == ONR_OK) {
        status = truncate_spans(&encoder->truncation,
                                encoder->adds_special ? form->special_count : 0, spans);
    }
    const size_t start = encoder->ids.count;
    if (status == ONR_OK && !lay_out(encoder, form, spans)) {
        status = fail_memory();
    }
    result->length = encoder->ids.count - start;
    result->truncated = encoder->words.ids.count - spans[0].count - spans[1].count;
    return status;
}

static size_t padded_length(const padding_settings *padding, const onr_encoding *results,
                            size_t count)
{
    if (padding->side == ONR_PADDING_NONE) {
        return 0;
    }
    int64_t length = (int64_t)padding->length;
    for (size_t i = 0; padding->length == 0 && i < count; i++) {
        length = larger(length, (int64_t)results[i].length);
    }
    return (size_t)round_up(length, larger((int64_t)padding->multiple, 1));
}

static void fill(int64_t *items, size_t start, size_t end, int64_t filler)
{
    for (size_t i = start; i < end; i++) {
        items[i] = filler;
    }
}

/* Moves `count` items into a row of `length`, and pads the rest of it. */
static const int64_t *pad_row(int64_t *row, size_t length, const int64_t *source, size_t count,
                              onr_padding side, int64_t filler)
{
    const size_t offset = side == ONR_PADDING_LEFT ? length - count : 0;
    memmove(row + offset, source, count * sizeof *row);
    fill(row, 0, offset, filler);
    fill(row, offset + count, length, filler);
    return row;
}

/* The rows only move towards the end, so the last goes first. */
static onr_status pad_batch(onr_encoder *encoder, size_t count)
{
    const padding_settings *padding = &encoder->padding;
    onr_encoding *results = encoder->results.items;
    const size_t least = padded_length(padding, results, count);
    size_t target = 0;
    for (size_t i = 0; i < count; i++) {
        target += results[i].length > least ? results[i].length : least;
    }
    if (!reserve_columns(encoder, target)) {
        return fail_memory();
    }
    int64_t *ids = encoder->ids.items;
    int64_t *type_ids = encoder->type_ids.items;
    int64_t *mask = encoder->mask.items;
    for (size_t i = count, source = encoder->ids.count; i-- > 0;) {
        const size_t kept = results[i].length;
        const size_t length = kept > least ? kept : least;
        source -= kept;
        target -= length;
        fill(mask, source, source + kept, 1);
        results[i] = (onr_encoding){
            length,
            pad_row(ids + target, length, ids + source, kept, padding->side, padding->id),
            pad_row(type_ids + target, length, type_ids + source, kept, padding->side,
                    padding->type_id),
            pad_row(mask + target, length, mask + source, kept, padding->side, 0),
            results[i].truncated,
        };
    }
    return ONR_OK;
}

onr_status onr_encoder_encode(onr_encoder *encoder, const onr_string *texts,
                              const onr_string *pairs, size_t count)
{
    if (!encoder || (!texts && count > 0)) {
        return fail_for_null();
    }
    encoder->results.count = 0;
    encoder->ids.count = 0;
    onr_status status = array_reserve(&encoder->results, count) ? ONR_OK : fail_memory();
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        status =
            encode_item(encoder, texts[i], pairs ? &pairs[i] : NULL, &encoder->results.items[i]);
        if (status != ONR_OK && count > 1) {
            error_prefix("the text at index %zu", i);
        }
    }
    status = status == ONR_OK ? pad_batch(encoder, count) : status;
    encoder->results.count = status == ONR_OK ? count : 0;
    return status;
}

onr_status encoder_encode_marked(onr_encoder *encoder, onr_string string, const bool *is_plain)
{
    encoder->is_plain = is_plain;
    const onr_status status = onr_encoder_encode(encoder, &string, NULL, 1);
    encoder->is_plain = NULL;
    return status;
}

const onr_encoding *onr_encoder_result(const onr_encoder *encoder, size_t index)
{
    return encoder && index < encoder->results.count ? &encoder->results.items[index] : NULL;
}
