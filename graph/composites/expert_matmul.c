/* The decomposition deals the routes into tiles that have one expert each. A tile has as many rows
 * as an expert gets on average. So whatever the routing, there are at most two tiles for each
 * expert and one for each route, and no size depends on the data. */
#include "graph/composites/expert_matmul.h"

#include "graph/build.h"
#include "graph/ops/loop.h"
#include "graph/rules.h"

typedef struct tiling {
    value rows;      /* Of `a`, as [tiles, height, depth], with zeros where there is no route. */
    value experts;   /* One for each tile. */
    value places[2]; /* Of each route: its tile, and its row there. */
} tiling;

static value zeros(value like, int rank, const dim *sizes)
{
    const shape wanted = shape_from_dims(like->graph, rank, sizes);
    return ir_broadcast(ir_scalar(like, 0), &wanted);
}

/* Where each route lies among the rows of all the tiles. An expert's routes start a new tile. */
static value slots_of(value experts, dim expert_count, dim height)
{
    graph *g = experts->graph;
    dim count = element_count(experts);
    const shape flat = shape_from_dims(g, 1, &count);
    value routes = ir_reshape(experts, &flat);
    value numbers = ir_unsqueeze(ir_iota(g, expert_count), axis_bit(1));
    value is_own = ir_cast(ir_binary(OP_EQUAL, numbers, routes), ONR_TYPE_INT64);
    value counts = ir_reduce(OP_REDUCE_SUM, is_own, axis_bit(1));
    value rows = ir_size(g, height);
    value padded = ir_multiply(ir_divide(ir_add(counts, ir_plus(rows, -1)), rows), rows);
    value starts = ir_subtract(ir_cumulative(OP_CUMULATIVE_SUM, padded, 0), padded);
    value ends = ir_add(starts, ir_cumulative(OP_CUMULATIVE_SUM, is_own, 1));
    value slots = ir_plus(ir_gather(ends, 0, 2, (value[]){routes, ir_iota(g, count)}), -1);
    return ir_reshape(slots, &experts->shape);
}

static tiling tile_routes(value n)
{
    graph *g = n->graph;
    value a = operand(n, 0);
    value experts = experts_of(n);
    dim expert_count = operand(n, 1)->shape.sizes[0];
    dim routes = element_count(experts);
    dim height = dim_maximum(dim_divide_up(routes, expert_count), dim_constant(g->dims, 1));
    const dim sizes[] = {dim_minimum(routes, dim_times(expert_count, 2)), height,
                         a->shape.sizes[2]};
    value slots = slots_of(experts, expert_count, height);
    value tiles = ir_divide(slots, ir_size(g, height));
    tiling t = {.places = {tiles, ir_subtract(slots, ir_multiply(tiles, ir_size(g, height)))}};
    t.rows = ir_scatter(OP_SCATTER_ADD, zeros(a, 3, sizes), a, 0, 2, t.places);
    t.experts = ir_scatter(OP_SCATTER_REPLACE, zeros(experts, 1, sizes), experts, 0, 1, &tiles);
    return t;
}

/* ---- Floating-point weights ---- */

static void infer_expert_matmul(node *n)
{
    if (require_floating(n) && require_same_type(n, operand(n, 1))) {
        n->shape.sizes[2] = operand(n, 1)->shape.sizes[2];
    }
}

static value decompose_expert_matmul(value n)
{
    const tiling t = tile_routes(n);
    /* Models store the transpose, so this gathers contiguous matrices. */
    value matrices = ir_transpose(ir_gather(ir_transpose(operand(n, 1)), 0, 1, &t.experts));
    return ir_gather(ir_matmul(t.rows, matrices), 0, 2, t.places);
}

const rules expert_matmul_rules = {.name = "expert_matmul",
                                   .infer = infer_expert_matmul,
                                   .decompose = decompose_expert_matmul,
                                   .jvp = bilinear_jvp,
                                   .vjp = vjp_by_decomposition};

value ir_expert_matmul(value a, value weight, value experts)
{
    const value operands[] = {a, weight, experts};
    return ir_node(a->graph, &(recipe){.op = OP_EXPERT_MATMUL,
                                       .operand_count = COUNT_OF(operands),
                                       .operands = operands});
}

/* ---- Block-quantized weights ---- */

static void infer_expert_block_matmul(node *n)
{
    const block_weight w = block_weight_of(n);
    if (require_floating(n) && require_floating(w.scales)) {
        n->shape.sizes[2] = w.codes->shape.sizes[1];
    }
}

/* A loop over the tiles, so that only one expert at a time is dequantized. */
static value decompose_expert_block_matmul(value n)
{
    const tiling t = tile_routes(n);
    loop l;
    loop_open(&l, n->graph, t.experts->shape.sizes[0], false);
    value expert = loop_scan(&l, t.experts);
    block_weight w = block_weight_of(n);
    w.codes = ir_gather(w.codes, 0, 1, &expert);
    w.scales = ir_gather(w.scales, 0, 1, &expert);
    w.zero_points = w.zero_points ? ir_gather(w.zero_points, 0, 1, &expert) : NULL;
    loop_yield(&l, ir_block_matmul(loop_scan(&l, t.rows), &w));
    loop_close(&l);
    value products = loop_stack(&l, 0);
    loop_free(&l);
    return ir_gather(products, 0, 2, t.places);
}

const rules expert_block_matmul_rules = {.name = "expert_block_matmul",
                                         .infer = infer_expert_block_matmul,
                                         .decompose = decompose_expert_block_matmul,
                                         .integers_label = "format",
                                         .jvp = jvp_by_decomposition,
                                         .vjp = vjp_by_decomposition};

value ir_expert_block_matmul(value a, const block_weight *weight, value experts)
{
    return block_weight_node(OP_EXPERT_BLOCK_MATMUL, a, weight, experts, NULL);
}
