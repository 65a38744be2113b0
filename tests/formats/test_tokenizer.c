/* What only C can reach. tests/python/test_tokenizer.py compares the results with `tokenizers`. */
#include <pthread.h>
#include <string.h>

#include "base/error.h"
#include "base/table.h"
#include "formats/tokenizer/tokenizer.h"
#include "tests/hardening/oom_injection.h"
#include "tests/harness.h"

#define FOLDER "tests/models/tokenizers/"
#define STRING(literal) ((onr_string){(literal), sizeof(literal) - 1})

static const char *const files[] = {
    FOLDER "affixed.json", FOLDER "bert.json",
    FOLDER "llama2.json",
#ifdef HAVE_PCRE2
    FOLDER "llama3.json",  FOLDER "unigram_with_bytes.json",
#endif
};

static const char sample[] = "Hello  <mask> cafe\u0316\u0301\u4f60, the world's "
                             "wordswordswordswordswordswordswords </s> Shout 12";

static onr_status encode_samples(onr_encoder *encoder)
{
    const onr_string texts[] = {STRING(sample), {0}, STRING(sample)};
    return onr_encoder_encode(encoder, texts, texts + 1, 2);
}

static uint64_t hash_ids(const onr_encoder *encoder)
{
    const onr_encoding *result = onr_encoder_result(encoder, 0);
    return result ? hash_bytes(0, result->ids, result->length * sizeof *result->ids) : 0;
}

static onr_encoder *open_encoder(const char *path)
{
    onr_tokenizer *tokenizer = NULL;
    onr_encoder *encoder = NULL;
    REQUIRE_OK(onr_tokenizer_load(path, &tokenizer));
    REQUIRE_OK(onr_encoder_create(tokenizer, &encoder));
    onr_tokenizer_release(tokenizer);
    return encoder;
}

/* A failure starts a new text, so all of it is decoded again. */
static onr_status hash_stream(onr_decoder *decoder, const onr_encoding *encoding, uint64_t *hash)
{
    onr_status status = ONR_OK;
    *hash = 0;
    for (size_t i = 0; status == ONR_OK && i <= encoding->length; i++) {
        onr_string piece;
        status = i < encoding->length ? onr_decoder_push(decoder, &encoding->ids[i], 1, &piece)
                                      : onr_decoder_finish(decoder, &piece);
        *hash = hash_bytes(*hash, piece.bytes, piece.size + 1);
    }
    return status;
}

static uint64_t scenario_round_trip(const char *path)
{
    onr_tokenizer *tokenizer = NULL;
    onr_encoder *encoder = NULL;
    onr_decoder *decoder = NULL;
    char *decoded = NULL;
    size_t size = 0;
    uint64_t hash = 0;
    RETRY_ON_OOM(onr_tokenizer_load(path, &tokenizer));
    RETRY_ON_OOM(onr_encoder_create(tokenizer, &encoder));
    RETRY_ON_OOM(onr_encoder_set_padding(encoder, ONR_PADDING_LEFT, 300, -1));
    RETRY_ON_OOM(encode_samples(encoder));
    const onr_encoding *result = onr_encoder_result(encoder, 0);
    REQUIRE(result);
    RETRY_ON_OOM(onr_tokenizer_decode(tokenizer, result->ids, 300, true, &decoded, &size));
    RETRY_ON_OOM(onr_decoder_create(tokenizer, false, &decoder));
    onr_tokenizer_release(tokenizer);
    RETRY_ON_OOM(hash_stream(decoder, result, &hash));
    hash = hash_bytes(hash ^ hash_ids(encoder), decoded, size);
    onr_text_release(decoded);
    onr_decoder_release(decoder);
    onr_encoder_release(encoder);
    return hash;
}

TEST(out_of_memory, tokenizing)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *fault = fail_each_allocation(scenario_round_trip, files[i]);
        CHECK_THAT(!fault, "%s: %s", files[i], fault);
    }
}

TEST(tokenizer, encoding_again_allocates_nothing)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        onr_encoder *encoder = open_encoder(files[i]);
        CHECK_OK(encode_samples(encoder));
        const uint64_t hash = hash_ids(encoder);
        const uint64_t count = onr_allocation_count();
        CHECK_OK(encode_samples(encoder));
        CHECK(onr_allocation_count() == count && hash_ids(encoder) == hash);
        onr_encoder_release(encoder);
    }
}

