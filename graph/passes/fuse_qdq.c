/* QDQ fusion: turns float operators between DequantizeLinear and QuantizeLinear into int8 ones.
 *
 * A dequantize sinks below nodes that only move or select elements, until a matmul, a convolution
 * or a quantize absorbs it. An integer matmul or convolution then absorbs what follows it, stage by
 * stage. Activations become uint8, which is what the CPUs' dot-product instructions take.
 *
 * Each rule sees a node whose operands have been through the rules, and returns NULL if it does not
 * apply. */
#include "graph/build.h"
#include "graph/composites/quantized.h"
#include "graph/ops/window.h"
#include "graph/passes/fuse_qdq_weights.h"
#include "graph/rules.h"

enum {
    /* With a longer inner dimension the int32 accumulator could overflow, where a float one would
     * not. */
    MOST_INNER_SIZE = INT32_MAX / (UINT8_MAX * UINT8_MAX)
};

typedef struct qdq_fusion {
    composite_test *keeps;
    const void *argument;
    int *uses;             /* By the id of an original node. */
    ARRAY(bool) is_shared; /* By the id of a new one. */
} qdq_fusion;

static value apply_rules(const qdq_fusion *fusion, value n);

/* ---- Matching ---- */

/* Only then may a matmul be fused with its user: otherwise it would be computed twice. */
static bool has_one_user(const qdq_fusion *fusion, value x)
{
    return (size_t)x->id >= fusion->is_shared.capacity || !fusion->is_shared.items[x->id];
}

static bool is_at_stage(const qdq_fusion *fusion, value x, matmul_stage stage)
{
    return is_int8_matmul(x) && has_one_user(fusion, x) && int8_matmul_of(x).stage == stage;
}

/* Whether x, broadcast to this rank, varies along no other axis than this one. */
static bool lies_along(value x, int axis, int rank)
{
    bool lies = x->shape.rank <= rank;
    for (int own = 0; lies && own < x->shape.rank; own++) {
        lies = own + rank - x->shape.rank == axis || dim_is_always(x->shape.sizes[own], 1);
    }
    return lies;
}

static value with_first_operand(value n, value x)
{
    return ir_tidy(graph_rebuild(n->graph, n, &x));
}

static value if_kept(const qdq_fusion *fusion, value x)
{
    return is_composite(x->is.op) && fusion->keeps(fusion->argument, x) ? x : NULL;
}

/* ---- From int8 to uint8 ---- */

static value flipped_zero(value zero_point)
{
    double zero = 0;
    if (zero_point->type == ONR_TYPE_INT8 && ir_known_scalar(zero_point, &zero)) {
        return ir_integer(zero_point->graph, ONR_TYPE_UINT8, (int64_t)zero + SIGN_FLIP);
    }
    return ir_flip_sign(zero_point);
}

static value quantize_unsigned(const qdq_fusion *fusion, value n)
{
    if (!is_per_tensor_conversion(n, OP_QUANTIZE) || n->type != ONR_TYPE_INT8 || n->is_constant) {
        return NULL;
    }
    value quantized = ir_quantize(operand(n, 0), operand(n, 1), flipped_zero(operand(n, 2)));
    return ir_flip_sign(apply_rules(fusion, quantized));
}

static value dequantize_unsigned(const qdq_fusion *fusion, value n)
{
    (void)fusion;
    if (n->is.op != OP_DEQUANTIZE || operand(n, 0)->is.op != OP_FLIP_SIGN) {
        return NULL;
    }
    return ir_dequantize(ir_flip_sign(operand(n, 0)), operand(n, 1), flipped_zero(operand(n, 2)));
}

static value multiply_unsigned(const qdq_fusion *fusion, value n)
{
    if (!is_int8_matmul(n) || operand(n, INT8_A)->type != ONR_TYPE_INT8) {
        return NULL;
    }
    int8_matmul parts = int8_matmul_of(n);
    parts.operands[INT8_A] = ir_flip_sign(parts.operands[INT8_A]);
    parts.operands[INT8_A_ZERO] = flipped_zero(parts.operands[INT8_A_ZERO]);
    return if_kept(fusion, ir_int8_matmul(n, &parts));
}

