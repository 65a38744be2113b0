/* Cast, CastLike and BitCast. */
#include "base/tensor/number_text.h"
#include "base/tensor/types.h"
#include "graph/ops/host/call.h"
#include "onnx/load/tensor_proto.h"
#include "onnx/trace/call.h"

static onr_status print_numbers(const host_call *work)
{
    char *room = host_allocate(work, (size_t)work->result->count, NUMBER_TEXT_BYTES);
    return room ? numbers_to_strings(work->operands, work->result->data, room) : fail_memory();
}

static onr_status parse_numbers(const host_call *work)
{
    return strings_to_numbers(work->operands, work->result->type, work->result->data);
}

static const host_function number_printer = {"numbers_to_strings", .run = print_numbers};
static const host_function number_parser = {"strings_to_numbers", .run = parse_numbers};

static value by_host(const host_function *function, value x, onr_type type)
{
    return ir_host_call(x->graph, &(host_request){function, type, &x->shape, HOST_OPERANDS(x)});
}

/* A cast finds the nearest power of two, and rounding up or down gives that or its neighbour. The
 * smallest is subnormal in float32, so this works in float64. */
static value to_power_of_two(const call *c, value x)
{
    enum {
        UP,
        DOWN,
        NEAREST
    };
    const int mode = choice_attribute(c, "round_mode", CHOICES("up", "down", "nearest"));
    const onr_type type = ONR_TYPE_FLOAT8E8M0;
    x = ir_unary(OP_ABS, ir_cast(x, ONR_TYPE_FLOAT64));
    x = flag_attribute(c, "saturate", true) ? clamp_to_type(x, type) : x;
    if (mode == NEAREST) {
        return ir_cast(x, type);
    }
    value nearest = ir_cast(ir_cast(x, type), x->type);
    value is_on_wrong_side =
        mode == UP ? ir_binary(OP_LESS, nearest, x) : ir_binary(OP_LESS, x, nearest);
    return ir_cast(ir_where(is_on_wrong_side, ir_times(nearest, mode == UP ? 2 : 0.5), nearest),
                   type);
}

static value converted(const call *c, onr_type type)
{
    value x = input(c, 0);
    if (type == ONR_TYPE_STRING && type_is_convertible(x->type)) {
        return by_host(&number_printer, x, type);
    }
    if (x->type == ONR_TYPE_STRING && type_is_convertible(type)) {
        x = by_host(&number_parser, x, type_is_compact_float(type) ? ONR_TYPE_FLOAT64 : type);
    }
    if (type == ONR_TYPE_FLOAT8E8M0) {
        return to_power_of_two(c, x);
    }
    if (type_is_float8(type) && flag_attribute(c, "saturate", true)) {
        x = clamp_to_type(x->type == ONR_TYPE_BOOL ? ir_cast(x, ONR_TYPE_FLOAT32) : widened(x),
                          type);
    }
    return ir_round(x, type);
}

/* Before opset 6 the type was given by its name. */
static value cast(const call *c)
{
    if (c->opset >= 6) {
        return converted(c, type_attribute(c, "to", ONR_TYPE_UNDEFINED));
    }
    const char *name = find_attribute(c, "to")->string;
    const ProtobufCEnumValue *type = protobuf_c_enum_descriptor_get_value_by_name(
        &onnx__tensor_proto__data_type__descriptor, name);
    if (!type) {
        return graph_fail(c->graph, "\"%.100s\" is not an element type", name);
    }
    return converted(c, checked_type(c, type->value));
}

static value cast_like(const call *c)
{
    return converted(c, input(c, 1)->type);
}

/* Kernels rely on a bool being 0 or 1, so any other byte becomes 1. */
static value bit_cast(const call *c)
{
    value x = input(c, 0);
    const onr_type type = type_attribute(c, "to", ONR_TYPE_UNDEFINED);
    if (type == x->type && type != ONR_TYPE_STRING) {
        return x;
    }
    value like = ir_number(c->graph, type == ONR_TYPE_BOOL ? ONR_TYPE_UINT8 : type, 0);
    return ir_cast(ir_binary(OP_BIT_CAST, x, like), type);
}

/* These concern only the 8-bit floats. */
#define FLOAT8_ROUNDING INT("saturate", .since = 19), STRING("round_mode", .since = 24)

const operator_row cast_operators[] = {
    {OPERATOR("BitCast", 26, ANY_TYPE, 1, 1, bit_cast), NO_DERIVATIVE,
     ATTRIBUTES(INT("to", REQUIRED))},
    {OPERATOR("Cast", 1, ANY_TYPE, 1, 1, cast),
     ATTRIBUTES(STRING("to", .before = 6, REQUIRED), INT("to", .since = 6, REQUIRED),
                FLOAT8_ROUNDING)},
    {OPERATOR("CastLike", 15, ANY_TYPE, 2, 2, cast_like), .settings = INPUT(1),
     ATTRIBUTES(FLOAT8_ROUNDING)},
    {0},
};
