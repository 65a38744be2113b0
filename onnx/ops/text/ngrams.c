/* TfIdfVectorizer. Words become numbers by a look-up in the pool, and the pool's n-grams become a
 * trie over those, so that a scan leaves each position after a step or two. */
#include <inttypes.h>

#include "base/arithmetic.h"
#include "base/ranges.h"
#include "base/tensor/types.h"
#include "onnx/ops/key_search.h"

/* The host call's operands. */
enum {
    WORDS,
    POOL,
    POOL_STARTS,
    COLUMNS,
    WEIGHTS
};

/* Its integers. */
enum {
    SHORTEST,
    LONGEST,
    MOST_SKIPS,
    WEIGHTING
};

typedef enum weighting {
    BY_COUNT,
    BY_WEIGHT,
    BY_BOTH
} weighting;

/* A word goes by its position in the pool. */
typedef struct gram {
    const struct gram *prefix; /* NULL for a single word. */
    int64_t number;            /* Among the pool's n-grams, or -1 if it only begins some. */
    uint32_t word;
    bool begins_others;
} gram;

typedef struct trie {
    key_index *words;
    gram **singles; /* For each position, with NULL where no n-gram starts with that word. */
    table longer;
    arena memory;
} trie;

static uint64_t hash_gram(const gram *prefix, int64_t word)
{
    return hash_word(hash_word(0, (uintptr_t)prefix), (uint64_t)word);
}

static bool is_same_gram(const void *item, const void *key)
{
    const gram *a = item;
    const gram *b = key;
    return a->prefix == b->prefix && a->word == b->word;
}

static gram *find_gram(const trie *known, const gram *prefix, uint32_t word)
{
    return prefix ? table_find(&known->longer, hash_gram(prefix, word), is_same_gram,
                               &(gram){prefix, .word = word})
                  : known->singles[word];
}

/* NULL if memory runs out. */
static gram *extend_gram(trie *known, gram *prefix, uint32_t word)
{
    gram *found = find_gram(known, prefix, word);
    if (found) {
        return found;
    }
    gram *made = arena_copy(&known->memory, &(gram){prefix, -1, word, false}, 1, sizeof *made);
    if (!prefix) {
        known->singles[word] = made;
        return made;
    }
    prefix->begins_others = true;
    return made && table_insert(&known->longer, hash_gram(prefix, word), made) ? made : NULL;
}

static bool add_gram(trie *known, const uint32_t *words, int64_t length, int64_t number)
{
    gram *last = extend_gram(known, NULL, words[0]);
    for (int64_t i = 1; last && i < length; i++) {
        last = extend_gram(known, last, words[i]);
    }
    if (last) {
        last->number = number;
    }
    return last;
}

static onr_status add_pool(const host_call *job, trie *known, const uint32_t *words)
{
    const onr_tensor *pool_words = &job->operands[POOL];
    const int64_t *starts = job->operands[POOL_STARTS].data;
    const int64_t lengths = job->operands[POOL_STARTS].count;
    int64_t number = 0;
    for (int64_t length = 1; length <= lengths; length++) {
        int64_t start = starts[length - 1];
        int64_t end = length < lengths ? starts[length] : pool_words->count;
        if (start < 0 || start > end || end > pool_words->count || (end - start) % length != 0) {
            return fail(ONR_ERROR_FORMAT,
                        "ngram_counts does not mark off whole %" PRId64 "-grams in the pool",
                        length);
        }
        for (; start < end; start += length) {
            if (!add_gram(known, words + start, length, number++)) {
                return fail_memory();
            }
        }
    }
    if (number > job->operands[COLUMNS].count) {
        return fail(ONR_ERROR_FORMAT,
                    "the pool has %" PRId64 " n-grams, but ngram_indexes has %" PRId64, number,
                    job->operands[COLUMNS].count);
    }
    return ONR_OK;
}

static onr_status build_trie(const host_call *job, void **prepared)
{
    const onr_tensor *keys = &job->operands[POOL];
    trie *known = memory_allocate(1, sizeof *known);
    *prepared = known;
    if (!known) {
        return fail_memory();
    }
    uint32_t *words = host_allocate(job, (size_t)keys->count, sizeof *words);
    known->singles =
        (gram **)arena_allocate(&known->memory, (size_t)keys->count + 1, sizeof(gram *));
    const onr_status status =
        words && known->singles ? key_index_create(keys, &known->words) : fail_memory();
    if (status != ONR_OK) {
        return status;
    }
    key_index_find(known->words, keys, keys, 0, keys->count, words);
    return add_pool(job, known, words);
}

static void free_trie(void *prepared)
{
    trie *known = prepared;
    memory_free(known->words);
    table_free(&known->longer);
    arena_free(&known->memory);
    memory_free(known);
}

typedef struct scoring {
    const host_call *job;
    const int64_t *columns;
    const float *weights; /* NULL if all are 1. */
    bool adds;
    int64_t shortest;
    int64_t longest;
    int64_t most_skips;
    uint32_t *words; /* A row for each worker. */
} scoring;

static inline void record_gram(const scoring *s, const gram *found, int64_t length, float *scores)
{
    if (found->number >= 0 && length >= s->shortest) {
        const float weight = s->weights ? s->weights[found->number] : 1;
        float *score = &scores[s->columns[found->number]];
        *score = s->adds ? *score + weight : weight;
    }
}