/* ---- Sinking dequantizes and sign flips ---- */

/* A window that saw only padding would give minus infinity, which uint8 cannot represent. */
static bool always_sees_input(value pool)
{
    const window over = window_of(pool);
    bool sees = true;
    for (int axis = 0; axis < over.rank; axis++) {
        sees &= over.dilations[axis] == 1 && over.pads_before[axis]->highest < over.kernel[axis] &&
                over.pads_after[axis]->highest < over.kernel[axis];
    }
    return sees;
}

static bool moves_elements(value n)
{
    return is_view(n->is.op) && n->is.op != OP_BROADCAST;
}

static value sink_flip(const qdq_fusion *fusion, value n)
{
    (void)fusion;
    const bool pools = n->is.op == OP_MAX_POOL && n->type == ONR_TYPE_INT8;
    if (!pools && !(moves_elements(n) && operand(n, 0)->is.op == OP_FLIP_SIGN)) {
        return NULL;
    }
    return ir_flip_sign(with_first_operand(n, ir_flip_sign(operand(n, 0))));
}

static bool only_adds_leading_axes(value n)
{
    return n->is.op == OP_RESHAPE && n == ir_raise_rank(operand(n, 0), n->shape.rank);
}

static value sink_dequantization(const qdq_fusion *fusion, value n)
{
    (void)fusion;
    const bool pools = n->is.op == OP_MAX_POOL;
    if ((!pools && !moves_elements(n)) || operand(n, 0)->is.op != OP_DEQUANTIZE) {
        return NULL;
    }
    value dequantized = operand(n, 0);
    grid known;
    const bool sinks = pools ? has_constant_quantization(dequantized, OP_DEQUANTIZE, &known) &&
                                   operand(dequantized, 0)->type == ONR_TYPE_UINT8 &&
                                   always_sees_input(n)
                             : is_per_tensor_conversion(dequantized, OP_DEQUANTIZE) ||
                                   n->is.op == OP_PERMUTE || only_adds_leading_axes(n);
    if (!sinks) {
        return NULL;
    }
    value parameters[] = {operand(dequantized, 1), operand(dequantized, 2)};
    for (size_t i = 0; n->is.op == OP_PERMUTE && i < COUNT_OF(parameters); i++) {
        if (parameters[i]->shape.rank > 0) {
            parameters[i] = with_first_operand(n, parameters[i]);
        }
    }
    return ir_dequantize(with_first_operand(n, operand(dequantized, 0)), parameters[0],
                         parameters[1]);
}

/* What a gather takes from x, or from one of the parameters of its dequantization. */
static value gathered(value gather, value x)
{
    if (x->shape.rank == 0) {
        return x;
    }
    const int axis = (int)gather->is.integers[0];
    const int count = gather->is.operand_count - 1;
    shape spread = x->shape;
    for (int i = axis; i < axis + count; i++) {
        spread.sizes[i] = operand(gather, 0)->shape.sizes[i];
    }
    return ir_gather(ir_broadcast(x, &spread), axis, count, gather->is.operands + 1);
}

/* Gathers before dequantizing, so that only the used rows of an embedding table are converted. */
static value gather_quantized(const qdq_fusion *fusion, value n)
{
    (void)fusion;
    if (n->is.op != OP_GATHER || operand(n, 0)->is.op != OP_DEQUANTIZE) {
        return NULL;
    }
    const value *parts = operand(n, 0)->is.operands;
    value quantized = gathered(n, parts[0]);
    value scale = gathered(n, parts[1]);
    return ir_dequantize(quantized, scale, gathered(n, parts[2]));
}

