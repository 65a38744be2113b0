/* Integers that lie close together index an array. Other keys go in an open-addressed hash table
 * that is sparse enough for most searches to end, predictably, at the first slot. */
#include "onnx/ops/key_search.h"

#include <math.h>

#include "base/arithmetic.h"
#include "base/ranges.h"
#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"

enum {
    LEAST_SLOTS_FOR_A_KEY = 4,
    LEAST_SLOT_BITS = 8
};

struct key_index {
    uint32_t absent; /* The number of keys. */
    int shift;       /* From a hash to a slot. */
    uint64_t last_slot;
    bool is_direct; /* A key's slot is then its distance from the lowest. The last is empty. */
    uint64_t lowest;
    uint32_t *slots;  /* Positions. */
    uint64_t words[]; /* Of each key, and a spare one for `absent`. */
};

/* ---- Words: the same for equal elements, and for no others unless they are long strings ---- */

static uint64_t word_of_number(double number)
{
    uint64_t word = 0;
    number += 0; /* Negative zero becomes zero. */
    memcpy(&word, &number, sizeof word);
    return isnan(number) ? UINT64_MAX : word;
}

static bool is_short(onr_string string)
{
    return string.size < sizeof(uint64_t);
}

/* The top byte is a short string's size, and all ones for any other. */
static uint64_t word_of_string(onr_string string)
{
    return is_short(string) ? short_word((const uint8_t *)string.bytes, string.size) |
                                  (uint64_t)string.size << 56
                            : hash_bytes(0, string.bytes, string.size) | (uint64_t)0xff << 56;
}

/* Returns the buffer, or the elements themselves. */
static const uint64_t *load_words(const onr_tensor *x, int64_t first, int64_t count,
                                  uint64_t *buffer)
{
    if (x->type == ONR_TYPE_INT64) {
        return (const uint64_t *)x->data + first;
    }
    if (x->type == ONR_TYPE_STRING) {
        const onr_string *strings = tensor_strings(x) + first;
        for (int64_t i = 0; i < count; i++) {
            buffer[i] = word_of_string(strings[i]);
        }
    } else if (x->type == ONR_TYPE_FLOAT32) {
        const float *numbers = (const float *)x->data + first;
        for (int64_t i = 0; i < count; i++) {
            buffer[i] = word_of_number(numbers[i]);
        }
    } else if (onr_type_is_floating(x->type)) {
        double numbers[SEARCH_BLOCK];
        load_doubles(x->type, element_address(x, first), 1, count, numbers);
        for (int64_t i = 0; i < count; i++) {
            buffer[i] = word_of_number(numbers[i]);
        }
    } else {
        load_integers(x->type, element_address(x, first), 1, count, (int64_t *)buffer);
    }
    return buffer;
}

/* ---- The index ---- */

/* The slot that holds an element, or else the empty one where it belongs. The strings are NULL for
 * numbers. Floats differ mostly in their high bits, so those are folded in. */
static inline uint64_t hashed_slot(const key_index *index, uint64_t word, const onr_string *keys,
                                   const onr_string *string)
{
    uint64_t slot = (word ^ word >> 32) * 0x9e3779b97f4a7c15U >> index->shift;
    for (;; slot = (slot + 1) & index->last_slot) {
        const uint32_t position = index->slots[slot];
        const bool is_empty = position == index->absent;
        if ((is_empty | (index->words[position] == word)) &&
            (!keys || is_empty || is_short(*string) || strings_equal(keys[position], *string))) {
            return slot;
        }
    }
}

static inline uint64_t direct_slot(const key_index *index, uint64_t word)
{
    const uint64_t distance = word - index->lowest;
    return distance < index->last_slot ? distance : index->last_slot;
}

static void choose_direct(key_index *index)
{
    int64_t lowest = INT64_MAX;
    int64_t highest = INT64_MIN;
    for (uint32_t i = 0; i < index->absent; i++) {
        lowest = smaller(lowest, (int64_t)index->words[i]);
        highest = larger(highest, (int64_t)index->words[i]);
    }
    index->lowest = (uint64_t)lowest;
    index->is_direct = (uint64_t)highest - index->lowest < index->last_slot;
}

static void fill_index(key_index *index, const onr_tensor *keys)
{
    for (int64_t first = 0; first < keys->count; first += SEARCH_BLOCK) {
        const int64_t count = smaller(SEARCH_BLOCK, keys->count - first);
        uint64_t *words = index->words + first;
        memmove(words, load_words(keys, first, count, words), (size_t)count * sizeof *words);
    }
    const onr_string *strings = keys->type == ONR_TYPE_STRING ? tensor_strings(keys) : NULL;
    if (keys->type != ONR_TYPE_STRING) {
        choose_direct(index);
    }
    for (uint64_t slot = 0; slot <= index->last_slot; slot++) {
        index->slots[slot] = index->absent;
    }
    for (uint32_t i = 0; i < index->absent; i++) {
        const uint64_t word = index->words[i];
        index->slots[index->is_direct
                         ? direct_slot(index, word)
                         : hashed_slot(index, word, strings, strings ? &strings[i] : NULL)] = i;
    }
}

