/* The fused steps of training, against their decompositions on the reference kernels. */
#include <math.h>

#include "graph/autodiff/autodiff.h"
#include "graph/composites/attention.h"
#include "graph/composites/block_matmul.h"
#include "graph/composites/recurrent.h"
#include "graph/composites/training.h"
#include "tests/kernels/fixture.h"

enum {
    MOST_RESULTS = 4
};

static void check_together(fixture *f, size_t count, const value *results)
{
    value flat[MOST_RESULTS];
    for (size_t i = 0; i < count; i++) {
        REQUIRE(results[i]);
        const shape line = shape_from_dims(f->graph, 1, (dim[]){element_count(results[i])});
        flat[i] = ir_reshape(results[i], &line);
    }
    fixture_check(f, ir_concat(count, flat, 0));
}

static void check_gradients(fixture *f, value y, size_t count, const value *xs)
{
    sizes result = {y->shape.rank, {0}};
    REQUIRE(shape_is_static(&y->shape, result.of));
    value gradients[MOST_RESULTS];
    ir_gradients(y, fixture_input(f, result), count, xs, gradients);
    check_together(f, count, gradients);
}

TEST(tuned_gradients, attention_with_blocks_masks_and_shared_heads)
{
    const struct {
        int64_t queries, keys, depth, width, key_heads;
        sizes mask;
    } cases[] = {{1, 1, 1, 1, 2, {0}},
                 {13, 17, 8, 19, 2, SIZES(2, 1, 1, 17)},
                 {101, 23, 5, 3, 1, SIZES(101, 23)},
                 {7, 531, 6, 70, 2, SIZES(7, 531)},
                 {131, 300, 16, 16, 1, {0}},
                 {9, 11, 4, 4, 2, SIZES(2, 9, 1)}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        const int64_t queries = cases[i / 2].queries;
        const int64_t keys = cases[i / 2].keys;
        const int64_t heads = cases[i / 2].key_heads;
        fixture f = {.absolute = 2e-5,
                     .expected_kernel = "attention_gradient",
                     .device_kernel = "attention_gradient"};
        fixture_open(&f, "case %zu", i);
        value xs[] = {fixture_input(&f, SIZES(2, 2, queries, cases[i / 2].depth)),
                      fixture_input(&f, SIZES(2, heads, keys, cases[i / 2].depth)),
                      fixture_input(&f, SIZES(2, heads, keys, cases[i / 2].width)), NULL};
        if (cases[i / 2].mask.rank) {
            xs[3] = fixture_input(&f, cases[i / 2].mask);
            for (int64_t j = 0; j < f.tensors[f.count - 1]->count; j++) {
                const bool is_hidden = (i % 2 && j < keys) || (j % 5 == 1 && j % keys > 0);
                fixture_floats(&f)[j] = is_hidden ? -INFINITY : fixture_floats(&f)[j];
            }
        }
        const bool zeroes_rows = i % 2 || queries == 9;
        check_gradients(&f, ir_attention(xs[0], xs[1], xs[2], xs[3], 0.75, zeroes_rows),
                        xs[3] && i % 2 ? 4 : 3, xs);
    }
}

TEST(tuned_gradients, norms_and_softmax_on_either_side_of_a_vector)
{
    static const int64_t lengths[] = {2, 7, 16, 83, 531};
    for (size_t i = 0; i < 4 * COUNT_OF(lengths); i++) {
        const size_t kind = i % 4;
        fixture f = {.absolute = 1e-4,
                     .relative = 1e-4,
                     .expected_kernel = kind < 2 ? "norm_gradient" : "softmax_gradient",
                     .device_kernel = kind < 2 ? "norm_gradient" : "softmax_gradient"};
        fixture_open(&f, "kind %zu, length %d", kind, (int)lengths[i / 4]);
        const value xs[] = {fixture_input(&f, SIZES(3, 37, lengths[i / 4])),
                            fixture_input(&f, SIZES(lengths[i / 4])),
                            fixture_input(&f, SIZES(lengths[i / 4]))};
        value y = kind == 0   ? ir_layer_norm(xs[0], xs[1], xs[2], 2, 1e-2)
                  : kind == 1 ? ir_rms_norm(xs[0], xs[1], 2, 1e-2)
                  : kind == 2 ? ir_softmax(xs[0], 2)
                              : ir_log_softmax(xs[0], 2);
        check_gradients(&f, y, kind < 2 ? 3 - kind : 1, xs);
    }
}

