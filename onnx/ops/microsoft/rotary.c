/* ONNX Runtime's forms of rotary embedding (RoPE), on the standard operator. */
#include <inttypes.h>

#include "onnx/ops/microsoft/attention.h"

/* In multimodal RoPE (M-RoPE) a token has a time, a row and a column. This is which of them, from 0
 * to 2, rotates each pair of a head. */
static value mrope_streams(const call *c, dim pair_count)
{
    graph *g = c->graph;
    dim sections[3];
    if (!exact_sizes_argument(c, "mrope_section", NO_INPUT, COUNT_OF(sections), sections)) {
        return &g->invalid;
    }
    if (dim_is_negative(dim_minimum(sections[0], dim_minimum(sections[1], sections[2]))) ||
        !dim_equal(dim_add(dim_add(sections[0], sections[1]), sections[2]), pair_count)) {
        return graph_fail(g, "mrope_section must divide up the %" PRId64 " columns of the cache",
                          pair_count->present);
    }
    const int64_t layout = integer_attribute(c, "mrope_layout", 0);
    refuse_mode(c, layout != 0 && layout != 1, "an mrope_layout other than 0 and 1");
    value pairs = ir_iota(g, pair_count);
    value rounds = ir_divide(pairs, ir_scalar(pairs, 3));
    value turns = ir_subtract(pairs, ir_times(rounds, 3));
    value streams = ir_scalar(pairs, 0);
    dim start = sections[0];
    for (int i = 1; i < 3; start = dim_add(start, sections[i++])) {
        value is_own = layout == 0
                           ? ir_binary(OP_LESS_OR_EQUAL, ir_size(g, start), pairs)
                           : ir_binary(OP_AND, ir_binary(OP_EQUAL, turns, ir_scalar(pairs, i)),
                                       ir_binary(OP_LESS, rounds, ir_size(g, sections[i])));
        streams = ir_where(is_own, ir_scalar(pairs, i), streams);
    }
    return streams;
}

/* From positions [3, batch, length], the cache's elements as [batch, length, pairs]. */
static value mrope_table(const call *c, value cache, value positions)
{
    if (positions->shape.rank != 3 || !dim_is(positions->shape.sizes[0], 3)) {
        return graph_fail(c->graph, "position_ids is %s, but must be [3,batch,length]",
                          shape_text(&positions->shape).characters);
    }
    dim pairs = cache->shape.sizes[1];
    value streams = mrope_streams(c, pairs);
    value rows = ir_gather(ir_move_axis(positions, 0, 2), 2, 1, &streams);
    return ir_gather(cache, 0, 2, (value[]){rows, ir_iota(c->graph, pairs)});
}

value rotated(const call *c, value x, value positions, int cache_index, bool is_interleaved)
{
    value cosines = required_input(c, cache_index);
    value sines = required_input(c, cache_index + 1);
    if (!require_rank(cosines, "the cache", 2, 2)) {
        return &c->graph->invalid;
    }
    int64_t numbers[] = {is_interleaved, dim_value(dim_times(cosines->shape.sizes[1], 2))};
    attribute items[] = {
        {.name = "interleaved", .type = ATTRIBUTE_INT, .count = 1, .integers = &numbers[0]},
        {.name = "rotary_embedding_dim",
         .type = ATTRIBUTE_INT,
         .count = 1,
         .integers = &numbers[1]},
    };
    call plain = *c;
    plain.attributes = (attribute_list){.items = items, .count = COUNT_OF(items)};
    positions = without_wraparound(positions, cosines->shape.sizes[0]);
    if (find_attribute(c, "mrope_section")) {
        return standard(&plain, "RotaryEmbedding", x, mrope_table(c, cosines, positions),
                        mrope_table(c, sines, positions));
    }
    return standard(&plain, "RotaryEmbedding", x, cosines, sines, positions);
}

static value rotary_embedding(const call *c)
{
    refuse_flag(c, "is_packed_batching");
    refuse_mode(c, floating_attribute(c, "scale", 1) != 1, "a scale other than 1");
    value x = input(c, 0);
    if (!require_rank(x, "the input", 3, 4) || !require_rank(input(c, 2), "the cache", 2, 2)) {
        return &c->graph->invalid;
    }
    dim rotated_size = dim_times(input(c, 2)->shape.sizes[1], 2);
    if (x->shape.rank == 3) {
        dim one = constant_size(c, 1);
        dim fitting =
            dim_maximum(dim_divide_down(x->shape.sizes[2], dim_maximum(rotated_size, one)), one);
        x = split_into_heads(x, flag_attribute(c, "num_heads", false) ? head_count(c, "num_heads")
                                                                      : fitting);
    }
    int64_t part = integer_attribute(c, "rotary_embedding_dim", 0);
    if (graph_has_failed(c->graph) ||
        !dim_equal(rotated_size, part ? constant_size(c, part) : x->shape.sizes[3])) {
        return graph_fail(c->graph, "the cache must be half as wide as the rotated part of a head");
    }
    value positions = as_indices(input(c, 1));
    if (positions->shape.rank < 2) {
        /* A single position is that of the first token. */
        positions = ir_add(ir_iota(c->graph, x->shape.sizes[2]), as_scalar(positions));
        positions = ir_raise_rank(positions, 2);
    }
    value y = rotated(c, x, positions, 2, flag_attribute(c, "interleaved", false));
    return input(c, 0)->shape.rank == 3 ? merge_heads(y) : y;
}

#define ROTATION                                                                                  \
    INT("interleaved"), INT("num_heads"), INT("rotary_embedding_dim"), INT("is_packed_batching"), \
        FLOAT("scale")

const operator_row microsoft_rotary_operators[] = {
    {MICROSOFT("MRotaryEmbedding", FLOATING, 4, 4, rotary_embedding),
     .settings = INPUT(2) | INPUT(3),
     ATTRIBUTES(ROTATION, INTS("mrope_section", REQUIRED), INT("mrope_layout"))},
    {MICROSOFT("RotaryEmbedding", FLOATING, 4, 4, rotary_embedding),
     .settings = INPUT(2) | INPUT(3), ATTRIBUTES(ROTATION)},
    {0},
};
