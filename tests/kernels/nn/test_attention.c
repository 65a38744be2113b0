/* Flash attention (decode and prefill sizes, masks, shared heads), RoPE and linear attention. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "graph/composites/attention.h"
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
    for (size_t i = 0; i < 3 * COUNT_OF(cases); i++) {
        const attention_case *c = &cases[i / 3];
        fixture f = {.absolute = 3e-6, .expected_kernel = "attention"};
        fixture_open(&f, "case %zu, mode %zu", i / 3, i % 3);
        value q = fixture_heads(&f, 2, c->queries, c->depth);
        value k = i % 3 ? fixture_heads(&f, c->key_heads, c->keys, c->depth)
                        : fixture_image(&f, SIZES(2, c->key_heads, c->keys, c->depth));
        value v = fixture_heads(&f, c->key_heads, c->keys, c->width);
        value mask = c->mask.rank ? fixture_mask(&f, c->mask) : NULL;
        const attention_form form = {{q, k, v, mask}, 0.75, .mode = (masked_rows)(i % 3)};
        fixture_check(&f, ir_swap_axes(ir_attend(&form), 1, 2));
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

TEST(tuned_attention, only_the_mask_hides_a_row)
{
    fixture f = {.absolute = 3e-6, .expected_kernel = "attention"};
    fixture_open(&f, "queries of NaN");
    value q = fixture_input(&f, SIZES(1, 9, 4));
    fixture_floats(&f)[0] = fixture_floats(&f)[8] = NAN;
    value k = fixture_input(&f, SIZES(1, 5, 4));
    value v = fixture_input(&f, SIZES(1, 5, 4));
    value mask = fixture_mask(&f, SIZES(9, 5));
    fixture_check(&f,
                  ir_attend(&(attention_form){{q, k, v, mask}, 0.75, .mode = ZEROES_HIDDEN_ROWS}));
}

/* [2, 1, 1, queries, 1]: the first sequence's end, less `shortfall` in the second, and one less for
 * each earlier query. */
static value fixture_bounds(fixture *f, int64_t queries, int64_t end, int64_t shortfall)
{
    value bounds = fixture_typed_input(f, ONR_TYPE_INT64, SIZES(2, 1, 1, queries, 1));
    int64_t *numbers = f->tensors[f->count - 1]->data;
    for (int64_t i = 0; i < 2 * queries; i++) {
        numbers[i] = end - i / queries * shortfall - (queries - 1 - i % queries);
    }
    return bounds;
}

/* [2, 2, 1, capacity, width], with NaN from row `length` on. */
static value fixture_cache(fixture *f, onr_type type, int64_t capacity, int64_t length,
                           int64_t width)
{
    value cache = fixture_typed_input(f, type, SIZES(2, 2, 1, capacity, width));
    const onr_tensor *tensor = f->tensors[f->count - 1];
    for (int64_t row = 0; row < 4 * capacity; row++) {
        if (row % capacity >= length) {
            memset(element_address(tensor, row * width), 0xff, (size_t)width * onr_type_size(type));
        }
    }
    return cache;
}

