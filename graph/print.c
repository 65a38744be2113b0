#include "graph/print.h"

#include <inttypes.h>

#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"
#include "graph/ops/host/call.h"
#include "graph/ops/window.h"
#include "graph/rules.h"

enum {
    /* Dims share their parts, so one written out in full can be exponentially long. */
    DEEPEST_DIM = 8,
    MOST_ELEMENTS = 6
};

/* ---- Dims ---- */

static void print_nested(text *out, dim a, int depth);

static void print_sum(text *out, dim a, int depth)
{
    for (int i = 0; i < a->term_count; i++) {
        int64_t coefficient = a->terms[i].coefficient;
        if (coefficient == 1 || coefficient == -1) {
            text_print(out, "%s", coefficient < 0 ? "-" : (i ? "+" : ""));
        } else {
            text_print(out, i ? "%+" PRId64 "*" : "%" PRId64 "*", coefficient);
        }
        print_nested(out, a->terms[i].factor, depth + 1);
    }
    if (a->number != 0 || a->term_count == 0) {
        text_print(out, a->term_count ? "%+" PRId64 : "%" PRId64, a->number);
    }
}

/* Names come from files, so only the characters of an identifier are shown as they are. */
static void print_symbol(text *out, const char *name)
{
    for (; *name; name++) {
        bool is_plain = (*name >= '0' && *name <= '9') || *name == '.' ||
                        ((*name | 0x20) >= 'a' && (*name | 0x20) <= 'z');
        text_append(out, is_plain ? name : "_", 1);
    }
}

static void print_nested(text *out, dim a, int depth)
{
    static const char *const openings[] = {[DIM_PRODUCT] = "",
                                           [DIM_QUOTIENT] = "div(",
                                           [DIM_MINIMUM] = "min(",
                                           [DIM_MAXIMUM] = "max("};
    if (a->kind == DIM_SYMBOL) {
        print_symbol(out, a->table->symbols.items[a->number].name);
    } else if (depth > DEEPEST_DIM && !dim_is_constant(a)) {
        text_print(out, "...");
    } else if (a->kind == DIM_SUM) {
        print_sum(out, a, depth);
    } else {
        bool is_product = a->kind == DIM_PRODUCT;
        for (int i = 0; i < a->term_count; i++) {
            text_print(out, "%s", i == 0 ? openings[a->kind] : (is_product ? "*" : ","));
            print_nested(out, a->terms[i].factor, depth + 1);
        }
        text_print(out, "%s", is_product ? "" : ")");
    }
}

static void print_dim(text *out, dim a)
{
    print_nested(out, a, 0);
}

static void print_dims(text *out, int count, const dim *sizes)
{
    text_print(out, "[");
    for (int i = 0; i < count; i++) {
        text_print(out, "%s", i ? "," : "");
        print_dim(out, sizes[i]);
    }
    text_print(out, "]");
}

/* ---- Attributes ---- */

static void print_integers(text *out, const char *label, int count, const int64_t *integers)
{
    text_print(out, " %s=", label);
    if (count == 1) {
        text_print(out, "%" PRId64, integers[0]);
    } else {
        text_print_sizes(out, count, integers);
    }
}

/* Its start, in characters that are safe in a line of text and in a Graphviz label. */
static void print_string(text *out, onr_string string)
{
    const size_t longest = 24;
    text_print(out, " '");
    for (size_t i = 0; i < string.size && i < longest; i++) {
        const char letter = string.bytes[i];
        const bool is_plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
        text_print(out, "%c", is_plain ? letter : '?');
    }
    text_print(out, "%s'", string.size > longest ? "..." : "");
}

static void print_elements(text *out, const onr_tensor *tensor)
{
    for (int64_t i = 0; tensor->count <= MOST_ELEMENTS && i < tensor->count; i++) {
        if (tensor->type == ONR_TYPE_STRING) {
            print_string(out, tensor_strings(tensor)[i]);
        } else if (type_holds_fractions(tensor->type) || tensor->type == ONR_TYPE_UINT64) {
            text_print(out, " %g", tensor_double(tensor, i));
        } else if (type_is_convertible(tensor->type)) {
            text_print(out, " %" PRId64, tensor_integer(tensor, i));
        }
    }
}

static void print_window(text *out, value x)
{
    window over = window_of(x);
    print_integers(out, "kernel", over.rank, over.kernel);
    print_integers(out, "strides", over.rank, over.strides);
    print_integers(out, "dilations", over.rank, over.dilations);
    text_print(out, " pads=");
    print_dims(out, 2 * over.rank, x->is.sizes);
    if (over.groups != 1) {
        print_integers(out, "groups", 1, &over.groups);
    }
}