/* A global average pool sums the bytes, and dequantizes only the sums. */
static value average_quantized(const qdq_fusion *fusion, value n)
{
    (void)fusion;
    if (n->is.op != OP_REDUCE_MEAN || !is_per_tensor_conversion(operand(n, 0), OP_DEQUANTIZE)) {
        return NULL;
    }
    const value *parts = operand(n, 0)->is.operands;
    const axis_set axes = (axis_set)n->is.integers[0];
    value x = parts[0];
    value sums = ir_reduce(OP_REDUCE_SUM, ir_cast(x, n->type), axes);
    value count = ir_size_like(sums, element_count_along(x, axes));
    value steps = ir_subtract(sums, ir_multiply(count, ir_cast(parts[2], n->type)));
    return ir_multiply(ir_divide(steps, count), parts[1]);
}

/* The quantized source of x, if `like` would quantize x with the same parameters. Otherwise
 * NULL. */
static value quantized_source(value x, value like)
{
    grid known;
    const bool is_undone = has_constant_quantization(x, OP_DEQUANTIZE, &known) &&
                           operand(x, 1) == operand(like, 1) && operand(x, 2) == operand(like, 2);
    return is_undone ? operand(x, 0) : NULL;
}

static value cancel_quantization(const qdq_fusion *fusion, value n)
{
    (void)fusion;
    return n->is.op == OP_QUANTIZE ? quantized_source(operand(n, 0), n) : NULL;
}

static value concatenate_quantized(const qdq_fusion *fusion, value n)
{
    if (!is_per_tensor_conversion(n, OP_QUANTIZE) || operand(n, 0)->is.op != OP_CONCAT ||
        !has_one_user(fusion, operand(n, 0))) {
        return NULL;
    }
    value joined = operand(n, 0);
    value_list parts = {0};
    for (int i = 0; i < joined->is.operand_count; i++) {
        value quantized = quantized_source(operand(joined, i), n);
        value_list_append(
            &parts,
            quantized ? quantized : ir_quantize(operand(joined, i), operand(n, 1), operand(n, 2)));
    }
    value quantized =
        graph_has_failed(n->graph) ? NULL : graph_rebuild(n->graph, joined, parts.items);
    array_free(&parts);
    return quantized;
}

/* ---- Matmul and convolution ---- */

/* Rebuilds the matmul with more stages. It keeps its origin, so that a profile names the
 * convolution and not what was fused into it. */
static value with_stages(value matmul, const int8_matmul *parts)
{
    const origin *own = matmul->graph->dims->origin;
    graph_set_origin(matmul->graph, matmul->origin);
    value made = ir_int8_matmul(matmul, parts);
    graph_set_origin(matmul->graph, own);
    return made;
}

static value with_scales(value sums, value scales)
{
    int8_matmul parts = int8_matmul_of(sums);
    parts.stage = STAGE_FLOAT;
    parts.operands[INT8_SCALES] = ir_column_vector(sums, scales);
    parts.operands[INT8_OFFSETS] = ir_column_vector(sums, ir_scalar(scales, 0));
    return with_stages(sums, &parts);
}

static value multiply_quantized(const qdq_fusion *fusion, value n)
{
    const bool is_convolution = n->is.op == OP_CONVOLUTION;
    if ((!is_convolution && n->is.op != OP_MATMUL) ||
        !is_per_tensor_conversion(operand(n, 0), OP_DEQUANTIZE) ||
        operand(n, 1)->is.op != OP_DEQUANTIZE || !operand(n, 1)->is_constant) {
        return NULL;
    }
    value a = operand(n, 0);
    value b = operand(n, 1);
    const int rank = n->shape.rank;
    const int axis = is_convolution ? 0 : rank - 1;
    dim depth =
        is_convolution ? shape_product(n->graph, &b->shape, 1, rank) : b->shape.sizes[rank - 2];
    if (!lies_along(operand(b, 1), axis, rank) || !lies_along(operand(b, 2), axis, rank) ||
        depth->highest > MOST_INNER_SIZE) {
        return NULL;
    }
    value sums = ir_integer_sums(n, operand(a, 0), operand(a, 2), operand(b, 0), operand(b, 2));
    sums = graph_has_failed(n->graph) ? sums : apply_rules(fusion, sums);
    if (!is_int8_matmul(sums)) {
        return NULL;
    }
    return if_kept(fusion, with_scales(sums, ir_multiply(operand(a, 1), operand(b, 1))));
}

