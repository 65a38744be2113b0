/* SentencePiece's Unigram: of all the ways to spell a word, the one whose scores have the highest
 * sum, found by the Viterbi algorithm. */
#include <math.h>

#include "formats/tokenizer/model/model.h"

/* How far below the lowest score an unknown character's is. */
static const double UNKNOWN_PENALTY = 10;

/* The best way to spell a word up to some byte. */
typedef struct unigram_path {
    double score;
    int32_t id;    /* Of its last token. */
    uint32_t size; /* Of that token, or 0 if no way is known. */
} unigram_path;

static void offer_token(unigram_path *paths, size_t start, size_t end, int32_t id, double score)
{
    score += paths[start].score;
    if (paths[end].size == 0 || score > paths[end].score) {
        paths[end] = (unigram_path){score, id, (uint32_t)(end - start)};
    }
}

static void find_paths(const token_model *model, onr_string word, unigram_path *paths)
{
    for (size_t start = 0, next = 0; start < word.size; start = next) {
        (void)next_character(word, &next);
        bool is_known = false;
        uint32_t node = 0;
        size_t end = start;
        for (const pair_entry *edge; (edge = token_trie_step(&model->trie, &node, word, &end));) {
            if (edge->id >= 0) {
                offer_token(paths, start, end, edge->id, model->unigram.scores[edge->id]);
                is_known |= end == next;
            }
        }
        if (!is_known) {
            offer_token(paths, start, next, model->unknown_id, model->unigram.unknown_score);
        }
    }
}

/* These are pushed last first, as all of the word's tokens are. */
static onr_status push_unknown(word_encoder *encoder, onr_string string)
{
    const token_model *model = encoder->model;
    const int32_t id = vocabulary_id(&model->tokens, string);
    if (id >= 0 || !token_model_has_bytes(model, string)) {
        return word_encoder_push(encoder, id >= 0 ? id : model->unknown_id);
    }
    onr_status status = ONR_OK;
    for (size_t i = string.size; status == ONR_OK && i > 0; i--) {
        status = word_encoder_push(encoder, model->byte_ids[(uint8_t)string.bytes[i - 1]]);
    }
    return status;
}

static void reverse_ids(int32_t *ids, size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        const int32_t kept = ids[i];
        ids[i] = ids[count - 1 - i];
        ids[count - 1 - i] = kept;
    }
}

static onr_status encode_best_path(word_encoder *encoder, onr_string word)
{
    if (!array_reserve(&encoder->paths, word.size + 1)) {
        return fail_memory();
    }
    unigram_path *paths = memset(encoder->paths.items, 0, (word.size + 1) * sizeof *paths);
    find_paths(encoder->model, word, paths);
    const size_t first = encoder->ids.count;
    onr_status status = ONR_OK;
    for (size_t end = word.size, start = end; status == ONR_OK && end > 0; end = start) {
        while (start > 0 && paths[start].id == encoder->model->unknown_id) {
            start -= paths[start].size;
        }
        if (start < end) {
            status = push_unknown(encoder, substring(word, start, end));
        } else {
            status = word_encoder_push(encoder, paths[end].id);
            start -= paths[end].size;
        }
    }
    if (status == ONR_OK) {
        reverse_ids(encoder->ids.items + first, encoder->ids.count - first);
    }
    return status;
}

void unigram_read(field_reader *reader, const json_t *settings, token_model *model)
{
    model->encode = encode_best_path;
    model->unknown_id = field_count(reader, settings, "unk_id", -1);
    if (model->unknown_id >= (int64_t)model->token_count) {
        field_fail(reader, ONR_ERROR_FORMAT, "\"unk_id\" is not in the vocabulary");
    }
    double lowest = INFINITY;
    for (size_t i = 0; i < model->token_count; i++) {
        lowest = fmin(lowest, model->unigram.scores[i]);
    }
    model->unigram.unknown_score = lowest - UNKNOWN_PENALTY;
}