TEST(tuned_attention, ranges_sinks_and_caps_over_a_cache_that_is_partly_filled)
{
    /* Queries, query heads in a group, the length, the window, and the size of a head. */
    static const int64_t cases[][5] = {
        {1, 1, 5, 0, 3},   {1, 3, 700, 0, 64},   {1, 7, 420, 90, 19},  {3, 2, 300, 2, 16},
        {70, 3, 70, 0, 8}, {45, 1, 600, 130, 5}, {110, 2, 290, 17, 4}, {2, 5, 9, 0, 70}};
    for (size_t i = 0; i < 3 * COUNT_OF(cases); i++) {
        const int64_t *c = cases[i / 3];
        const int64_t capacity = c[2] + 11;
        fixture f = {.absolute = 3e-6, .expected_kernel = "attention"};
        fixture_open(&f, "case %zu, form %zu", i / 3, i % 3);
        attention_form form = {
            .scale = 0.75, .softcap = i % 3 == 1 ? 1.5 : 0, .mode = ZEROES_HIDDEN_ROWS};
        value *operands = form.operands;
        const onr_type stored = i % 3 == 2 ? ONR_TYPE_FLOAT16 : ONR_TYPE_FLOAT32;
        operands[ATTENTION_QUERIES] = fixture_input(&f, SIZES(2, 2, c[1], c[0], c[4]));
        operands[ATTENTION_KEYS] = fixture_cache(&f, stored, capacity, c[2], c[4]);
        operands[ATTENTION_VALUES] = fixture_cache(&f, stored, capacity, c[2], c[4]);
        operands[ATTENTION_MASK] = i % 3 == 2 ? fixture_mask(&f, SIZES(c[0], capacity)) : NULL;
        operands[ATTENTION_STARTS] = c[3] ? fixture_bounds(&f, c[0], c[2] - c[3], 8) : NULL;
        operands[ATTENTION_ENDS] = fixture_bounds(&f, c[0], c[2], 8);
        operands[ATTENTION_SINKS] = i % 3 == 1 ? fixture_input(&f, SIZES(2, c[1], 1, 1)) : NULL;
        fixture_check(&f, ir_attend(&form));
    }
}

TEST(tuned_rotary, each_form_on_a_whole_head_or_a_part)
{
    static const int64_t widths_and_pairs[][2] = {{2, 1}, {64, 32}, {21, 9}, {90, 27}, {5, 0}};
    for (size_t i = 0; i < 6 * COUNT_OF(widths_and_pairs); i++) {
        const int64_t *size = widths_and_pairs[i / 6];
        const rotary_form form = (rotary_form)(i % 3);
        const int64_t columns = form == ROTARY_WIDE_TABLES ? 2 * size[1] : size[1];
        fixture f = {.absolute = 3e-7, .expected_kernel = fixture_device ? NULL : "rotary"};
        fixture_open(&f, "case %zu, form %zu", i / 6, i % 6);
        const onr_type type = i % 2 ? ONR_TYPE_FLOAT16 : ONR_TYPE_FLOAT32;
        value x = ir_swap_axes(fixture_typed_input(&f, type, SIZES(2, 29, 3, size[0] + 1)), 1, 2);
        x = ir_slice(x, 3, f.dims->one, dim_constant(f.dims, size[0]), 1);
        value cosines = fixture_input(&f, SIZES(2, 1, 29, columns));
        value sines = fixture_input(&f, SIZES(1, 1, 29, columns));
        fixture_check(&f, ir_rotary(ir_widen(x), cosines, sines, form));
    }
}

TEST(tuned_linear_attention, each_rule_on_either_side_of_a_panel)
{
    /* Tokens, queries, the size of a key and that of a value. */
    static const int64_t cases[][4] = {{1, 1, 1, 1}, {5, 3, 7, 83}, {2, 1, 20, 64}, {0, 2, 3, 5}};
    for (size_t i = 0; i < 4 * COUNT_OF(cases); i++) {
        const int64_t *c = cases[i / 4];
        fixture f = {.absolute = 2e-5,
                     .relative = 1e-5,
                     .expected_kernel = fixture_device ? NULL : "linear_attention"};
        fixture_open(&f, "case %zu, form %zu", i / 4, i % 4);
        value operands[LINEAR_OPERANDS];
        operands[LINEAR_STATE] = fixture_input(&f, SIZES(2, 3, c[2], c[3]));
        operands[LINEAR_QUERIES] =
            ir_swap_axes(fixture_input(&f, SIZES(2, c[0], 3, c[1], c[2])), 0, 1);
        operands[LINEAR_KEYS] = fixture_input(&f, SIZES(c[0], 2, 3, 1, c[2]));
        operands[LINEAR_VALUES] = fixture_input(&f, SIZES(c[0], 2, 3, 1, c[3]));
        operands[LINEAR_DECAYS] = fixture_input(&f, SIZES(c[0], 2, 3, i & 1 ? c[2] : 1, 1));
        operands[LINEAR_RATES] =
            i & 2 ? fixture_input(&f, SIZES(c[0], 2, i & 1 ? 3 : 1, 1, 1)) : NULL;
        fixture_check(&f, ir_linear_attention(operands));
    }
}