static value absorb_cast(const qdq_fusion *fusion, value n)
{
    if (n->is.op != OP_CAST || n->type != ONR_TYPE_FLOAT32 ||
        !is_at_stage(fusion, operand(n, 0), STAGE_SUMS)) {
        return NULL;
    }
    return with_scales(operand(n, 0), ir_scalar(n, 1));
}

/* Which per-column operand of the matmul can absorb the other side of this add or multiply, or
 * -1. */
static int free_vector_for(const qdq_fusion *fusion, opcode op, value matmul)
{
    if (op == OP_ADD && is_at_stage(fusion, matmul, STAGE_SUMS)) {
        return is_vector_of(operand(matmul, INT8_BIAS), 0) ? INT8_BIAS : -1;
    }
    if (!is_at_stage(fusion, matmul, STAGE_FLOAT) ||
        !is_vector_of(operand(matmul, INT8_OFFSETS), 0)) {
        return -1;
    }
    if (op == OP_ADD) {
        return INT8_OFFSETS;
    }
    return is_vector_of(operand(matmul, INT8_SCALES), 1) ? INT8_SCALES : -1;
}

static value absorb_vector(const qdq_fusion *fusion, value n)
{
    for (int side = 0; (n->is.op == OP_ADD || n->is.op == OP_MULTIPLY) && side < 2; side++) {
        value matmul = operand(n, side);
        value other = operand(n, 1 - side);
        const int free_vector = free_vector_for(fusion, n->is.op, matmul);
        if (free_vector >= 0 && shapes_identical(&matmul->shape, &n->shape) &&
            lies_along(other, column_axis(matmul), n->shape.rank)) {
            int8_matmul parts = int8_matmul_of(matmul);
            parts.operands[free_vector] = ir_column_vector(matmul, other);
            return with_stages(matmul, &parts);
        }
    }
    return NULL;
}

static value with_rounding(value matmul, const grid *onto, rounding how)
{
    int8_matmul parts = int8_matmul_of(matmul);
    value scale = ir_scalar(matmul, onto->scale);
    parts.stage = STAGE_INT8;
    parts.operands[INT8_SCALES] = ir_divide(parts.operands[INT8_SCALES], scale);
    parts.operands[INT8_OFFSETS] = ir_divide(parts.operands[INT8_OFFSETS], scale);
    parts.numbers.own = how;
    return with_stages(matmul, &parts);
}

/* `own` and `other` are the terms of a sum that is then quantized. */
static value with_residual(const qdq_fusion *fusion, value own, value other, const grid *onto,
                           rounding how)
{
    grid own_parameters;
    grid other_parameters;
    if (!has_constant_quantization(own, OP_DEQUANTIZE, &own_parameters) ||
        !has_constant_quantization(other, OP_DEQUANTIZE, &other_parameters) ||
        !is_at_stage(fusion, operand(own, 0), STAGE_INT8) ||
        operand(other, 0)->type != ONR_TYPE_UINT8 ||
        !shapes_identical(&own->shape, &other->shape)) {
        return NULL;
    }
    int8_matmul parts = int8_matmul_of(operand(own, 0));
    parts.stage = STAGE_RESIDUAL;
    parts.operands[INT8_RESIDUAL] = operand(other, 0);
    parts.numbers.own_factor = (float)(own_parameters.scale / onto->scale);
    parts.numbers.residual_factor = (float)(other_parameters.scale / onto->scale);
    parts.numbers.residual_zero = (float)other_parameters.zero;
    parts.numbers.sum = how;
    return own_parameters.zero == parts.numbers.own.zero ? with_stages(operand(own, 0), &parts)
                                                         : NULL;
}