typedef struct worker {
    pthread_t thread;
    const onr_tokenizer *tokenizer;
    uint64_t hash;
} worker;

static void *encode_on_thread(void *argument)
{
    worker *self = argument;
    for (int turn = 0; turn < 20; turn++) {
        onr_encoder *encoder = NULL;
        (void)onr_encoder_create(self->tokenizer, &encoder);
        (void)encode_samples(encoder);
        self->hash = hash_word(self->hash, hash_ids(encoder));
        onr_encoder_release(encoder);
    }
    return NULL;
}

TEST(tokenizer, threads_share_one)
{
    onr_tokenizer *tokenizer = NULL;
    REQUIRE_OK(onr_tokenizer_load(files[COUNT_OF(files) - 1], &tokenizer));
    worker alone = {.tokenizer = tokenizer};
    worker workers[] = {alone, alone, alone, alone};
    (void)encode_on_thread(&alone);
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        REQUIRE(pthread_create(&workers[i].thread, NULL, encode_on_thread, &workers[i]) == 0);
    }
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        CHECK(pthread_join(workers[i].thread, NULL) == 0 && workers[i].hash == alone.hash);
    }
    onr_tokenizer_release(tokenizer);
}

TEST(tokenizer, a_batch_padded_to_a_length_is_a_matrix)
{
    onr_encoder *encoder = open_encoder(FOLDER "bert.json");
    CHECK_OK(onr_encoder_set_padding(encoder, ONR_PADDING_RIGHT, 4, 9));
    CHECK_OK(onr_encoder_set_truncation(encoder, 4));
    const onr_string texts[] = {STRING(""), STRING("</s><s></s>")};
    REQUIRE_OK(onr_encoder_encode(encoder, texts, NULL, 2));
    const onr_encoding *first = onr_encoder_result(encoder, 0);
    CHECK(memcmp(first->ids, (int64_t[]){1, 2, 9, 9, 1, 2, 1, 2}, 8 * sizeof(int64_t)) == 0);
    CHECK(memcmp(first->attention_mask, (int64_t[]){1, 1, 0, 0, 1, 1, 1, 1}, 64) == 0);
    CHECK_EQUAL(onr_encoder_result(encoder, 1)->truncated, 1);
    CHECK(!onr_encoder_result(encoder, 2));
    onr_encoder_release(encoder);
}

TEST(tokenizer, marked_text_spells_no_special_token)
{
    const int64_t end_id = 2;
    onr_encoder *encoder = open_encoder(FOLDER "llama2.json");
    const bool is_plain[12] = {[7] = true};
    REQUIRE_OK(encoder_encode_marked(encoder, STRING("</s></s></s>"), is_plain));
    const onr_encoding *result = onr_encoder_result(encoder, 0);
    int count = 0;
    for (size_t i = 0; i < result->length; i++) {
        count += result->ids[i] == end_id;
    }
    CHECK_EQUAL(count, 2);
    CHECK(result->ids[1] == end_id && result->ids[result->length - 1] == end_id);
    onr_encoder_release(encoder);
}

TEST(tokenizer, wrong_calls_are_refused_and_leave_no_result)
{
    onr_encoder *encoder = open_encoder(FOLDER "bert.json");
    onr_encoder *other = encoder;
    CHECK_FAILS(onr_encoder_create(NULL, &other), "NULL");
    CHECK(!other);
    CHECK_FAILS(onr_encoder_set_padding(encoder, (onr_padding)3, 0, 0), "cannot pad");
    CHECK_FAILS(onr_encoder_encode(encoder, &(onr_string){NULL, 1}, NULL, 1), "NULL");
    CHECK_OK(encode_samples(encoder));
    CHECK_FAILS(onr_encoder_encode(encoder, &STRING("ab\xe4\xbd"), NULL, 1), "offset 2 is 0xe4");
    CHECK(!onr_encoder_result(encoder, 0));
    CHECK_FAILS(onr_decoder_finish(NULL, &(onr_string){0}), "NULL");
    CHECK(onr_tokenizer_id(NULL, "a", 1) == -1 && !onr_tokenizer_token(NULL, 0));
    onr_encoder_release(encoder);
}