onr_status key_index_create(const onr_tensor *keys, key_index **created)
{
    int bits = LEAST_SLOT_BITS;
    while ((int64_t)1 << bits < LEAST_SLOTS_FOR_A_KEY * keys->count) {
        bits++;
    }
    const size_t words = (size_t)keys->count + 1;
    key_index *index =
        memory_allocate(1, sizeof *index + words * sizeof(uint64_t) + (sizeof(uint32_t) << bits));
    *created = index;
    if (!index) {
        return fail_memory();
    }
    index->absent = (uint32_t)keys->count;
    index->shift = 64 - bits;
    index->last_slot = ((uint64_t)1 << bits) - 1;
    index->slots = (uint32_t *)(index->words + words);
    fill_index(index, keys);
    return ONR_OK;
}

onr_status index_second_operand(const host_call *job, void **prepared)
{
    key_index *index = NULL;
    const onr_status status = key_index_create(&job->operands[1], &index);
    *prepared = index;
    return status;
}

static void find_block(const key_index *index, const onr_tensor *keys, const onr_tensor *x,
                       int64_t first, int64_t count, uint32_t *restrict positions)
{
    uint64_t buffer[SEARCH_BLOCK];
    const uint64_t *words = load_words(x, first, count, buffer);
    if (index->is_direct) {
        for (int64_t i = 0; i < count; i++) {
            positions[i] = index->slots[direct_slot(index, words[i])];
        }
    } else if (x->type != ONR_TYPE_STRING) {
        for (int64_t i = 0; i < count; i++) {
            positions[i] = index->slots[hashed_slot(index, words[i], NULL, NULL)];
        }
    } else {
        const onr_string *strings = tensor_strings(x) + first;
        for (int64_t i = 0; i < count; i++) {
            positions[i] =
                index->slots[hashed_slot(index, words[i], tensor_strings(keys), &strings[i])];
        }
    }
}

void key_index_find(const key_index *index, const onr_tensor *keys, const onr_tensor *x,
                    int64_t first, int64_t count, uint32_t *positions)
{
    for (int64_t done = 0; done < count; done += SEARCH_BLOCK) {
        find_block(index, keys, x, first + done, smaller(SEARCH_BLOCK, count - done),
                   positions + done);
    }
}

/* ---- The host calls. Their operands are the elements, the keys, and perhaps the entries. ---- */

static inline void copy_entries(char *results, const char *entries, size_t size,
                                const uint32_t *positions, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        memcpy(results + (size_t)i * size, entries + positions[i] * size, size);
    }
}

/* A constant size makes each copy a move. */
static void store_results(const host_call *job, int64_t first, int64_t count,
                          const uint32_t *positions)
{
    void *results = element_address(job->result, first);
    const size_t size = onr_type_size(job->result->type);
    if (job->operand_count == 2) {
        for (int64_t i = 0; i < count; i++) {
            ((int64_t *)results)[i] = positions[i];
        }
    } else if (size == sizeof(float)) {
        copy_entries(results, job->operands[2].data, sizeof(float), positions, count);
    } else if (size == sizeof(int64_t)) {
        copy_entries(results, job->operands[2].data, sizeof(int64_t), positions, count);
    } else if (size == sizeof(onr_string)) {
        copy_entries(results, job->operands[2].data, sizeof(onr_string), positions, count);
    } else {
        copy_entries(results, job->operands[2].data, size, positions, count);
    }
}

static void search_range(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const host_call *job = argument;
    for (; first < end; first += SEARCH_BLOCK) {
        uint32_t positions[SEARCH_BLOCK];
        const int64_t count = smaller(SEARCH_BLOCK, end - first);
        find_block(job->prepared, &job->operands[1], &job->operands[0], first, count, positions);
        store_results(job, first, count, positions);
    }
}

static onr_status search_keys(const host_call *job)
{
    run_ranges(job->workers, job->result->count, SEARCH_COST, search_range, (void *)job);
    return ONR_OK;
}

static const host_function finder = {"find_keys", search_keys, index_second_operand, memory_free};

bool require_searchable(value x, value keys)
{
    if (x->type != keys->type) {
        graph_fail(x->graph, "the input is %s, but is looked up among %s", onr_type_name(x->type),
                   onr_type_name(keys->type));
    } else if (list_length(keys) > INT32_MAX) {
        graph_fail_with(x->graph, ONR_ERROR_UNSUPPORTED, "there are more than 2^31 keys");
    }
    return !graph_has_failed(x->graph);
}

value find_keys(value x, value keys)
{
    require_searchable(x, keys);
    return ir_host_call(
        x->graph, &(host_request){&finder, ONR_TYPE_INT64, &x->shape, HOST_OPERANDS(x, keys)});
}

value translate_keys(value x, value keys, value entries)
{
    require_searchable(x, keys);
    return ir_host_call(x->graph, &(host_request){&finder, entries->type, &x->shape,
                                                  HOST_OPERANDS(x, keys, entries)});
}