static void print_reduced_axes(text *out, value x)
{
    int64_t axes[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (x->is.integers[0] & axis_bit(axis)) {
            axes[count++] = axis;
        }
    }
    print_integers(out, "axes", count, axes);
}

static void print_labelled(text *out, value x)
{
    const rules *labels = rules_of(x->is.op);
    if (labels->integers_label) {
        print_integers(out, labels->integers_label, x->is.integer_count, x->is.integers);
    }
    if (labels->sizes_label) {
        text_print(out, " %s=", labels->sizes_label);
        print_dims(out, x->is.size_count, x->is.sizes);
    }
    for (int i = 0; i < x->is.double_count; i++) {
        const char *label = is_pointwise(x->is.op) ? pointwise_rows[x->is.op].scalars[i].name
                                                   : labels->doubles_label;
        text_print(out, " %s=%g", label, x->is.doubles[i]);
    }
}

static void print_attributes(text *out, value x)
{
    opcode op = x->is.op;
    if (op == OP_INPUT || op == OP_PARAMETER) {
        text_print(out, " %" PRId64, x->is.integers[1]);
    } else if (op == OP_CONSTANT) {
        print_elements(out, x->is.tensor);
    } else if (op == OP_SIZES) {
        text_print(out, " ");
        print_dims(out, x->is.size_count - x->shape.rank, x->is.sizes + x->shape.rank);
    } else if (op == OP_HOST_CALL) {
        text_print(out, " %s", host_request_of(x).function->name);
    } else if (is_windowed(op)) {
        print_window(out, x);
    } else if (is_reduction(op)) {
        print_reduced_axes(out, x);
    } else {
        print_labelled(out, x);
    }
}

static void print_type(text *out, value x)
{
    text_print(out, "%s", onr_type_name(x->type));
    print_dims(out, x->shape.rank, x->shape.sizes);
}

/* ---- Whole computations ---- */

static void print_node(text *out, const value_list *order, size_t position)
{
    value x = order->items[position];
    text_print(out, "%%%zu = %s", position, opcode_name(x->is.op));
    for (int i = 0; i < x->is.operand_count; i++) {
        text_print(out, "%s%%%zu", i ? ", " : "(", walk_position(order, operand(x, i)));
    }
    text_print(out, "%s", x->is.operand_count ? ")" : "");
    print_attributes(out, x);
    if (x->is.op != OP_BODY) {
        text_print(out, " : ");
        print_type(out, x);
    }
    if (x->origin && x->is.op != OP_CONSTANT) {
        text_print(out, "  # ");
        text_quote(out, x->origin->name);
    }
    text_print(out, "\n");
}

void print_computation(text *out, const computation *c, const value_list *order)
{
    static const char *const relations[] = {
        [GUARD_EQUAL] = "==", [GUARD_UNEQUAL] = "!=", [GUARD_LESS] = "<", [GUARD_NOT_LESS] = ">="};
    for (size_t i = 0; i < order->count; i++) {
        print_node(out, order, i);
    }
    text_print(out, "return");
    for (size_t i = 0; i < c->outputs.count; i++) {
        text_print(out, "%s %%%zu", i ? "," : "", walk_position(order, c->outputs.items[i]));
    }
    text_print(out, "\n");
    for (size_t i = 0; i < c->dims->guards.count; i++) {
        const guard *test = &c->dims->guards.items[i];
        text_print(out, "guard ");
        print_dim(out, test->left);
        text_print(out, " %s ", relations[test->kind]);
        print_dim(out, test->right);
        text_print(out, "\n");
    }
}

void print_dot(text *out, const value_list *order, size_t part)
{
    for (size_t i = 0; i < order->count; i++) {
        value x = order->items[i];
        text_print(out, "  n%zu_%zu [label=\"%%%zu %s\\n", part, i, i, opcode_name(x->is.op));
        print_type(out, x);
        text_print(out, "\"%s", x->is_constant ? ", color=gray, fontcolor=gray" : "");
        if (x->origin) {
            text_print(out, ", tooltip=");
            text_quote(out, x->origin->name);
        }
        text_print(out, "];\n");
        for (int j = 0; j < x->is.operand_count; j++) {
            size_t source = walk_position(order, operand(x, j));
            text_print(out, "  n%zu_%zu -> n%zu_%zu;\n", part, source, part, i);
        }
    }
}
