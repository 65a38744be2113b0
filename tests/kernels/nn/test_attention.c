/* Flash attention: decode and prefill sizes, masks, and shared key and value heads. */
#include <float.h>
#include <math.h>

#include "tests/kernels/fixture.h"

typedef struct attention_case {
    int64_t queries;
    int64_t keys;
    int64_t depth;
    int64_t width;
    int64_t key_heads; /* Of the queries' 2. */
    sizes mask;        /* Of rank 0 for none. */
} attention_case;

static value fixture_heads(fixture *f, int64_t heads, int64_t length, int64_t width)
{
    return ir_swap_axes(fixture_input(f, SIZES(2, length, heads, width)), 1, 2);
}

/* Masks all of the first row, the start of the second, and a scattering of the rest. */
static value fixture_mask(fixture *f, sizes wanted)
{
    value mask = fixture_input(f, wanted);
    const int64_t keys = wanted.of[wanted.rank - 1];
    for (int64_t i = 0; i < f->tensors[f->count - 1]->count; i++) {
        if (i < 2 * keys - 2 || i % 5 == 0) {
            fixture_floats(f)[i] = -INFINITY;
        }
    }
    return mask;
}

TEST(tuned_attention, blocks_masks_and_shared_heads)
{
    const attention_case cases[] = {
        {1, 1, 1, 1, 2, {0}},
        {13, 17, 8, 19, 2, SIZES(2, 1, 1, 17)},
        {101, 23, 5, 3, 1, SIZES(101, 23)},
        {7, 531, 6, 70, 2, SIZES(7, 531)},
        {1, 300, 33, 32, 1, {0}},
        {4, 531, 70, 83, 2, SIZES(4, 531)},
        {9, 11, 4, 4, 2, SIZES(2, 9, 1)},
        {3, 0, 4, 5, 2, {0}},
        {3, 4, 0, 5, 2, {0}},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        const attention_case *c = &cases[i / 2];
        fixture f = {.absolute = 3e-6, .expected_kernel = "attention"};
        fixture_open(&f, "case %zu, zeroing %zu", i / 2, i % 2);
        value q = fixture_heads(&f, 2, c->queries, c->depth);
        value k = i % 2 ? fixture_heads(&f, c->key_heads, c->keys, c->depth)
                        : fixture_image(&f, SIZES(2, c->key_heads, c->keys, c->depth));
        value v = fixture_heads(&f, c->key_heads, c->keys, c->width);
        value mask = c->mask.rank ? fixture_mask(&f, c->mask) : NULL;
        fixture_check(&f, ir_swap_axes(ir_attention(q, k, v, mask, 0.75, i % 2), 1, 2));
    }
}

TEST(tuned_attention, a_zeroed_row_still_meets_an_infinite_value)
{
    fixture f = {.absolute = 3e-6, .expected_kernel = "attention"};
    fixture_open(&f, "a query of NaN");
    value q = fixture_input(&f, SIZES(1, 9, 4));
    fixture_floats(&f)[0] = NAN;
    value k = fixture_input(&f, SIZES(1, 5, 4));
    value v = fixture_input(&f, SIZES(1, 5, 4));
    fixture_floats(&f)[6] = INFINITY;
    fixture_check(&f, ir_attention(q, k, v, NULL, 0.75, true));
}

TEST(tuned_attention, keys_behind_a_causal_mask_count_only_where_they_must)
{
    enum {
        LENGTH = 301,
        WIDTH = 8
    };
    for (int i = 0; i < 4; i++) {
        const bool hides_a_whole_row = i == 1;
        fixture f = {.absolute = 3e-6, .expected_kernel = "attention"};
        fixture_open(&f, "case %d", i);
        value q = fixture_input(&f, SIZES(1, LENGTH, WIDTH));
        value k = fixture_input(&f, SIZES(1, LENGTH, WIDTH));
        fixture_floats(&f)[LENGTH * WIDTH - 1] = i == 2 ? NAN : 1;
        value v = fixture_input(&f, SIZES(1, LENGTH, WIDTH));
        fixture_floats(&f)[LENGTH * WIDTH - 1] = i == 3 ? INFINITY : 1;
        value mask = fixture_input(&f, SIZES(1, LENGTH, LENGTH));
        for (int query = 0; query < LENGTH; query++) {
            for (int key = hides_a_whole_row ? query : query + 1; key < LENGTH; key++) {
                fixture_floats(&f)[query * LENGTH + key] = -FLT_MAX;
            }
        }
        fixture_check(&f, ir_attention(q, k, v, mask, 0.75, false));
    }
}
