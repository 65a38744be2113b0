/* The operators of ai.onnx.ml that take or give maps. */
#include "graph/ops/container.h"
#include "onnx/ops/key_search.h"
#include "onnx/ops/ml/ml.h"

static value map_item(const call *c, int which)
{
    value map = input(c, 0);
    return map->type == ONR_TYPE_MAP
               ? operand(map, which)
               : graph_fail(c->graph, "expected a map, not %s", onr_type_name(map->type));
}

/* A vector of `length`, with each value at its position and `filler` elsewhere. A position of
 * `length` leaves its value out. */
static value spread(value values, value positions, dim length, value filler)
{
    graph *g = values->graph;
    shape room = shape_from_dims(g, 1, &(dim){dim_plus(length, 1)});
    value all =
        ir_scatter(OP_SCATTER_REPLACE, ir_broadcast(filler, &room), values, 0, 1, &positions);
    return ir_slice(all, 0, dim_constant(g->dims, 0), length, 1);
}

static value zip_map(const call *c)
{
    value labels = class_labels(c, "classlabels_int64s");
    value rows = sample_rows(input(c, 0));
    require_one_each(labels, "the list of labels", rows->shape.sizes[1], "columns");
    return ir_maps_of_rows(labels, rows);
}

static value dict_vectorizer(const call *c)
{
    value vocabulary = required_list(c, CHOICES("string_vocabulary", "int64_vocabulary"));
    value values = map_item(c, MAP_VALUES);
    value filler =
        values->type == ONR_TYPE_STRING ? string_constant(c->graph, "") : ir_scalar(values, 0);
    value found = spread(values, find_keys(map_item(c, MAP_KEYS), vocabulary),
                         vocabulary->shape.sizes[0], filler);
    /* A word that is listed twice has its value in both places. */
    value places = find_keys(vocabulary, vocabulary);
    return ir_raise_rank(ir_gather(found, 0, 1, &places), 2);
}

static value cast_map(const call *c)
{
    static const onr_type types[] = {ONR_TYPE_FLOAT32, ONR_TYPE_STRING, ONR_TYPE_INT64};
    const onr_type type =
        types[choice_attribute(c, "cast_to", CHOICES("TO_FLOAT", "TO_STRING", "TO_INT64"))];
    value filler =
        type == ONR_TYPE_STRING ? string_constant(c->graph, "0.f") : ir_number(c->graph, type, 0);
    value keys = as_indices(map_item(c, MAP_KEYS));
    value values = standard(c, "CastLike", map_item(c, MAP_VALUES), filler);
    if (choice_attribute(c, "map_form", CHOICES("DENSE", "SPARSE")) == 0) {
        value order = ir_sorted_order(keys, 0, keys->shape.sizes[0], false);
        return ir_raise_rank(ir_gather(values, 0, 1, &order), 2);
    }
    dim length = constant_size(c, positive_attribute(c, "max_map", 1));
    value positions = ir_binary(OP_MINIMUM, keys, ir_size(c->graph, length));
    return ir_raise_rank(
        spread(values, without_wraparound(positions, dim_plus(length, 1)), length, filler), 2);
}

const operator_row ml_map_operators[] = {
    {CLASSICAL("CastMap", 1, ANY_TYPE, 1, 1, cast_map), NO_DERIVATIVE, .takes_containers = true,
     ATTRIBUTES(STRING("cast_to"), STRING("map_form"), INT("max_map"))},
    {CLASSICAL("DictVectorizer", 1, ANY_TYPE, 1, 1, dict_vectorizer), NO_DERIVATIVE,
     .takes_containers = true, ATTRIBUTES(INTS("int64_vocabulary"), STRINGS("string_vocabulary"))},
    {CLASSICAL("ZipMap", 1, FLOATING, 1, 1, zip_map), NO_DERIVATIVE,
     ATTRIBUTES(INTS("classlabels_int64s"), STRINGS("classlabels_strings"))},
    {0},
};
