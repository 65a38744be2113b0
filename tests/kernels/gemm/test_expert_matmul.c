#include "base/arithmetic.h"
#include "base/table.h"
#include "graph/composites/expert_matmul.h"
#include "tests/kernels/fixture.h"

typedef struct expert_case {
    int64_t tokens;
    int64_t choices;
    int64_t experts;
    int64_t depth;
    int64_t columns;
    int64_t block_size;
} expert_case;

/* One token; a few; more rows than a task takes; a depth of several blocks; an odd block size. */
static const expert_case cases[] = {{1, 2, 4, 256, 300, 32},
                                    {7, 3, 5, 45, 5, 16},
                                    {230, 2, 6, 32, 21, 16},
                                    {9, 2, 3, 600, 67, 128},
                                    {5, 1, 2, 24, 70, 24}};

/* Expert 1 gets half of the routes and expert 0 none, so the experts differ in their methods. */
static value uneven_routes(fixture *f, const expert_case *c)
{
    value experts = fixture_typed_input(f, ONR_TYPE_INT64, SIZES(c->tokens, c->choices));
    int64_t *chosen = f->tensors[f->count - 1]->data;
    for (int64_t i = 0; i < c->tokens * c->choices; i++) {
        chosen[i] =
            i % 2 ? 1 : 1 + (int64_t)(hash_word(1, (uint64_t)i) % (uint64_t)(c->experts - 1));
    }
    return experts;
}

/* A token's routes share one row in a first layer, and have one each in a second. */
static value rows_of(fixture *f, const expert_case *c, bool is_shared)
{
    const shape whole =
        shape_from_sizes(f->graph, 3, (const int64_t[]){c->tokens, c->choices, c->depth});
    return ir_broadcast(fixture_input(f, SIZES(c->tokens, is_shared ? 1 : c->choices, c->depth)),
                        &whole);
}

static value operand_of(fixture *f, onr_type type, sizes wanted, bool is_constant)
{
    value x = fixture_typed_input(f, type, wanted);
    onr_tensor *tensor = f->tensors[f->count - 1];
    uint8_t *bytes = tensor->data;
    for (int64_t i = 0; type == ONR_TYPE_UINT8 && i < tensor->count; i++) {
        bytes[i] = (uint8_t)hash_word(bytes[i], (uint64_t)i);
    }
    return is_constant ? ir_constant(f->graph, tensor) : x;
}

TEST(tuned_expert_matmul, floating_weights_that_are_constants_or_inputs)
{
    for (size_t i = 0; i < 3 * COUNT_OF(cases); i++) {
        const expert_case *c = &cases[i / 3];
        fixture f = {.absolute = 1e-4, .expected_kernel = "expert_matmul"};
        fixture_open(&f, "case %zu", i);
        value weight = operand_of(&f, i % 3 == 1 ? ONR_TYPE_FLOAT16 : ONR_TYPE_FLOAT32,
                                  SIZES(c->experts, c->columns, c->depth), i % 3 != 2);
        value a = rows_of(&f, c, i % 2);
        fixture_check(&f,
                      ir_expert_matmul(a, ir_widen(ir_transpose(weight)), uneven_routes(&f, c)));
    }
}

TEST(tuned_expert_matmul, quantized_weights_of_every_width)
{
    for (size_t i = 0; i < 3 * COUNT_OF(cases); i++) {
        const expert_case *c = &cases[i / 3];
        const int bits = 2 << i % 3;
        const bool is_constant = i % 4 != 3;
        const int64_t blocks = divide_up(c->depth, c->block_size);
        fixture f = {.absolute = 2e-5 * (1 << bits), .expected_kernel = "expert_matmul"};
        fixture_open(&f, "case %zu", i);
        block_weight w = {.format = {bits, .size = c->block_size}};
        w.codes =
            operand_of(&f, ONR_TYPE_UINT8,
                       SIZES(c->experts, c->columns, divide_up(c->depth, 8 / bits)), is_constant);
        w.scales =
            operand_of(&f, ONR_TYPE_FLOAT32, SIZES(c->experts, c->columns, blocks), is_constant);
        if (i % 2) {
            w.zero_points =
                operand_of(&f, ONR_TYPE_UINT8,
                           SIZES(c->experts, c->columns, divide_up(blocks, 8 / bits)), is_constant);
        }
        value a = rows_of(&f, c, i % 2);
        fixture_check(&f, ir_expert_block_matmul(a, &w, uneven_routes(&f, c)));
    }
}
