/* Which keys a block of queries must visit. A weight of zero would still pass on a NaN or an
 * infinity, so none is skipped if there is one. */
#include "base/arithmetic.h"
#include "kernels/nn/attention.h"

/* Masks hide a key with minus infinity, or with the lowest float. */
#define HIDING_MASK (-1e38F)

enum {
    /* Keys are skipped only in multiples of the softmax's summation width, so that the result's
     * bits do not depend on how the queries were split. */
    KEY_GROUP = 64
};

key_range attention_keys_in_range(const query_block *b)
{
    const key_range all = b->space->packed_keys;
    const key_range own = attention_keys_seen(b, b->first_row, b->rows);
    if (!b->space->is_finite || own.start == own.end) {
        return b->space->is_finite ? own : all;
    }
    return (key_range){own.start - (own.start - all.start) % KEY_GROUP,
                       smaller(all.start + round_up(own.end - all.start, KEY_GROUP), all.end)};
}

static bool is_masked(const query_block *b, int64_t first_key, int64_t keys)
{
    const float *checked = NULL;
    /* Under a causal mask the last query sees the most. */
    for (int64_t row = b->rows - 1; row >= 0; row--) {
        const float *mask = b->space->rows[row].mask + first_key;
        if (mask != checked &&
            !(b->a->isa->reduce_row(REDUCE_MAXIMUM, mask, keys) <= HIDING_MASK)) {
            return false;
        }
        checked = mask;
    }
    return true;
}

key_range attention_without_masked_end(const query_block *b, key_range keys)
{
    const bool can_skip = b->space->is_finite && b->a->views[ATTENTION_MASK].column == 1;
    while (can_skip && keys.end - keys.start > KEY_GROUP) {
        const int64_t last_group = keys.end - 1 - (keys.end - 1 - keys.start) % KEY_GROUP;
        if (!is_masked(b, last_group, keys.end - last_group)) {
            break;
        }
        keys.end = last_group;
    }
    return keys;
}

bool attention_each_query_saw_a_key(const query_block *b)
{
    bool saw = true;
    for (int64_t row = 0; row < b->rows; row++) {
        saw &= b->space->highest[row] > HIDING_MASK / 2;
    }
    return saw;
}
