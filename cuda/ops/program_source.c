/* Writes the text of a fused group, from the formulas of graph/ops/pointwise.def. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/tensor/types.h"
#include "cuda/ops/program.h"
#include "graph/build.h"

enum {
    KEPT_VIEW = 1,
    /* An anchor's four operands and two coordinates, a reduction, and a bias in another type. A
     * group that keeps a member has fewer inputs. */
    SPARE_VIEWS = 8
};

_Static_assert(MAX_PROGRAM_VIEWS >=
                   2 + MAX_DEVICE_GROUP_MEMBERS * (MAX_POINTWISE_OPERANDS - 1) + SPARE_VIEWS,
               "a fused group must have room for all its inputs");

static const struct {
    const char *real;
    const char *integer;
} formulas[POINTWISE_COUNT] = {
#define ROW(id, name, operand_count, typing, scalars, real, integer) [OP_##id] = {#real, #integer},
#include "graph/ops/pointwise.def"
#undef ROW
};

/* ---- Views ---- */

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

int program_add_view(program_builder *b, value x, placement p)
{
    b->values[b->count] = x;
    b->placements[b->count] = p;
    b->input_end = x ? b->count + 1 : b->input_end;
    return b->count++;
}

static void add_input(program_builder *b, value x)
{
    const group *fused = b->fused;
    double real = 0;
    if (x != fused->anchor && find_value(fused->members, 0, fused->member_count, x) < 0 &&
        !is_literal(x, &real) && find_value(b->values, b->first_input, b->count, x) < 0) {
        program_add_view(b, x, cuda_operand(b->lowering, x));
    }
}

void program_open(program_builder *b, lowering *l, const group *fused)
{
    const int results =
        !fused->is_only_reduced + (fused->kept != NULL) + (fused->reduction != NULL);
    *b = (program_builder){
        l,
        fused,
        {.result_count = results, .reduction = (short)(fused->reduction ? results - 1 : -1)},
        .first_input = results,
        .input_end = results,
        .count = results};
    for (int i = 0; i < fused->member_count; i++) {
        for (int j = 0; j < fused->members[i]->is.operand_count; j++) {
            add_input(b, operand(fused->members[i], j));
        }
    }
    if (fused->member_count == 0) {
        add_input(b, fused->result);
    }
}

static bool is_single(const placement *p)
{
    bool is_one_element = true;
    for (int axis = 0; axis < p->shape.rank; axis++) {
        is_one_element &=
            dim_is_always(p->shape.sizes[axis], 1) || dim_is_always(p->strides[axis], 0);
    }
    return is_one_element;
}

/* Where the result is not stored, an input stands for its shape, or else a view of nothing. */
static int find_lead(program_builder *b)
{
    const shape *whole = &b->fused->result->shape;
    for (int i = b->first_input; i < b->input_end; i++) {
        if (shapes_identical(&b->placements[i].shape, whole) && !is_single(&b->placements[i])) {
            return i;
        }
    }
    placement outline = b->placements[b->made.reduction];
    outline.shape = *whole;
    for (int axis = 0; axis < whole->rank; axis++) {
        outline.strides[axis] = outline.offset;
    }
    return program_add_view(b, NULL, outline);
}

void program_place_results(program_builder *b, const axis_order *order)
{
    const group *fused = b->fused;
    const axis_order chosen =
        order ? *order
              : order_like_operands(&fused->result->shape, b->placements + b->first_input,
                                    b->input_end - b->first_input);
    if (fused->reduction) {
        b->placements[b->made.reduction] =
            lower_result(b->lowering, lower_take_narrowing(b->lowering, fused->reduction), &chosen);
    }
    if (fused->kept) {
        b->placements[KEPT_VIEW] = lower_result(b->lowering, fused->kept, &chosen);
    }
    if (fused->is_only_reduced) {
        b->made.lead = (short)find_lead(b);
    } else {
        b->placements[0] = lower_result(b->lowering, fused->result, &chosen);
    }
}

