#include "formats/tokenizer/added_tokens.h"

/* ---- Searching ---- */

static bool touches_a_word(onr_string string, size_t start, size_t end)
{
    return (start > 0 && is_word_character(previous_character(string, &start))) ||
           (end < string.size && is_word_character(next_character(string, &end)));
}

bool added_token_search_allows_special(const added_token_search *search, onr_string part)
{
    const size_t start = (size_t)(part.bytes - search->whole.string.bytes);
    return search->matches_special &&
           !(search->is_plain && memchr(search->is_plain + start, true, part.size));
}

/* The leftmost and then longest, which ends at `searched`. One that is turned down still hides
 * those that overlap it. */
static const added_token *find_token(added_token_search *search, size_t *start)
{
    const onr_string string = search->whole.string;
    const added_token_set *set = search->set;
    for (size_t at = search->searched; set->trie.count > 0 && at < string.size;) {
        *start = at;
        const int32_t id = set->starts_a_token[(uint8_t)string.bytes[at]]
                               ? token_trie_longest(&set->trie, 0, string, &at)
                               : -1;
        if (id < 0) {
            at++;
            continue;
        }
        const added_token *token = added_token_at(search->added, id);
        if ((!token->is_special ||
             added_token_search_allows_special(search, substring(string, *start, at))) &&
            !(token->is_single_word && touches_a_word(string, *start, at))) {
            search->searched = at;
            return token;
        }
    }
    *start = string.size;
    return NULL;
}

int32_t added_token_search_next(added_token_search *search, text_piece *before)
{
    const onr_string string = search->whole.string;
    const size_t taken = search->taken;
    size_t start = 0;
    const added_token *token = find_token(search, &start);
    *before = (text_piece){substring(string, taken, start > taken ? start : taken),
                           search->whole.is_first && taken == 0};
    if (!token) {
        return -1;
    }
    if (token->strips_left) {
        before->string.size = skip_backward(before->string, before->string.size, is_white_space);
    }
    search->taken = search->searched;
    if (token->strips_right) {
        const size_t from = taken > search->searched ? taken : search->searched;
        search->taken = skip_forward(string, from, is_white_space);
    }
    return token->entry.id;
}

/* ---- Reading ---- */

static added_token read_token(field_reader *reader, const json_t *item)
{
    added_token token = {.entry.string = field_string(reader, item, "content", NULL)};
    token.is_special = field_flag(reader, item, "special", false);
    token.is_normalized = field_flag(reader, item, "normalized", !token.is_special);
    token.is_single_word = field_flag(reader, item, "single_word", false);
    token.strips_left = field_flag(reader, item, "lstrip", false);
    token.strips_right = field_flag(reader, item, "rstrip", false);
    return token;
}

/* As in `tokenizers`, the file's id is not read: a token that the model lacks takes the next. */
static void read_tokens(field_reader *reader, const json_t *items, const token_model *model,
                        added_tokens *added)
{
    int32_t next_id = (int32_t)model->token_count;
    for (size_t i = 0; reader->status == ONR_OK && i < json_array_size(items); i++) {
        added_token token = read_token(reader, json_array_get(items, i));
        if (token.entry.string.size == 0) {
            continue;
        }
        int32_t id = vocabulary_id(&added->tokens, token.entry.string);
        token.is_special |= id >= 0 && added_token_at(added, id)->is_special;
        id = id >= 0 ? id : vocabulary_id(&model->tokens, token.entry.string);
        token.entry.id = id >= 0 ? id : next_id++;
        added_token *kept = field_copy(reader, &token, sizeof token);
        if (kept && !vocabulary_add(&added->tokens, &kept->entry)) {
            reader->status = fail_memory();
        }
    }
}

static void index_token(field_reader *reader, added_token *token, const normalizer *steps,
                        normalizer_scratch *scratch, added_tokens *added)
{
    text_piece piece = {.string = token->entry.string};
    if (token->is_normalized) {
        reader->status = normalizer_apply(steps, scratch, &piece);
        piece.string = field_copy_string(reader, piece.string);
    }
    token->matched = piece.string;
    if (reader->status == ONR_OK && piece.string.size > 0) {
        added_token_set *set = token->is_normalized ? &added->normalized : &added->raw;
        set->starts_a_token[(uint8_t)piece.string.bytes[0]] = true;
        reader->status =
            token_trie_add(&set->trie, piece.string, token->entry.id) ? ONR_OK : fail_memory();
    }
}

void added_tokens_read(field_reader *reader, const json_t *root, const token_model *model,
                       const normalizer *steps, added_tokens *added)
{
    if (reader->status != ONR_OK || !field_find(root, "added_tokens")) {
        return;
    }
    read_tokens(reader, field_array(reader, root, "added_tokens"), model, added);
    normalizer_scratch scratch = {0};
    for (size_t id = 0; reader->status == ONR_OK && id < added->tokens.by_id.count; id++) {
        added_token *token = (added_token *)added_token_at(added, (int64_t)id);
        if (token) {
            index_token(reader, token, steps, &scratch, added);
        }
    }
    normalizer_scratch_free(&scratch);
    if (reader->status != ONR_OK) {
        error_prefix("the added tokens");
    }
}

void added_tokens_free(added_tokens *added)
{
    vocabulary_free(&added->tokens);
    pair_map_free(&added->raw.trie);
    pair_map_free(&added->normalized.trie);
}
