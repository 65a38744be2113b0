#include <float.h>
#include <math.h>

#include "tests/kernels/scene.h"

TEST(tuned_reduction, any_axes_of_any_layout)
{
    static const opcode ops[] = {OP_REDUCE_SUM, OP_REDUCE_MEAN, OP_REDUCE_MINIMUM,
                                 OP_REDUCE_MAXIMUM};
    for (axis_set axes = 1; axes < 16; axes++) {
        for (size_t i = 0; i < COUNT_OF(ops); i++) {
            scene s = {.absolute = 5e-5, .expected_kernel = "reduce"};
            scene_open(&s, "axes %u, operator %zu", axes, i);
            const sizes whole = SIZES(2, 19, 5, 17);
            value x = (axes + i) % 2 ? scene_image(&s, whole) : scene_batched_input(&s, whole);
            scene_floats(&s)[77] = axes == 15 ? 0 : NAN;
            scene_check(&s, ir_reduce(ops[i], x, axes));
        }
    }
}

TEST(tuned_reduction, long_and_empty_axes)
{
    const sizes cases[] = {SIZES(1, 70001, 1), SIZES(2, 4200, 5), SIZES(1, 70, 1101),
                           SIZES(3, 0, 5), SIZES(3, 0, 1)};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        scene s = {.relative = 5e-7};
        scene_open(&s, "case %zu", i);
        value x = ir_unary(OP_ABS, scene_input(&s, cases[i / 2]));
        scene_check(&s, ir_reduce(i % 2 ? OP_REDUCE_MEAN : OP_REDUCE_MAXIMUM, x, axis_bit(1)));
    }
}

static const int64_t lengths[] = {1, 3, 16, 37, 2503};

TEST(tuned_softmax, any_axis_with_large_and_masked_scores)
{
    for (size_t i = 0; i < 4 * COUNT_OF(lengths); i++) {
        const int64_t length = lengths[i / 4];
        const int axis = i & 2 ? 0 : 1;
        scene s = {
            .absolute = i & 1 ? 1e-6 : 1e-30, .relative = 2e-6, .expected_kernel = "softmax"};
        scene_open(&s, "length %d, form %zu", (int)length, i % 4);
        value x = scene_batched_input(&s, axis ? SIZES(9, length) : SIZES(length, 9));
        float *scores = scene_floats(&s);
        for (int64_t j = 0; j < 9 * length; j++) {
            scores[j] = j % 7 == 3 ? -INFINITY : 1000 + 5 * scores[j];
        }
        scores[0] = NAN;
        scores[9 * length - 1] = INFINITY;
        scene_check(&s, i & 1 ? ir_log_softmax(x, axis) : ir_softmax(x, axis));
    }
}

TEST(tuned_norm, rows_of_any_length)
{
    for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
        const int64_t length = lengths[i / 2];
        scene s = {.absolute = 3e-6, .expected_kernel = "norm"};
        scene_open(&s, "length %d, form %zu", (int)length, i % 2);
        value x = ir_swap_axes(scene_batched_input(&s, SIZES(3, 4, length)), 0, 1);
        value scale = scene_weight(&s, SIZES(length));
        value bias = scene_input(&s, SIZES(length));
        scene_check(&s, i % 2 ? ir_rms_norm(x, scale, 2, 1e-5)
                              : ir_layer_norm(x, scale, bias, 2, 1e-5));
    }
}

TEST(tuned_norm, a_large_mean_costs_no_accuracy)
{
    scene s = {.absolute = 3e-6, .expects_fallback = true, .expected_kernel = "norm"};
    scene_open(&s, "large mean");
    value x = scene_input(&s, SIZES(5, 389));
    for (int i = 0; i < 5 * 389; i++) {
        scene_floats(&s)[i] += 1e5F;
    }
    /* In float32 the decomposition is the less accurate one, so the oracle works in double. */
    value exact = ir_layer_norm(ir_cast(x, ONR_TYPE_FLOAT64), NULL, NULL, 1, 1e-5);
    value error = ir_subtract(ir_layer_norm(x, NULL, NULL, 1, 1e-5), ir_cast(exact, x->type));
    s.expects_zeros = true;
    scene_check(&s, error);
}

typedef struct attention_case {
    int64_t queries;
    int64_t keys;
    int64_t depth;
    int64_t width;
    int64_t key_heads; /* Of the queries' 2. */
    sizes mask;        /* Of rank 0 for none. */
} attention_case;

static value scene_heads(scene *s, int64_t heads, int64_t length, int64_t width)
{
    return ir_swap_axes(scene_input(s, SIZES(2, length, heads, width)), 1, 2);
}

/* Masks all of the first row, the start of the second, and a scattering of the rest. */
static value scene_mask(scene *s, sizes wanted)
{
    value mask = scene_input(s, wanted);
    const int64_t keys = wanted.of[wanted.rank - 1];
    for (int64_t i = 0; i < s->tensors[s->count - 1]->count; i++) {
        if (i < 2 * keys - 2 || i % 5 == 0) {
            scene_floats(s)[i] = -INFINITY;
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
        scene s = {.absolute = 3e-6, .expected_kernel = "attention"};
        scene_open(&s, "case %zu, zeroing %zu", i / 2, i % 2);
        value q = scene_heads(&s, 2, c->queries, c->depth);
        value k = i % 2 ? scene_heads(&s, c->key_heads, c->keys, c->depth)
                        : scene_image(&s, SIZES(2, c->key_heads, c->keys, c->depth));
        value v = scene_heads(&s, c->key_heads, c->keys, c->width);
        value mask = c->mask.rank ? scene_mask(&s, c->mask) : NULL;
        scene_check(&s, ir_swap_axes(ir_attention(q, k, v, mask, 0.75, i % 2), 1, 2));
    }
}

TEST(tuned_attention, a_zeroed_row_still_meets_an_infinite_value)
{
    scene s = {.absolute = 3e-6, .expected_kernel = "attention"};
    scene_open(&s, "a query of NaN");
    value q = scene_input(&s, SIZES(1, 9, 4));
    scene_floats(&s)[0] = NAN;
    value k = scene_input(&s, SIZES(1, 5, 4));
    value v = scene_input(&s, SIZES(1, 5, 4));
    scene_floats(&s)[6] = INFINITY;
    scene_check(&s, ir_attention(q, k, v, NULL, 0.75, true));
}

TEST(tuned_attention, keys_behind_a_causal_mask_count_only_where_they_must)
{
    enum {
        LENGTH = 301,
        WIDTH = 8
    };
    for (int i = 0; i < 4; i++) {
        const bool hides_a_whole_row = i == 1;
        scene s = {.absolute = 3e-6, .expected_kernel = "attention"};
        scene_open(&s, "case %d", i);
        value q = scene_input(&s, SIZES(1, LENGTH, WIDTH));
        value k = scene_input(&s, SIZES(1, LENGTH, WIDTH));
        scene_floats(&s)[LENGTH * WIDTH - 1] = i == 2 ? NAN : 1;
        value v = scene_input(&s, SIZES(1, LENGTH, WIDTH));
        scene_floats(&s)[LENGTH * WIDTH - 1] = i == 3 ? INFINITY : 1;
        value mask = scene_input(&s, SIZES(1, LENGTH, LENGTH));
        for (int query = 0; query < LENGTH; query++) {
            for (int key = hides_a_whole_row ? query : query + 1; key < LENGTH; key++) {
                scene_floats(&s)[query * LENGTH + key] = -FLT_MAX;
            }
        }
        scene_check(&s, ir_attention(q, k, v, mask, 0.75, false));
    }
}
