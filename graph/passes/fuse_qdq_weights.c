/* A weight of 2, 4 or 8 bits is matched as DequantizeLinear builds it, with its scales and zero
 * points per tensor, per column, or in blocks along the depth. Matchers give NULL for no match. */
#include "graph/passes/fuse_qdq_weights.h"

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "graph/build.h"
#include "graph/composites/block_matmul.h"
#include "graph/composites/quantized.h"
#include "graph/rules.h"

enum {
    /* A column with one scale is cut into blocks too, of a size that suits the kernels. */
    COLUMN_BLOCK = 128,
    BLOCK_MULTIPLE = 16
};

typedef struct weight_fusion {
    composite_test *keeps;
    const void *argument;
} weight_fusion;

/* A value that broadcasts to the weight, and which of its last two axes is the depth. */
typedef struct oriented {
    value x;
    bool is_transposed; /* It is the last. */
} oriented;

static bool is_code_type(onr_type type)
{
    return is_8_bit(type) || type_is_compact_integer(type);
}

static bool is_one_matrix(value x)
{
    return x->shape.rank >= 2 &&
           dim_is_always(shape_product(x->graph, &x->shape, 0, x->shape.rank - 2), 1);
}

/* Looks through transposes, added leading axes, and casts that change no number. */
static oriented source_of(oriented part)
{
    while (!graph_has_failed(part.x->graph)) {
        value x = part.x;
        if (x->is.op == OP_RESHAPE && x->shape.rank > 2 && is_one_matrix(x)) {
            part.x = ir_squeeze(x, axes_between(0, x->shape.rank - 2));
        } else if (x->is.op == OP_PERMUTE && x->shape.rank == 2) {
            part = (oriented){operand(x, 0), !part.is_transposed};
        } else if (x->is.op == OP_CAST && x->type == ONR_TYPE_FLOAT32 &&
                   (is_code_type(operand(x, 0)->type) || is_half(operand(x, 0)->type))) {
            part.x = operand(x, 0);
        } else {
            break;
        }
    }
    return part;
}

static oriented part_of(oriented whole, int index)
{
    return source_of((oriented){operand(whole.x, index), whole.is_transposed});
}

/* As [columns, depth], of which either may be 1. */
static value as_rows(oriented part)
{
    if (part.x->shape.rank > 2) {
        return NULL;
    }
    value x = ir_raise_rank(part.x, 2);
    return part.is_transposed ? x : ir_transpose(x);
}

static bool only_crops(value slice)
{
    bool crops = true;
    for (int axis = 0; axis < slice->shape.rank; axis++) {
        crops &= slice->is.integers[axis] == 1 && dim_is_always(slice->is.sizes[axis], 0);
    }
    return crops;
}

/* The matrix of which `part` repeats each element along the depth. Sets how many times. */
static value repeated_blocks(oriented part, int64_t *size)
{
    value x = part.x->is.op == OP_SLICE && only_crops(part.x) ? operand(part.x, 0) : part.x;
    if (x->is.op != OP_RESHAPE || x->shape.rank != 2 || operand(x, 0)->is.op != OP_BROADCAST) {
        return NULL;
    }
    value repeated = operand(x, 0);
    value once = operand(repeated, 0);
    const int within = part.is_transposed ? 2 : 1;
    const int columns = part.is_transposed ? 0 : 2;
    if (repeated->shape.rank != 3 || !dim_is_always(once->shape.sizes[within], 1) ||
        once->shape.sizes[within - 1] != repeated->shape.sizes[within - 1] ||
        repeated->shape.sizes[columns] != part.x->shape.sizes[columns / 2] ||
        repeated->shape.sizes[columns] != x->shape.sizes[columns / 2]) {
        return NULL;
    }
    *size = repeated->shape.sizes[within]->present;
    return as_rows((oriented){ir_squeeze(once, axis_bit(within)), part.is_transposed});
}

/* Scales or zero points, to broadcast to [columns, blocks]. `size` is that of a block, or stays 0
 * while everything has one value for a whole column. */
static value per_block(oriented part, int64_t *size)
{
    value rows = as_rows(part);
    if (!rows || dim_is_always(rows->shape.sizes[1], 1)) {
        return rows;
    }
    const int64_t earlier = *size;
    rows = repeated_blocks(part, size);
    return earlier == 0 || earlier == *size ? rows : NULL;
}