int program_pack_for(const placement *placements, int count)
{
    bool has_halves = false;
    bool has_doubles = false;
    for (int i = 0; i < count; i++) {
        has_halves |= !is_single(&placements[i]) && onr_type_size(placements[i].type) == 2;
        has_doubles |= !is_single(&placements[i]) && onr_type_size(placements[i].type) >= 8;
    }
    return WIDEST_ACCESS / (has_halves && !has_doubles ? 2 : 4);
}

/* ---- Members ---- */

bool program_scales_sums(const group *fused)
{
    value x = fused->anchor;
    if (!x || x->is.op != OP_MATMUL || x->type != ONR_TYPE_FLOAT16 || fused->member_count == 0) {
        return false;
    }
    value first = fused->members[0];
    double factor = 0;
    return first->is.op == OP_MULTIPLY && (operand(first, 0) == x || operand(first, 1) == x) &&
           is_literal(operand(first, operand(first, 0) == x), &factor) && fabs(factor) < 1;
}

/* By its bits, which are exact for any number and in any locale. */
static void write_real(text *out, double real)
{
    uint64_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    text_print(out, "__longlong_as_double(0x%" PRIx64 "ULL)", bits);
}

static void write_input(text *out, const program_builder *b, int index)
{
    const onr_type stored = b->placements[index].type;
    const bool is_narrower = stored != b->values[index]->type;
    if (is_narrower) {
        text_print(out, "as<%s>::widen", code_type_name(stored));
    }
    text_print(out, is_single(&b->placements[index]) ? "(input%d)" : "(input%d.at[i])", index);
}

static void write_element(text *out, const program_builder *b, value x)
{
    double real = 0;
    const int member = find_value(b->fused->members, 0, b->fused->member_count, x);
    const int input = find_value(b->values, b->first_input, b->input_end, x);
    if (member >= 0) {
        text_print(out, "member%d", member);
    } else if (input >= 0) {
        write_input(out, b, input);
    } else if (is_literal(x, &real)) {
        text_print(out, "as<%s>::from(", code_type_name(x->type));
        write_real(out, real);
        text_print(out, ")");
    } else {
        text_print(out, "as<%s>::from(anchors.at[i])", code_type_name(x->type));
    }
}

/* In the wide type that it is computed in. */
static void write_operand(text *out, const program_builder *b, value x)
{
    if (x == b->fused->anchor && program_scales_sums(b->fused) &&
        find_value(b->values, b->first_input, b->input_end, x) < 0) {
        text_print(out, "anchors.at[i]");
        return;
    }
    text_print(out, "as<%s>::widen(", code_type_name(x->type));
    write_element(out, b, x);
    text_print(out, ")");
}

