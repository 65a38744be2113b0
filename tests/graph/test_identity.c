/* Interning: which nodes are one, which share a plan, and how errors stick. */
#include "graph/computation.h"
#include "graph/ops/window.h"
#include "tests/graph/workbench.h"

static text structure_of(value x)
{
    computation copy;
    extraction links;
    text key = {0};
    REQUIRE_OK(computation_extract(x->graph, &x, 1, NULL, NULL, &copy, &links));
    computation_write(&key, &copy);
    computation_free(&copy);
    extraction_free(&links);
    return key;
}

static bool share_a_key(value a, value b)
{
    text first = structure_of(a);
    text second = structure_of(b);
    bool is_shared = text_equal(&first, &second);
    text_free(&first);
    text_free(&second);
    return is_shared;
}

static void check_distinct(value a, value b)
{
    CHECK_THAT(a != b, "two %s nodes are one", opcode_name(a->is.op));
    CHECK_THAT(!share_a_key(a, b), "two %s nodes share a key", opcode_name(a->is.op));
}

TEST(identity, building_a_node_twice_gives_one_node)
{
    graph *g = workbench_open();
    value x = INPUT(g, 2, 3);
    value first = ir_add(ir_unary(OP_SELU, x), ir_scalar(x, 2));
    size_t count = g->nodes.count;
    CHECK(ir_add(ir_unary(OP_SELU, x), ir_scalar(x, 2)) == first);
    CHECK_EQUAL(g->nodes.count, count);
}

TEST(identity, each_scalar_of_each_pointwise_row_counts)
{
    graph *g = workbench_open();
    value x = INPUT(g, 4);
    int checked = 0;
    for (opcode op = 0; op < POINTWISE_COUNT; op++) {
        for (int i = 0; i < pointwise_rows[op].scalar_count; i++) {
            double scalars[MAX_POINTWISE_SCALARS] = {1, 1};
            value plain = ir_pointwise(op, (value[]){x, x}, scalars);
            scalars[i] = 1 + 0x1p-40;
            check_distinct(plain, ir_pointwise(op, (value[]){x, x}, scalars));
            checked++;
        }
    }
    CHECK(checked >= 13);
}

TEST(identity, each_part_of_a_window_counts)
{
    graph *g = workbench_open();
    value x = INPUT(g, 1, 2, 9);
    dim zero = dim_constant(g->dims, 0);
    const window plain = {1, 1, {2}, {1}, {1}, {zero}, {zero}};
    window changed[5] = {plain, plain, plain, plain, plain};
    changed[0].kernel[0]++;
    changed[1].strides[0]++;
    changed[2].dilations[0]++;
    changed[3].pads_before[0] = g->dims->one;
    changed[4].pads_after[0] = g->dims->one;
    for (size_t i = 0; i < COUNT_OF(changed); i++) {
        check_distinct(ir_max_pool(x, &plain), ir_max_pool(x, &changed[i]));
    }
}

TEST(identity, small_constants_count_by_contents_and_weights_by_identity)
{
    graph *g = workbench_open();
    const int64_t small = 4;
    const int64_t large = 400;
    CHECK(patterned_weight(g, 1, &small, 0) == patterned_weight(g, 1, &small, 0));
    check_distinct(patterned_weight(g, 1, &small, 0), patterned_weight(g, 1, &small, 1));
    check_distinct(patterned_weight(g, 1, &large, 0), patterned_weight(g, 1, &large, 0));
    check_distinct(ir_number(g, ONR_TYPE_FLOAT32, 0.0), ir_number(g, ONR_TYPE_FLOAT32, -0.0));
    check_distinct(ir_number(g, ONR_TYPE_FLOAT32, 0), ir_integer(g, ONR_TYPE_INT32, 0));
}

TEST(identity, a_structure_is_the_same_whatever_its_symbols_are_worth)
{
    graph *g = workbench_open();
    value short_one = ir_unary(OP_RELU, SYMBOLIC_INPUT(g, size_symbol(g, "a", 3)));
    value long_one = ir_unary(OP_RELU, SYMBOLIC_INPUT(g, size_symbol(g, "b", 50)));
    CHECK(share_a_key(short_one, long_one));
    check_distinct(short_one, ir_unary(OP_RELU, INPUT(g, 3)));
}

TEST(identity, the_first_error_sticks_with_its_node)
{
    graph *g = workbench_open();
    value x = INPUT(g, 2, 3);
    graph_set_origin(g, &(origin){"first", "Add"});
    value broken = ir_add(x, INPUT(g, 4));
    graph_set_origin(g, &(origin){"second", "MatMul"});
    CHECK(ir_softmax(ir_matmul(broken, x), 7) == &g->invalid);
    CHECK_EQUAL(graph_status(g), ONR_ERROR_FORMAT);
    CHECK_STRING(onr_last_error(),
                 "node \"first\" (Add): the shapes [2,3] and [4] do not broadcast");
}

TEST(identity, a_clash_of_dynamic_sizes_is_blamed_on_the_input)
{
    graph *g = workbench_open();
    (void)ir_add(SYMBOLIC_INPUT(g, size_symbol(g, "n", 3)), INPUT(g, 4));
    CHECK_EQUAL(graph_status(g), ONR_ERROR_INPUT);
}

TEST(identity, shape_arithmetic_leaves_dims_and_no_nodes_to_run)
{
    graph *g = workbench_open();
    value x = SYMBOLIC_INPUT(g, size_symbol(g, "batch", 2), size_symbol(g, "length", 7));
    value sizes = ir_sizes(g, 2, x->shape.sizes);
    value last = ir_gather(sizes, 0, 1, &(value){ir_integer(g, ONR_TYPE_INT64, -1)});
    value parts[] = {ir_unsqueeze(ir_add(last, last), 1), ir_reduce(OP_REDUCE_PRODUCT, sizes, 1)};
    dim found[SMALL_CONSTANT_ELEMENTS];
    REQUIRE(ir_known_sizes(ir_concat(2, parts, 0), found) == 2);
    CHECK(found[0] == dim_times(x->shape.sizes[1], 2));
    CHECK(found[1] == element_count(x));
}

TEST(identity, small_string_constants_count_by_their_text)
{
    graph *g = workbench_open();
    value constants[3];
    for (int i = 0; i < 3; i++) {
        onr_tensor *tensor = NULL;
        REQUIRE_OK(onr_tensor_create(ONR_TYPE_STRING, 0, NULL, &tensor));
        REQUIRE_OK(onr_tensor_set_string(tensor, 0, i < 2 ? "same" : "sane", 4));
        constants[i] = ir_constant(g, tensor);
        onr_tensor_release(tensor);
    }
    CHECK(constants[0] == constants[1]);
    CHECK(constants[0] != constants[2]);
}