TEST(tuned_gradients, each_cell_in_each_direction_with_short_sequences)
{
    static const int64_t cases[][4] = {{1, 1, 1, 1},   {2, 3, 2, 3},   {1, 4, 7, 8},
                                       {2, 2, 13, 17}, {1, 3, 115, 5}, {1, 2, 1, 197}};
    for (size_t i = 0; i < 3 * COUNT_OF(cases); i++) {
        const cell_kind kind = (cell_kind)(i % 3);
        const int64_t directions = cases[i / 3][0];
        const int64_t steps = cases[i / 3][1];
        const int64_t batch = cases[i / 3][2];
        const int64_t hidden = cases[i / 3][3];
        const int64_t columns = cell_kinds[kind].gate_count * hidden;
        fixture f = {.absolute = 5e-5,
                     .expected_kernel = "recurrent_gradient",
                     .device_kernel = "recurrent_gradient"};
        fixture_open(&f, "case %zu, cell %d", i / 3, (int)kind);
        const value xs[] = {
            fixture_input(&f, SIZES(directions, steps, batch, columns)),
            ir_times(fixture_input(&f, SIZES(directions, hidden, columns)), 0.125),
            fixture_input(&f, SIZES(cell_kinds[kind].state_count, directions, batch, hidden)),
            fixture_input(&f, SIZES(directions, hidden))};
        value ramp = ir_iota(f.graph, xs[0]->shape.sizes[2]);
        value lengths = ir_binary(OP_MINIMUM, ramp, ir_scalar(ramp, (double)steps));
        const recurrent_layer layer = {
            kind, .is_reversed = directions == 1 && i % 2,
            .operands = {xs[0], xs[1], xs[2], xs[3], i / 3 % 2 ? NULL : lengths}};
        check_gradients(&f, ir_recurrent(&layer), kind == CELL_GRU ? 4 : 3, xs);
    }
}

TEST(tuned_gradients, a_block_quantized_weight_is_never_whole)
{
    static const int64_t cases[][3] = {{1, 96, 70}, {13, 531, 83}, {199, 33, 300}};
    for (size_t i = 0; i < 3 * COUNT_OF(cases); i++) {
        const int bits = 2 << i % 3;
        const int64_t *size = cases[i / 3];
        const int64_t blocks = (size[1] + 31) / 32;
        fixture f = {.absolute = 2e-5 * (1 << bits),
                     .expected_kernel = "block_matmul_gradient",
                     .device_kernel = "tiled_product"};
        fixture_open(&f, "case %zu, %d bits", i / 3, bits);
        value a = fixture_input(&f, SIZES(size[0], size[1]));
        const block_weight weight = {
            {bits, .size = 32},
            fixture_typed_weight(&f, ONR_TYPE_UINT8, SIZES(size[2], blocks * 4 * bits)),
            .scales = fixture_weight(&f, SIZES(size[2], blocks))};
        check_gradients(&f, ir_block_matmul(a, &weight), 1, &a);
    }
}

TEST(tuned_gradients, cross_entropy_with_ignored_rows_and_masked_classes)
{
    static const int64_t counts[] = {1, 7, 16, 1031};
    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++) {
        const int64_t classes = counts[i / 2];
        const bool smooths = i % 2;
        fixture f = {.absolute = 1e-5,
                     .relative = 1e-5,
                     .expected_kernel = "cross_entropy",
                     .device_kernel = "cross_entropy"};
        fixture_open(&f, "%d classes", (int)classes);
        value logits = ir_times(fixture_input(&f, SIZES(29, classes)), 20);
        fixture_floats(&f)[2 * classes - 1] = smooths || classes == 1 ? 0 : -INFINITY;
        value labels = fixture_input(&f, SIZES(29, 1));
        for (int64_t row = 0; row < 29; row++) {
            fixture_floats(&f)[row] = (float)(row % (classes + 1) - 1);
        }
        value peaks = ir_unary(OP_ABS, fixture_input(&f, SIZES(29, 1)));
        value floors = ir_unary(OP_ABS, fixture_input(&f, SIZES(classes)));
        const value operands[ENTROPY_OPERANDS] = {logits, labels, peaks,
                                                  ir_times(floors, smooths ? 1e-3 : 0)};
        check_together(&f, 2,
                       (value[]){ir_cross_entropy(operands, ENTROPY_LOSSES),
                                 ir_cross_entropy(operands, ENTROPY_GRADIENT)});
    }
}

TEST(tuned_gradients, adam_moves_all_its_state_or_none)
{
    static const int64_t counts[] = {1, 17, 70001};
    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++) {
        fixture f = {
            .absolute = i % 2 ? 0 : 1e-5, .expected_kernel = "adam", .device_kernel = "adam"};
        fixture_open(&f, "case %zu", i);
        value operands[ADAM_OPERANDS];
        for (int j = 0; j < ADAM_APPLIES; j++) {
            operands[j] = fixture_input(&f, j < ADAM_SCALE ? SIZES(counts[i / 2]) : (sizes){0});
            for (int64_t k = 0; j != ADAM_GRADIENT && k < f.tensors[f.count - 1]->count; k++) {
                fixture_floats(&f)[k] = 0.25F + fabsf(fixture_floats(&f)[k]);
            }
        }
        operands[ADAM_APPLIES] =
            ir_binary(OP_LESS, ir_scalar(operands[0], i % 2 ? 2 : 0), operands[ADAM_SCALE]);
        check_together(&f, ADAM_RESULTS,
                       (value[]){ir_adam(operands, 0), ir_adam(operands, 1), ir_adam(operands, 2)});
    }
}