static void write_formula(text *out, const program_builder *b, value x)
{
    const onr_type type = operand(x, 0)->type;
    text_print(out, "[&] {\n        typedef as<%s>::wide number;\n", code_type_name(type));
    for (int i = 0; i < x->is.operand_count; i++) {
        text_print(out, "        [[maybe_unused]] const number %c = ", "xyz"[i]);
        write_operand(out, b, operand(x, i));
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
static void write_member(text *out, const program_builder *b, value x)
{
    if (x->is.op == OP_WHERE) {
        write_operand(out, b, operand(x, 0));
        text_print(out, " ? ");
        write_element(out, b, operand(x, 1));
        text_print(out, " : ");
        write_element(out, b, operand(x, 2));
        return;
    }
    text_print(out, x->is.op == OP_BIT_CAST ? "same_bits<%s>(" : "as<%s>::from(",
               code_type_name(x->type));
    if (x->is.op == OP_BIT_CAST) {
        write_element(out, b, operand(x, 0));
    } else if (x->is.op == OP_CAST) {
        write_operand(out, b, operand(x, 0));
    } else {
        write_formula(out, b, x);
    }
    text_print(out, ")");
}

/* Each member has its own type, as it would in memory. */
static void write_members(text *out, const program_builder *b)
{
    for (int i = 0; i < b->fused->member_count; i++) {
        value x = b->fused->members[i];
        text_print(out, "    const %s member%d = ", code_type_name(x->type), i);
        write_member(out, b, x);
        text_print(out, "; /* %s */\n", opcode_name(x->is.op));
        if (x == b->fused->kept) {
            text_print(out, "    kept.at[i] = member%d;\n", i);
        }
    }
    text_print(out, "    results.at[i] = ");
    write_element(out, b, b->fused->result);
    text_print(out, ";\n");
}

/* ---- The whole ---- */

void program_write(text *out, program_builder *b, int coordinate_count)
{
    program *p = &b->made;
    p->view_count = b->count + coordinate_count;
    p->pack = p->pack ? p->pack : program_pack_for(b->placements, b->count);
    declare_views(out, p->view_count, b->placements, b->count);
    declare_number(out, "PACK", p->pack);
    declare_type(out, "result_element", b->fused->result->type);
    text_print(out,
               "%sinline pack<result_element, PACK> finish(const place &at, "
               "const pack<float, PACK> &anchors)\n{\n",
               source_of_program);
    for (int i = b->first_input; i < b->input_end; i++) {
        /* A bit cast's second operand gives only the type. */
        text_print(out,
                   is_single(&b->placements[i])
                       ? "[[maybe_unused]] const auto input%d = *(const view_type<%d> "
                         "*)at.views[%d].data;\n"
                       : "const auto input%d = at.read<view_type<%d>>(%d);\n",
                   i, i, i);
    }
    if (b->fused->kept) {
        text_print(out, "pack<view_type<%d>, PACK> kept;\n", KEPT_VIEW);
    }
    text_print(out, "pack<result_element, PACK> results;\n"
                    "#pragma unroll\nfor (int i = 0; i < PACK; i++) {\n");
    write_members(out, b);
    text_print(out, "}\n");
    if (b->fused->kept) {
        text_print(out, "at.write(%d, kept);\n", KEPT_VIEW);
    }
    text_print(out, "%sreturn results;\n}\n",
               b->fused->is_only_reduced ? "" : "at.write(0, results);\n");
}

void program_declare_reduction(text *out, value reduction, int index)
{
    const opcode op = reduction->is.op;
    const bool finds_index = op == OP_ARG_MINIMUM || op == OP_ARG_MAXIMUM;
    declare_number(out, "REDUCTION", index);
    declare_bool(out, "SUMS", op == OP_REDUCE_SUM || op == OP_REDUCE_MEAN);
    declare_bool(out, "AVERAGES", op == OP_REDUCE_MEAN);
    declare_bool(out, "MULTIPLIES", op == OP_REDUCE_PRODUCT);
    declare_bool(out, "WANTS_LEAST", op == OP_REDUCE_MINIMUM || op == OP_ARG_MINIMUM);
    declare_bool(out, "FINDS_INDEX", finds_index);
    declare_bool(out, "LAST_WINS", finds_index && reduction->is.integers[1]);
}

program program_start_fixed(text *source, const placement *placements, int count, int result_count)
{
    const program p = {.view_count = count,
                       .result_count = result_count,
                       .pack = program_pack_for(placements, count),
                       .reduction = -1};
    declare_views(source, count, placements, count);
    declare_number(source, "PACK", p.pack);
    text_print(source, "%s", source_of_program);
    return p;
}

void program_write_evaluate(text *out)
{
    text_print(out, "inline auto evaluate(const arguments &, const place &at)\n"
                    "{\n    return finish(at, {});\n}\n");
}

void program_close(program_builder *b, const char *name, text *source)
{
    value reduction = b->fused->reduction;
    if (reduction) {
        program_declare_reduction(source, reduction, b->made.reduction);
    }
    b->made.function = code_offer(b->lowering, b->fused->result, name, source,
                                  reduction ? source_of_reduce : source_of_pointwise);
}
