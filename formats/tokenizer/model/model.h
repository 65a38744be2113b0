/* A tokenizer's model, which turns one word into ids: BPE, WordPiece, Unigram or WordLevel. */
#ifndef FORMATS_TOKENIZER_MODEL_MODEL_H
#define FORMATS_TOKENIZER_MODEL_MODEL_H

#include "formats/tokenizer/document.h"
#include "formats/tokenizer/fields.h"
#include "formats/tokenizer/model/merge_queue.h"
#include "formats/tokenizer/model/vocabulary.h"

typedef struct token_model token_model;

/* One thread's use of a model. Set the model, and zero the rest. */
typedef struct word_encoder {
    const token_model *model;
    ARRAY(int32_t) ids; /* Each word's are appended. */
    struct cached_word *cache;

    text spelling;
    ARRAY(struct bpe_symbol) symbols;
    merge_queue queue;
    ARRAY(struct unigram_path) paths;
} word_encoder;

enum {
    /* In bytes and in symbols, so that 32 bits can index either. */
    MAX_WORD_SIZE = 1 << 30,
    /* BPE looks these up without hashing. They include all of the byte-level alphabet. */
    BPE_DIRECT_CHARACTERS = 0x180
};

struct token_model {
    onr_status (*encode)(word_encoder *encoder, onr_string word);
    vocabulary tokens;
    size_t token_count;    /* In the file, where the ids may have gaps. */
    int32_t unknown_id;    /* -1 if there is none, as for any id here. */
    int32_t byte_ids[256]; /* Of <0x00> and so on, if the model falls back on them. */
    onr_string prefix;     /* Of each token but a word's first. */
    token_trie trie;

    struct {
        pair_map merges;
        size_t rank_count;
        onr_string suffix; /* Of a word's last token. */
        int32_t character_ids[BPE_DIRECT_CHARACTERS];
        bool drops_unknown;
        bool fuses_unknown;
        bool ignores_merges;
    } bpe;

    struct {
        size_t max_characters;
        int64_t prefix_node; /* -1 if no token has the prefix. */
    } wordpiece;

    struct {
        double *scores;
        double unknown_score;
    } unigram;
};

/* Whatever it sets, even if it fails, is for token_model_free(). */
void token_model_read(field_reader *reader, tokenizer_document *document, token_model *model);
void token_model_free(token_model *model);

/* A word_consumer. */
onr_status word_encoder_add(void *encoder, onr_string word);
void word_encoder_free(word_encoder *encoder);

/* ---- Shared by the kinds of model ---- */

/* Fails for an id of -1, as the model then lacks the unknown token that the word needs. */
onr_status word_encoder_push(word_encoder *encoder, int32_t id);

/* Whether each of these bytes has a token to fall back on. */
bool token_model_has_bytes(const token_model *model, onr_string bytes);

/* These follow the reading of the vocabulary. */
void bpe_read(field_reader *reader, const json_t *settings, scalar_list *merges,
              token_model *model);
void unigram_read(field_reader *reader, const json_t *settings, token_model *model);

#endif