/* The longer n-grams that begin with the first of `count` words, and take one in every `step`. */
static void record_longer(const scoring *s, const gram *found, const uint32_t *words, int64_t count,
                          int64_t step, float *scores)
{
    for (int64_t length = 2, at = step; length <= s->longest && at < count; length++, at += step) {
        found = find_gram(s->job->prepared, found, words[at]);
        if (!found) {
            return;
        }
        record_gram(s, found, length, scores);
    }
}

static void score_range(void *argument, int64_t first, int64_t end, int worker)
{
    const scoring *s = argument;
    const host_call *job = s->job;
    const trie *known = job->prepared;
    const int64_t count = job->operands[WORDS].shape[1];
    uint32_t *words = s->words + worker * count;
    for (int64_t row = first; row < end; row++) {
        float *scores = (float *)job->result->data + row * job->result->shape[1];
        memset(scores, 0, (size_t)job->result->shape[1] * sizeof(float));
        key_index_find(known->words, &job->operands[POOL], &job->operands[WORDS], row * count,
                       count, words);
        for (int64_t start = 0; start < count; start++) {
            const gram *single = known->singles[words[start]];
            if (!single) {
                continue;
            }
            record_gram(s, single, 1, scores);
            const int64_t steps =
                single->begins_others ? smaller(s->most_skips, count - start) + 1 : 0;
            for (int64_t step = 1; step <= steps; step++) {
                record_longer(s, single, words + start, count - start, step, scores);
            }
        }
    }
}

static onr_status score_rows(const host_call *job)
{
    const onr_tensor *weights = &job->operands[WEIGHTS];
    const int64_t count = job->operands[WORDS].shape[1];
    const int64_t *integers = job->integers;
    scoring s = {
        .job = job,
        .columns = job->operands[COLUMNS].data,
        .weights = integers[WEIGHTING] != BY_COUNT && weights->count > 0 ? weights->data : NULL,
        .adds = integers[WEIGHTING] != BY_WEIGHT,
        .shortest = integers[SHORTEST],
        .longest = integers[LONGEST],
        .most_skips = integers[LONGEST] > 1 ? integers[MOST_SKIPS] : 0,
        .words = host_allocate(job, (size_t)(pool_size(job->workers) * count), sizeof *s.words)};
    if (!s.words) {
        return fail_memory();
    }
    const int64_t passes = 2 + smaller(s.most_skips, smaller(count, INT8_MAX));
    run_ranges(job->workers, job->result->shape[0],
               count * SEARCH_COST * passes + job->result->shape[1], score_range, &s);
    return ONR_OK;
}

static int64_t count_columns(const call *c)
{
    const attribute *columns = find_attribute(c, "ngram_indexes");
    int64_t count = 0;
    for (int i = 0; i < columns->count; i++) {
        if (columns->integers[i] < 0 || columns->integers[i] >= MAX_ELEMENTS) {
            graph_fail(c->graph, "ngram_indexes has the index %" PRId64, columns->integers[i]);
            return 0;
        }
        count = larger(count, columns->integers[i] + 1);
    }
    return count;
}

static value tf_idf_vectorizer(const call *c)
{
    static const host_function scorer = {"score_ngrams", score_rows, build_trie, free_trie};
    value x = input(c, 0);
    require_rank(x, "the input", 1, 2);
    value vocabulary = required_list(c, CHOICES("pool_strings", "pool_int64s"));
    value rows = ir_raise_rank(type_is_integer(x->type) ? as_indices(x) : x, 2);
    require_searchable(rows, vocabulary);
    value columns = list_attribute(c, "ngram_indexes", ONR_TYPE_INT64);
    value weights = list_attribute(c, "weights", ONR_TYPE_FLOAT32);
    if (list_length(weights) > 0) {
        require_length(weights, "weights", list_length(columns), "n-grams");
    }
    const int64_t shortest = positive_attribute(c, "min_gram_length", 1);
    const int64_t longest = positive_attribute(c, "max_gram_length", 1);
    const int64_t most_skips = integer_attribute(c, "max_skip_count", 0);
    if (shortest > longest) {
        return graph_fail(c->graph, "min_gram_length is more than max_gram_length");
    }
    if (most_skips < 0) {
        return graph_fail(c->graph, "max_skip_count is negative");
    }
    const int mode = choice_attribute(c, "mode", CHOICES("TF", "IDF", "TFIDF"));
    const shape s = {2, {rows->shape.sizes[0], constant_size(c, count_columns(c))}};
    value scores = ir_host_call(
        c->graph, &(host_request){&scorer, ONR_TYPE_FLOAT32, &s,
                                  HOST_OPERANDS(rows, vocabulary,
                                                list_attribute(c, "ngram_counts", ONR_TYPE_INT64),
                                                columns, weights),
                                  HOST_INTEGERS(shortest, longest, most_skips, mode)});
    return x->shape.rank == 1 ? reshaped(scores, s.sizes[1]) : scores;
}

const operator_row ngram_operators[] = {
    {OPERATOR("TfIdfVectorizer", 9, ANY_TYPE, 1, 1, tf_idf_vectorizer), NO_DERIVATIVE,
     ATTRIBUTES(INT("max_gram_length", REQUIRED), INT("max_skip_count", REQUIRED),
                INT("min_gram_length", REQUIRED), STRING("mode", REQUIRED),
                INTS("ngram_counts", REQUIRED), INTS("ngram_indexes", REQUIRED),
                INTS("pool_int64s"), STRINGS("pool_strings"), FLOATS("weights"))},
    {0},
};
