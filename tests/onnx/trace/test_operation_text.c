/* Operators that are given as text. */
#include <math.h>

#include "onnx/trace/apply.h"
#include "onnx/trace/attribute_text.h"
#include "tests/harness.h"

static arena memory;

/* Valid until the next call. */
static const attribute *parsed(const char *operator_name, const char *characters, const char *name)
{
    arena_free(&memory);
    onnx_node n = {.row = operator_find("", operator_name), .opset = 22};
    attribute_list list;
    REQUIRE_OK(attributes_from_text(&memory, &n, characters, &list));
    const attribute *found = attribute_find(list, name);
    REQUIRE(found);
    return found;
}

TEST(operation_text, a_value_takes_the_type_of_its_rule)
{
    CHECK_NEAR(parsed("Elu", "alpha=2", "alpha")->floats[0], 2, 0);
    CHECK_NEAR(parsed("Selu", " alpha = 1\n\tgamma=-2.5e-1 ", "gamma")->floats[0], -0.25, 0);
    CHECK_NEAR(parsed("Elu", "alpha=-inf", "alpha")->floats[0], -INFINITY, 0);
    CHECK_EQUAL(parsed("Cast", "to=float64", "to")->integers[0], ONR_TYPE_FLOAT64);
    CHECK_EQUAL(parsed("ReduceSum", "keepdims=false", "keepdims")->integers[0], 0);
    CHECK_EQUAL(parsed("Trilu", "upper=true", "upper")->integers[0], 1);
    CHECK_EQUAL(parsed("Transpose", "perm=[]", "perm")->count, 0);
    CHECK_STRING(parsed("Pad", "mode=edge", "mode")->string, "edge");
    CHECK_STRING(parsed("Pad", "mode='a =b'", "mode")->string, "a =b");

    const attribute *list = parsed("MaxPool", "ceil_mode=1 pads=[ 0, -1,2 ] strides=[3]", "pads");
    REQUIRE(list->count == 3);
    CHECK(list->integers[0] == 0 && list->integers[1] == -1 && list->integers[2] == 2);

    list = parsed("StringNormalizer", "stopwords=[a, 'b,]' ,\"\"] locale=C", "stopwords");
    REQUIRE(list->count == 3);
    CHECK_STRING(list->strings[0].bytes, "a");
    CHECK_STRING(list->strings[1].bytes, "b,]");
    CHECK_EQUAL(list->strings[2].size, 0);

    const onr_tensor *tensor = parsed("Constant", "value=int8:[3,-4]", "value")->tensor;
    REQUIRE(tensor->type == ONR_TYPE_INT8 && tensor->rank == 1 && tensor->shape[0] == 2);
    CHECK_EQUAL(tensor_integer(tensor, 1), -4);
    tensor = parsed("Constant", "value=1.5", "value")->tensor;
    REQUIRE(tensor->type == ONR_TYPE_FLOAT32 && tensor->rank == 0);
    CHECK_NEAR(tensor_double(tensor, 0), 1.5, 0);
    arena_free(&memory);
}

TEST(operation_text, a_mistake_is_named)
{
    static const struct {
        const char *name;
        size_t input_count;
        const char *attributes;
        const char *message;
    } mistakes[] = {
        {"Rleu", 1, NULL, "unsupported operator: Rleu"},
        {"com.example::Relu", 1, NULL, "unsupported operator: com.example::Relu"},
        {"Swish", 1, NULL, "which opset 22 does not have"},
        {"ai.onnx::Relu", 2, NULL, "Relu: it has 2 inputs"},
        {"Concat", 2, NULL, "\"axis\" is missing"},
        {"Elu", 1, "beta=1", "unknown attribute \"beta\""},
        {"StringNormalizer", 1, "stopwords=[a b]", "a comma or a closing bracket"},
        {"StringNormalizer", 1, "stopwords=[a,", "needs a string"},
        {"Elu", 1, "alpha", "name=value"},
        {"Elu", 1, "=1", "name=value"},
        {"Elu", 1, "alpha=0,5", "name=value"},
        {"Elu", 1, "alpha=", "needs a number"},
        {"Elu", 1, "alpha=1x", "but has \"1x\""},
        {"Elu", 1, "alpha=1e39", "within range"},
        {"Elu", 1, "alpha=[1]", "needs a float"},
        {"Elu", 1, "alpha=1 alpha=1", "given twice"},
        {"Softmax", 1, "axis=1.5", "needs an integer"},
        {"Softmax", 1, "axis=9223372036854775808", "within range"},
        {"Transpose", 1, "perm=1", "a list in brackets"},
        {"Transpose", 1, "perm=[1,0", "closing bracket"},
        {"Transpose", 1, "perm=[1,", "needs an integer"},
        {"Gelu", 1, "approximate=\"tanh", "closing quote"},
        {"Gelu", 1, "approximate=", "needs a string"},
        {"Constant", 0, "value=uint8:256", "within range"},
        {"Constant", 0, "value=real:1", "an element type"},
        {"If", 1, "then_branch=x", "only in a model"},
        {"ai.onnx.preview.training::Gradient", 1, "y=x", "only in a model"},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        onnx_operation_text given = {.name = mistakes[i].name,
                                     .opset = 22,
                                     .attributes = mistakes[i].attributes,
                                     .input_count = mistakes[i].input_count,
                                     .output_count = 1};
        const onnx_operation *operation = NULL;
        CHECK_FAILS(onnx_operation_parse(&memory, &given, &operation), mistakes[i].message);
        CHECK(!operation);
    }
    arena_free(&memory);
}

TEST(operation_text, only_an_optional_input_may_be_left_out)
{
    const onnx_operation *operation = NULL;
    onnx_operation_text given = {.name = "Clip", .opset = 22, .input_count = 3, .output_count = 1};
    given.is_left_out = (const bool[]){false, true, false};
    CHECK_OK(onnx_operation_parse(&memory, &given, &operation));
    given.name = "Where";
    CHECK_FAILS(onnx_operation_parse(&memory, &given, &operation), "input 1 is required");
    arena_free(&memory);
}