/* The codes, the scales, and the zero points or NULL. */
static bool split_dequantization(oriented weight, oriented parts[3])
{
    const opcode op = weight.x->is.op;
    if (op != OP_DEQUANTIZE && op != OP_MULTIPLY) {
        return false;
    }
    parts[0] = part_of(weight, 0);
    parts[1] = part_of(weight, 1);
    parts[2] = op == OP_DEQUANTIZE ? part_of(weight, 2) : (oriented){0};
    if (op == OP_MULTIPLY && parts[0].x->is.op == OP_SUBTRACT &&
        parts[0].x->type == ONR_TYPE_FLOAT32) {
        parts[2] = part_of(parts[0], 1);
        parts[0] = part_of(parts[0], 0);
    }
    return is_code_type(parts[0].x->type) && onr_type_is_floating(parts[1].x->type) &&
           (!parts[2].x || parts[2].x->type == parts[0].x->type);
}

static bool is_signed(onr_type type)
{
    return type == ONR_TYPE_INT8 ||
           (type_is_compact_integer(type) && compact_format_of(type)->kind == COMPACT_SIGNED);
}

/* A slice may have cropped whole blocks off the weight. */
static value fitted(value parameter, const shape *blocks)
{
    parameter = ir_raise_rank(parameter, 2);
    dim count = dim_minimum(parameter->shape.sizes[1], blocks->sizes[1]);
    return ir_broadcast(ir_slice(parameter, 1, dim_constant(count->table, 0), count, 1), blocks);
}

static bool match_weight(value b, dim columns, dim depth, block_weight *w)
{
    oriented parts[3];
    if (!split_dequantization(source_of((oriented){b, false}), parts)) {
        return false;
    }
    const onr_type type = parts[0].x->type;
    *w = (block_weight){.format.bits = type_bits(type), .codes = as_rows(parts[0])};
    w->scales = per_block(parts[1], &w->format.size);
    value zeros = parts[2].x ? per_block(parts[2], &w->format.size) : ir_scalar(b, 0);
    if (!w->codes || !w->scales || !zeros || w->codes->shape.sizes[0] != columns ||
        w->codes->shape.sizes[1] != depth) {
        return false;
    }
    if (w->format.size == 0) {
        w->format.size = smaller(COLUMN_BLOCK, round_up(depth->present, BLOCK_MULTIPLE));
    }
    const int64_t sizes[] = {columns->present, divide_up(depth->present, w->format.size)};
    const shape blocks = shape_from_sizes(b->graph, COUNT_OF(sizes), sizes);
    w->scales = fitted(w->scales, &blocks);
    if (!is_signed(type) || !is_vector_of(zeros, 0)) {
        w->zero_points = fitted(zeros, &blocks);
    }
    return true;
}

static value fuse_node(void *argument, value original, value n)
{
    (void)original;
    const weight_fusion *fusion = argument;
    if (n->is.op != OP_MATMUL || n->type != ONR_TYPE_FLOAT32 || n->is_constant ||
        !operand(n, 1)->is_constant || dim_is_always(element_count(operand(n, 1)), 0)) {
        return n;
    }
    const dim *sizes = operand(n, 1)->shape.sizes + last_axis(n) - 1;
    block_weight w;
    if (!is_one_matrix(operand(n, 1)) || !match_weight(operand(n, 1), sizes[1], sizes[0], &w)) {
        return n;
    }
    value fused = ir_block_matmul(operand(n, 0), &w);
    return fused->is.op == OP_BLOCK_MATMUL && fusion->keeps(fusion->argument, fused) ? fused : n;
}

static bool has_quantized_constants(const graph *g)
{
    bool has = false;
    for (size_t i = 0; !has && i < g->nodes.count; i++) {
        value x = g->nodes.items[i];
        has = x->is_constant && is_code_type(x->type) && x->shape.rank == 2;
    }
    return has;
}

void keep_weights_quantized(computation *c, composite_test *keeps, const void *argument)
{
    if (has_quantized_constants(c->graph)) {
        computation_rewrite(c, fuse_node, &(weight_fusion){keeps, argument});
    }
}