static value absorb_quantize(const qdq_fusion *fusion, value n)
{
    grid onto;
    if (!has_constant_quantization(n, OP_QUANTIZE, &onto) || n->type != ONR_TYPE_UINT8) {
        return NULL;
    }
    rounding how;
    value x = peel_rounding(operand(n, 0), &onto, &how);
    if (!has_one_user(fusion, operand(n, 0))) {
        return NULL;
    }
    if (is_at_stage(fusion, x, STAGE_FLOAT)) {
        return with_rounding(x, &onto, how);
    }
    value found = NULL;
    for (int side = 0; x->is.op == OP_ADD && has_one_user(fusion, x) && !found && side < 2;
         side++) {
        found = with_residual(fusion, operand(x, side), operand(x, 1 - side), &onto, how);
    }
    return found;
}

/* ---- The pass ---- */

static bool is_quantized_composite(value x)
{
    return x->is.op >= OP_QUANTIZE && x->is.op <= OP_INTEGER_CONVOLUTION;
}

static value apply_rules(const qdq_fusion *fusion, value n)
{
    static value (*const rewrites[])(const qdq_fusion *, value) = {
        quantize_unsigned, dequantize_unsigned, sink_flip,           sink_dequantization,
        gather_quantized,  multiply_quantized,  cancel_quantization, concatenate_quantized,
        absorb_cast,       absorb_vector,       absorb_quantize,     average_quantized};
    if (is_quantized_composite(n) && !fusion->keeps(fusion->argument, n)) {
        value kept = multiply_unsigned(fusion, n);
        /* Decomposed now, and not with the other composites, so that its constant parts are
         * folded. */
        return kept ? kept : ir_decompose(n);
    }
    for (size_t i = 0; i < COUNT_OF(rewrites) && !graph_has_failed(n->graph); i++) {
        value found = rewrites[i](fusion, n);
        if (found) {
            return found;
        }
    }
    return n;
}

/* The rules look through sign flips and dequantizes, so what those read is shared too. */
static void mark_shared(qdq_fusion *fusion, value x)
{
    if (!array_reserve(&fusion->is_shared, x->graph->nodes.count)) {
        graph_fail_memory(x->graph);
        return;
    }
    fusion->is_shared.items[x->id] = true;
    while (x->is.op == OP_FLIP_SIGN || x->is.op == OP_DEQUANTIZE) {
        x = operand(x, 0);
        fusion->is_shared.items[x->id] = true;
    }
}

static value fuse_node(void *argument, value original, value rebuilt)
{
    qdq_fusion *fusion = argument;
    value image = apply_rules(fusion, rebuilt);
    if (fusion->uses[original->id] > 1 && !graph_has_failed(image->graph)) {
        mark_shared(fusion, image);
    }
    return image;
}

static bool has_quantized_composites(const graph *g)
{
    bool has = false;
    for (size_t i = 0; !has && i < g->nodes.count; i++) {
        has = is_quantized_composite(g->nodes.items[i]);
    }
    return has;
}

static void fuse_activations(computation *c, composite_test *keeps, const void *argument)
{
    qdq_fusion fusion = {keeps, argument, .uses = allocate_per_node(c->graph, sizeof(int))};
    if (!fusion.uses) {
        return;
    }
    value_list order = computation_walk(c);
    for (size_t i = 0; i < order.count; i++) {
        for (int j = 0; j < order.items[i]->is.operand_count; j++) {
            fusion.uses[operand(order.items[i], j)->id]++;
        }
    }
    for (size_t i = 0; order.count > 0 && i < c->outputs.count; i++) {
        fusion.uses[c->outputs.items[i]->id]++;
    }
    array_free(&order);
    computation_rewrite(c, fuse_node, &fusion);
    array_free(&fusion.is_shared);
    memory_free(fusion.uses);
    compute_in_int8(c);
}

void fuse_qdq(computation *c, composite_test *keeps, const void *argument)
{
    if (has_quantized_composites(c->graph)) {
        fuse_activations(c, keeps, argument);
    }
    keep_weights_quantized(c, keeps, argument);
}
