/* The operators of ai.onnx.ml that look categories up. */
#include <inttypes.h>
#include <stdatomic.h>

#include "base/arithmetic.h"
#include "base/ranges.h"
#include "onnx/ops/key_search.h"
#include "onnx/ops/ml/ml.h"

/* The output for an element that is not among the keys. */
static value default_of_type(const call *c, onr_type type)
{
    value given = chosen_list(c, CHOICES("default_tensor"));
    if (given && given->type != type) {
        return graph_fail(c->graph, "default_tensor is %s, but the values are %s",
                          onr_type_name(given->type), onr_type_name(type));
    }
    if (given) {
        return as_scalar(given);
    }
    if (type == ONR_TYPE_STRING) {
        return string_attribute(c, "default_string", "_Unused");
    }
    return onr_type_is_floating(type)
               ? ir_number(c->graph, type, floating_attribute(c, "default_float", -0.0F))
               : ir_integer(c->graph, type, integer_attribute(c, "default_int64", -1));
}

static value translate(const call *c, value keys, value values)
{
    require_length(values, "the list of values", list_length(keys), "keys");
    const value choices[] = {values, ir_raise_rank(default_of_type(c, values->type), 1)};
    return translate_keys(input(c, 0), keys, ir_concat(2, choices, 0));
}

/* The input's type decides the direction. */
static value translate_either_way(const call *c, value strings, value integers)
{
    return input(c, 0)->type == ONR_TYPE_STRING ? translate(c, strings, integers)
                                                : translate(c, integers, strings);
}

static value category_mapper(const call *c)
{
    return translate_either_way(c, list_attribute(c, "cats_strings", ONR_TYPE_STRING),
                                list_attribute(c, "cats_int64s", ONR_TYPE_INT64));
}

static value label_encoder(const call *c)
{
    if (c->opset < 2) {
        value classes = list_attribute(c, "classes_strings", ONR_TYPE_STRING);
        return translate_either_way(c, classes, ir_iota(c->graph, classes->shape.sizes[0]));
    }
    value keys =
        required_list(c, CHOICES("keys_strings", "keys_int64s", "keys_floats", "keys_tensor"));
    value values = required_list(
        c, CHOICES("values_strings", "values_int64s", "values_floats", "values_tensor"));
    return translate(c, keys, values);
}

/* ---- OneHotEncoder. Its integer says whether an unknown category is allowed. ---- */

typedef struct encoding {
    const host_call *job;
    atomic_bool has_unknown;
} encoding;

static void encode_range(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    encoding *shared = argument;
    const host_call *job = shared->job;
    const int64_t width = job->operands[1].count;
    bool has_unknown = false;
    for (; first < end; first += SEARCH_BLOCK) {
        uint32_t positions[SEARCH_BLOCK];
        const int64_t count = smaller(SEARCH_BLOCK, end - first);
        float *row = (float *)job->result->data + first * width;
        key_index_find(job->prepared, &job->operands[1], job->operands, first, count, positions);
        memset(row, 0, (size_t)(count * width) * sizeof *row);
        for (int64_t i = 0; i < count; i++, row += width) {
            if (positions[i] < width) {
                row[positions[i]] = 1;
            } else {
                has_unknown = true;
            }
        }
    }
    if (has_unknown) {
        atomic_store(&shared->has_unknown, true);
    }
}

static onr_status encode_categories(const host_call *job)
{
    const onr_tensor *x = &job->operands[0];
    const onr_tensor *categories = &job->operands[1];
    encoding shared = {.job = job};
    run_ranges(job->workers, x->count, SEARCH_COST + categories->count, encode_range, &shared);
    for (int64_t i = 0; !job->integers[0] && shared.has_unknown && i < x->count; i++) {
        uint32_t position = 0;
        key_index_find(job->prepared, categories, x, i, 1, &position);
        if (position == categories->count) {
            return fail(ONR_ERROR_ARGUMENT,
                        "element %" PRId64 " of the input is no known category, and zeros is 0", i);
        }
    }
    return ONR_OK;
}

static value one_hot_encoder(const call *c)
{
    static const host_function encoder = {"one_hot", encode_categories, index_second_operand,
                                          memory_free};
    value x = input(c, 0);
    x = x->type == ONR_TYPE_STRING ? x : ir_cast(x, ONR_TYPE_INT64);
    value categories = required_list(c, CHOICES("cats_strings", "cats_int64s"));
    if (!require_searchable(x, categories)) {
        return &c->graph->invalid;
    }
    shape s = x->shape;
    shape_append(c->graph, &s, categories->shape.sizes[0]);
    return ir_host_call(c->graph, &(host_request){&encoder, ONR_TYPE_FLOAT32, &s,
                                                  HOST_OPERANDS(x, categories),
                                                  HOST_INTEGERS(flag_attribute(c, "zeros", true))});
}

const operator_row ml_label_operators[] = {
    {CLASSICAL("CategoryMapper", 1, ANY_TYPE, 1, 1, category_mapper), NO_DERIVATIVE,
     ATTRIBUTES(INTS("cats_int64s"), STRINGS("cats_strings"), INT("default_int64"),
                STRING("default_string"))},
    {CLASSICAL("LabelEncoder", 1, ANY_TYPE, 1, 1, label_encoder), NO_DERIVATIVE,
     ATTRIBUTES(STRINGS("classes_strings", .before = 2), INT("default_int64"),
                STRING("default_string"), FLOAT("default_float", .since = 2),
                FLOATS("keys_floats", .since = 2), INTS("keys_int64s", .since = 2),
                STRINGS("keys_strings", .since = 2), FLOATS("values_floats", .since = 2),
                INTS("values_int64s", .since = 2), STRINGS("values_strings", .since = 2),
                TENSOR("default_tensor", .since = 4), TENSOR("keys_tensor", .since = 4),
                TENSOR("values_tensor", .since = 4))},
    {CLASSICAL("OneHotEncoder", 1, ANY_TYPE, 1, 1, one_hot_encoder), NO_DERIVATIVE,
     ATTRIBUTES(INTS("cats_int64s"), STRINGS("cats_strings"), INT("zeros"))},
    {0},
};
