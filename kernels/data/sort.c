/* A radix sort from the most significant digit. Each digit is cut from the range that the keys
 * really span, and buckets that start after the wanted entries are dropped. */
#include "kernels/data/sort.h"

#include <string.h>

#include "base/arithmetic.h"

enum {
    FEW_ENTRIES = 48,
    MOST_DIGIT_BITS = 8,
    /* A bucket is meant to get 2 to this power entries. */
    BUCKET_BITS = 3
};

typedef struct digit {
    uint64_t lowest;
    int shift;
    int64_t values; /* 1 if all the keys are equal. */
} digit;

static int bit_length(uint64_t number)
{
    return number ? 64 - __builtin_clzll(number) : 0;
}

static digit leading_digit(const entry *entries, int64_t count)
{
    int64_t lowest = INT64_MAX;
    int64_t highest = INT64_MIN;
    for (int64_t i = 0; i < count; i++) {
        lowest = smaller(lowest, entries[i].key);
        highest = larger(highest, entries[i].key);
    }
    const uint64_t span = (uint64_t)highest - (uint64_t)lowest;
    const int64_t bits = smaller(MOST_DIGIT_BITS, bit_length((uint64_t)count) - BUCKET_BITS);
    const int shift = (int)larger(0, bit_length(span) - bits);
    return (digit){(uint64_t)lowest, shift, (int64_t)(span >> shift) + 1};
}

static size_t digit_of(digit d, const entry *e)
{
    return (size_t)(((uint64_t)e->key - d.lowest) >> d.shift);
}

/* The entries move from one array to the other at each level, and end in `sorted`, which is one of
 * the two. A level takes at least 3 bits off the span, which bounds the recursion. */
static void sort_into(const data_loops *loops, entry *sorted, entry *from, entry *to, int64_t count,
                      int64_t wanted)
{
    const digit d = count > FEW_ENTRIES ? leading_digit(from, count) : (digit){0};
    if (d.values <= 1) {
        if (d.values == 0 && count > 1) {
            loops->sort_few(to, from, count);
            from = to;
        }
        if (from != sorted) {
            memcpy(sorted, from, (size_t)smaller(count, wanted) * sizeof *sorted);
        }
        return;
    }
    int64_t ends[(1 << MOST_DIGIT_BITS) + 1];
    memset(ends, 0, (size_t)(d.values + 1) * sizeof *ends);
    for (int64_t i = 0; i < count; i++) {
        ends[digit_of(d, &from[i]) + 1]++;
    }
    for (int64_t i = 0; i < d.values; i++) {
        ends[i + 1] += ends[i];
    }
    for (int64_t i = 0; i < count; i++) {
        to[ends[digit_of(d, &from[i])]++] = from[i];
    }
    for (int64_t i = 0, start = 0; start < smaller(count, wanted); start = ends[i++]) {
        if (ends[i] > start) {
            sort_into(loops, sorted + start, to + start, from + start, ends[i] - start,
                      wanted - start);
        }
    }
}

void sort_entries(const data_loops *loops, entry *sorted, entry *entries, int64_t count,
                  int64_t wanted)
{
    sort_into(loops, sorted, entries, sorted, count, wanted);
}
