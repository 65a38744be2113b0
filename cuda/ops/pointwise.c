/* Fused pointwise groups and copies: one kernel, whose body is generated from
 * graph/ops/pointwise.def. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "cuda/ops/families.h"
#include "graph/build.h"

_Static_assert(MAX_POINTWISE_VIEWS >= 2 + MAX_GROUP_MEMBERS * (MAX_POINTWISE_OPERANDS - 1),
               "a fused group must have room for all its inputs");

static size_t bind_pointwise(const kernel_call *call)
{
    pointwise_arguments *arguments = call->state;
    loops_merge(call->views, call->view_count, axes_between(0, call->views->rank), &arguments->over,
                arguments->views);
    return 0;
}

static onr_status run_pointwise(const kernel_call *call)
{
    pointwise_arguments *arguments = call->state;
    loops_set_pointers(call->views, call->view_count, arguments->views);
    return queue_launch_elements(call, function_of(call),
                                 divide_up(arguments->over.count, POINTWISE_ELEMENTS), arguments);
}

static const kernel pointwise_kernel = {"pointwise", sizeof(pointwise_arguments), bind_pointwise,
                                        .run = run_pointwise};
static const kernel copy_kernel = {"copy", sizeof(pointwise_arguments), bind_pointwise,
                                   .run = run_pointwise};

/* ---- Generating the kernel ---- */

static const struct {
    const char *real;
    const char *integer;
} formulas[POINTWISE_COUNT] = {
#define ROW(id, name, operand_count, typing, scalars, real, integer) [OP_##id] = {#real, #integer},
#include "graph/ops/pointwise.def"
#undef ROW
};

/* The views of a step. The first is the result. */
typedef struct pointwise_views {
    int count;
    value values[MAX_POINTWISE_VIEWS];
    placement placements[MAX_POINTWISE_VIEWS];
} pointwise_views;

static bool is_single(const placement *p)
{
    bool is_one_element = true;
    for (int axis = 0; axis < p->shape.rank; axis++) {
        is_one_element &=
            dim_is_always(p->shape.sizes[axis], 1) || dim_is_always(p->strides[axis], 0);
    }
    return is_one_element;
}

/* Ends inside compute(), whose body the caller writes. */
static void write_inputs(text *out, const placement *placements, int count)
{
    declare_number(out, "VIEWS", count);
    declare_type(out, "result_element", placements[0].type);
    text_print(out, "struct inputs {\n");
    for (int i = 1; i < count; i++) {
        text_print(out, "    %s input%d;\n", code_type_name(placements[i].type), i);
    }
    text_print(out, "};\ninline inputs fetch(const strided *views, const i64 *offsets)\n{\n"
                    "    return {\n");
    for (int i = 1; i < count; i++) {
        text_print(out, "        ((const %s *)views[%d].data)[", code_type_name(placements[i].type),
                   i);
        if (is_single(&placements[i])) {
            text_print(out, "0],\n");
        } else {
            text_print(out, "offsets[%d]],\n", i);
        }
    }
    text_print(out, "    };\n}\ninline result_element compute(const inputs &in)\n{\n");
}

/* By its bits, which are exact for any number and in any locale. */
static void write_real(text *out, double real)
{
    uint64_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    text_print(out, "__longlong_as_double(0x%" PRIx64 "ULL)", bits);
}

/* A double holds every small integer exactly. */
static bool is_literal(value x, double *real)
{
    return ir_known_scalar(x, real) && (onr_type_is_floating(x->type) || fabs(*real) < 0x1p53);
}

static int find_value(const value *values, int first, int end, value x)
{
    for (int i = first; i < end; i++) {
        if (values[i] == x) {
            return i;
        }
    }
    return -1;
}

static void write_element(text *out, const group *fused, const pointwise_views *views, value x)
{
    double real = 0;
    const int member = find_value(fused->members, 0, fused->member_count, x);
    if (member >= 0) {
        text_print(out, "member%d", member);
    } else if (is_literal(x, &real)) {
        text_print(out, "as<%s>::from(", code_type_name(x->type));
        write_real(out, real);
        text_print(out, ")");
    } else {
        text_print(out, "in.input%d", find_value(views->values, 1, views->count, x));
    }
}

