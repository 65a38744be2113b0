/* TfIdfVectorizer. Words become numbers by a look-up in the pool, and the pool's n-grams become a
 * trie over those, so that a scan leaves each position after a step or two. */
#include <inttypes.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "onnx/ops/lists.h"

/* The host call's operands. */
enum {
    WORDS,
    POOL_WORDS,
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

typedef struct gram {
    const struct gram *prefix; /* NULL for a single word. */
    int64_t word;
    int64_t number; /* Among the pool's n-grams, or -1 if it only begins some. */
} gram;

typedef struct trie {
    table grams;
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

static gram *find_gram(const trie *known, const gram *prefix, int64_t word)
{
    return table_find(&known->grams, hash_gram(prefix, word), is_same_gram,
                      &(gram){prefix, word, 0});
}

static bool add_gram(trie *known, const int64_t *words, int64_t length, int64_t number)
{
    gram *last = NULL;
    for (int64_t i = 0; i < length; i++) {
        const gram *prefix = last;
        last = find_gram(known, prefix, words[i]);
        if (!last) {
            last = arena_copy(&known->memory, &(gram){prefix, words[i], -1}, 1, sizeof *last);
            if (!last || !table_insert(&known->grams, hash_gram(prefix, words[i]), last)) {
                return false;
            }
        }
    }
    if (last) {
        last->number = number;
    }
    return true;
}

static onr_status build_trie(const host_call *job, void **prepared)
{
    const onr_tensor *pool_words = &job->operands[POOL_WORDS];
    const int64_t *starts = job->operands[POOL_STARTS].data;
    const int64_t lengths = job->operands[POOL_STARTS].count;
    trie *known = memory_allocate(1, sizeof *known);
    *prepared = known;
    if (!known) {
        return fail_memory();
    }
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
            if (!add_gram(known, (const int64_t *)pool_words->data + start, length, number++)) {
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

static void free_trie(void *prepared)
{
    trie *known = prepared;
    table_free(&known->grams);
    arena_free(&known->memory);
    memory_free(known);
}

static void record_gram(const host_call *job, int64_t number, float *scores)
{
    const onr_tensor *weights = &job->operands[WEIGHTS];
    bool is_weighted = job->integers[WEIGHTING] != BY_COUNT && weights->count > 0;
    float weight = is_weighted ? ((const float *)weights->data)[number] : 1;
    float *score = &scores[((const int64_t *)job->operands[COLUMNS].data)[number]];
    *score = job->integers[WEIGHTING] == BY_WEIGHT ? weight : *score + weight;
}

/* The n-grams that begin at the first of `count` words, and take one in every `step`. */
static void record_grams(const host_call *job, const int64_t *words, int64_t count, int64_t step,
                         float *scores)
{
    /* A single word is the same at every step, and counts once. */
    const int64_t shortest = larger(job->integers[SHORTEST], step > 1 ? 2 : 1);
    const int64_t longest = smaller(job->integers[LONGEST], divide_up(count, step));
    const gram *found = NULL;
    for (int64_t length = 1; length <= longest; length++) {
        found = find_gram(job->prepared, found, words[(length - 1) * step]);
        if (!found) {
            return;
        }
        if (found->number >= 0 && length >= shortest) {
            record_gram(job, found->number, scores);
        }
    }
}

static void score_row(void *argument, int64_t row, int worker)
{
    (void)worker;
    const host_call *job = argument;
    const int64_t count = job->operands[WORDS].shape[1];
    const int64_t *words = (const int64_t *)job->operands[WORDS].data + row * count;
    const int64_t most_skips = job->integers[LONGEST] > 1 ? job->integers[MOST_SKIPS] : 0;
    float *scores = (float *)job->result->data + row * job->result->shape[1];
    memset(scores, 0, (size_t)job->result->shape[1] * sizeof(float));
    for (int64_t start = 0; start < count; start++) {
        for (int64_t skips = 0; skips <= most_skips && skips < count - start; skips++) {
            record_grams(job, words + start, count - start, skips + 1, scores);
        }
    }
}

static onr_status score_rows(const host_call *job)
{
    pool_run(job->workers, job->result->shape[0], score_row, (void *)job);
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
        c->graph,
        &(host_request){
            &scorer, ONR_TYPE_FLOAT32, &s,
            HOST_OPERANDS(find_keys(rows, vocabulary), find_keys(vocabulary, vocabulary),
                          list_attribute(c, "ngram_counts", ONR_TYPE_INT64), columns, weights),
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