/* In the wide type that it is computed in. */
static void write_operand(text *out, const group *fused, const pointwise_views *views, value x)
{
    text_print(out, "as<%s>::widen(", code_type_name(x->type));
    write_element(out, fused, views, x);
    text_print(out, ")");
}

static void write_formula(text *out, const group *fused, const pointwise_views *views, value x)
{
    const onr_type type = operand(x, 0)->type;
    text_print(out, "[&] {\n        typedef as<%s>::wide number;\n", code_type_name(type));
    for (int i = 0; i < x->is.operand_count; i++) {
        text_print(out, "        [[maybe_unused]] const number %c = ", "xyz"[i]);
        write_operand(out, fused, views, operand(x, i));
        text_print(out, ";\n");
    }
    for (int i = 0; i < x->is.double_count; i++) {
        text_print(out, "        const number %c = ", "ab"[i]);
        write_real(out, x->is.doubles[i]);
        text_print(out, ";\n");
    }
    text_print(out, "        return (number)(%s);\n    }()",
               onr_type_is_floating(type) ? formulas[x->is.op].real : formulas[x->is.op].integer);
}

/* Where and BitCast move an element as it is, whatever its type. */
static void write_member(text *out, const group *fused, const pointwise_views *views, value x)
{
    if (x->is.op == OP_WHERE) {
        write_operand(out, fused, views, operand(x, 0));
        text_print(out, " ? ");
        write_element(out, fused, views, operand(x, 1));
        text_print(out, " : ");
        write_element(out, fused, views, operand(x, 2));
        return;
    }
    text_print(out, x->is.op == OP_BIT_CAST ? "same_bits<%s>(" : "as<%s>::from(",
               code_type_name(x->type));
    if (x->is.op == OP_BIT_CAST) {
        write_element(out, fused, views, operand(x, 0));
    } else if (x->is.op == OP_CAST) {
        write_operand(out, fused, views, operand(x, 0));
    } else {
        write_formula(out, fused, views, x);
    }
    text_print(out, ")");
}

/* Each member has its own type, as it would in memory. */
static void write_members(text *out, const group *fused, const pointwise_views *views)
{
    for (int i = 0; i < fused->member_count; i++) {
        value x = fused->members[i];
        text_print(out, "    const %s member%d = ", code_type_name(x->type), i);
        write_member(out, fused, views, x);
        text_print(out, "; /* %s */\n", opcode_name(x->is.op));
    }
    text_print(out, "    return member%d;\n}\n", fused->member_count - 1);
}

/* ---- Lowering ---- */

static void add_input(lowering *l, const group *fused, pointwise_views *views, value x)
{
    double real = 0;
    if (find_value(fused->members, 0, fused->member_count, x) < 0 && !is_literal(x, &real) &&
        find_value(views->values, 1, views->count, x) < 0) {
        views->values[views->count] = x;
        views->placements[views->count++] = lower_operand(l, x);
    }
}

void cuda_lower_pointwise(lowering *l, const group *fused)
{
    value x = fused->result;
    pointwise_views views = {.count = 1};
    for (int i = 0; i < fused->member_count; i++) {
        for (int j = 0; j < fused->members[i]->is.operand_count; j++) {
            add_input(l, fused, &views, operand(fused->members[i], j));
        }
    }
    const axis_order order = order_like_operands(&x->shape, views.placements + 1, views.count - 1);
    views.placements[0] = lower_result(l, x, &order);
    text body = {0};
    write_inputs(&body, views.placements, views.count);
    write_members(&body, fused, &views);
    cuda_emit(l, &pointwise_kernel, x, code_add(l, x, "pointwise", &body, source_of_pointwise),
              views.placements, views.count);
}

void cuda_emit_copy(lowering *l, value x, const placement *target, const placement *source)
{
    const placement pair[] = {*target, *source};
    placement as_bits[] = {*target, *source};
    as_bits[0].type = code_bits_type(target->type);
    as_bits[1].type = as_bits[0].type;
    text body = {0};
    write_inputs(&body, as_bits, 2);
    text_print(&body, "    return in.input1;\n}\n");
    cuda_emit(l, &copy_kernel, x, code_add(l, x, "copy", &body, source_of_pointwise), pair, 2);
}
