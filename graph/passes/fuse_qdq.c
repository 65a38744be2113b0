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
#include "graph/passes/passes.h"
#include "graph/rules.h"

enum {
    /* With a longer inner dimension the int32 accumulator could overflow, where a float one would
     * not. */
    DEEPEST_SUM = INT32_MAX / (UINT8_MAX * UINT8_MAX)
};

typedef struct keeper {
    composite_test *keeps;
    const void *argument;
    int *uses;             /* By the id of an original node. */
    ARRAY(bool) is_shared; /* By the id of a new one. */
} keeper;

static value improve(const keeper *k, value n);

/* ---- Matching ---- */

/* Only then may a matmul be fused with its user: otherwise it would be computed twice. */
static bool has_one_user(const keeper *k, value x)
{
    return (size_t)x->id >= k->is_shared.capacity || !k->is_shared.items[x->id];
}

static bool is_at_stage(const keeper *k, value x, matmul_stage stage)
{
    return is_int8_matmul(x) && has_one_user(k, x) && int8_matmul_of(x).stage == stage;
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

static value if_kept(const keeper *k, value x)
{
    return is_composite(x->is.op) && k->keeps(k->argument, x) ? x : NULL;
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

static value quantize_unsigned(const keeper *k, value n)
{
    if (!converts_per_tensor(n, OP_QUANTIZE) || n->type != ONR_TYPE_INT8 || n->is_constant) {
        return NULL;
    }
    value bytes = ir_quantize(operand(n, 0), operand(n, 1), flipped_zero(operand(n, 2)));
    return ir_flip_sign(improve(k, bytes));
}

static value dequantize_unsigned(const keeper *k, value n)
{
    (void)k;
    if (n->is.op != OP_DEQUANTIZE || operand(n, 0)->is.op != OP_FLIP_SIGN) {
        return NULL;
    }
    return ir_dequantize(ir_flip_sign(operand(n, 0)), operand(n, 1), flipped_zero(operand(n, 2)));
}

static value multiply_unsigned(const keeper *k, value n)
{
    if (!is_int8_matmul(n) || operand(n, INT8_A)->type != ONR_TYPE_INT8) {
        return NULL;
    }
    int8_matmul parts = int8_matmul_of(n);
    parts.operands[INT8_A] = ir_flip_sign(parts.operands[INT8_A]);
    parts.operands[INT8_A_ZERO] = flipped_zero(parts.operands[INT8_A_ZERO]);
    return if_kept(k, ir_int8_matmul(n, &parts));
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

static value sink_flip(const keeper *k, value n)
{
    (void)k;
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

static value sink_dequantization(const keeper *k, value n)
{
    (void)k;
    const bool pools = n->is.op == OP_MAX_POOL;
    if ((!pools && !moves_elements(n)) || operand(n, 0)->is.op != OP_DEQUANTIZE) {
        return NULL;
    }
    value real = operand(n, 0);
    grid known;
    const bool sinks = pools ? has_known_grid(real, OP_DEQUANTIZE, &known) &&
                                   operand(real, 0)->type == ONR_TYPE_UINT8 && always_sees_input(n)
                             : converts_per_tensor(real, OP_DEQUANTIZE) || n->is.op == OP_PERMUTE ||
                                   only_adds_leading_axes(n);
    if (!sinks) {
        return NULL;
    }
    value parameters[] = {operand(real, 1), operand(real, 2)};
    for (size_t i = 0; n->is.op == OP_PERMUTE && i < COUNT_OF(parameters); i++) {
        if (parameters[i]->shape.rank > 0) {
            parameters[i] = with_first_operand(n, parameters[i]);
        }
    }
    return ir_dequantize(with_first_operand(n, operand(real, 0)), parameters[0], parameters[1]);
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
static value gather_bytes(const keeper *k, value n)
{
    (void)k;
    if (n->is.op != OP_GATHER || operand(n, 0)->is.op != OP_DEQUANTIZE) {
        return NULL;
    }
    const value *parts = operand(n, 0)->is.operands;
    value bytes = gathered(n, parts[0]);
    value scale = gathered(n, parts[1]);
    return ir_dequantize(bytes, scale, gathered(n, parts[2]));
}

/* The quantized source of x, if `like` would quantize x with the same parameters. Otherwise
 * NULL. */
static value own_bytes(value x, value like)
{
    grid known;
    const bool is_undone = has_known_grid(x, OP_DEQUANTIZE, &known) &&
                           operand(x, 1) == operand(like, 1) && operand(x, 2) == operand(like, 2);
    return is_undone ? operand(x, 0) : NULL;
}

static value cancel_quantization(const keeper *k, value n)
{
    (void)k;
    return n->is.op == OP_QUANTIZE ? own_bytes(operand(n, 0), n) : NULL;
}

static value concatenate_bytes(const keeper *k, value n)
{
    if (!converts_per_tensor(n, OP_QUANTIZE) || operand(n, 0)->is.op != OP_CONCAT ||
        !has_one_user(k, operand(n, 0))) {
        return NULL;
    }
    value joined = operand(n, 0);
    value_list parts = {0};
    for (int i = 0; i < joined->is.operand_count; i++) {
        value bytes = own_bytes(operand(joined, i), n);
        value_list_append(
            &parts, bytes ? bytes : ir_quantize(operand(joined, i), operand(n, 1), operand(n, 2)));
    }
    value bytes = graph_has_failed(n->graph) ? NULL : graph_rebuild(n->graph, joined, parts.items);
    array_free(&parts);
    return bytes;
}

/* ---- Matmul and convolution ---- */

/* Rebuilds the matmul with more stages. It keeps its origin, so that a profile names the
 * convolution and not what was fused into it. */
static value extended(value product, const int8_matmul *parts)
{
    const origin *own = product->graph->dims->origin;
    graph_set_origin(product->graph, product->origin);
    value made = ir_int8_matmul(product, parts);
    graph_set_origin(product->graph, own);
    return made;
}

static value with_scales(value sums, value scales)
{
    int8_matmul parts = int8_matmul_of(sums);
    parts.stage = STAGE_FLOAT;
    parts.operands[INT8_SCALES] = ir_column_vector(sums, scales);
    parts.operands[INT8_OFFSETS] = ir_column_vector(sums, ir_scalar(scales, 0));
    return extended(sums, &parts);
}

static value multiply_bytes(const keeper *k, value n)
{
    const bool slides = n->is.op == OP_CONVOLUTION;
    if ((!slides && n->is.op != OP_MATMUL) || !converts_per_tensor(operand(n, 0), OP_DEQUANTIZE) ||
        operand(n, 1)->is.op != OP_DEQUANTIZE || !operand(n, 1)->is_constant) {
        return NULL;
    }
    value a = operand(n, 0);
    value b = operand(n, 1);
    const int rank = n->shape.rank;
    const int axis = slides ? 0 : rank - 1;
    dim depth = slides ? shape_product(n->graph, &b->shape, 1, rank) : b->shape.sizes[rank - 2];
    if (!lies_along(operand(b, 1), axis, rank) || !lies_along(operand(b, 2), axis, rank) ||
        depth->highest > DEEPEST_SUM) {
        return NULL;
    }
    value sums = ir_integer_sums(n, operand(a, 0), operand(a, 2), operand(b, 0), operand(b, 2));
    sums = graph_has_failed(n->graph) ? sums : improve(k, sums);
    if (!is_int8_matmul(sums)) {
        return NULL;
    }
    return if_kept(k, with_scales(sums, ir_multiply(operand(a, 1), operand(b, 1))));
}

static value take_cast(const keeper *k, value n)
{
    if (n->is.op != OP_CAST || n->type != ONR_TYPE_FLOAT32 ||
        !is_at_stage(k, operand(n, 0), STAGE_SUMS)) {
        return NULL;
    }
    return with_scales(operand(n, 0), ir_scalar(n, 1));
}

/* Which per-column operand of the matmul can absorb the other side of this add or multiply, or
 * -1. */
static int vacancy_for(const keeper *k, opcode op, value product)
{
    if (op == OP_ADD && is_at_stage(k, product, STAGE_SUMS)) {
        return is_vector_of(operand(product, INT8_BIAS), 0) ? INT8_BIAS : -1;
    }
    if (!is_at_stage(k, product, STAGE_FLOAT) || !is_vector_of(operand(product, INT8_OFFSETS), 0)) {
        return -1;
    }
    if (op == OP_ADD) {
        return INT8_OFFSETS;
    }
    return is_vector_of(operand(product, INT8_SCALES), 1) ? INT8_SCALES : -1;
}

static value take_vector(const keeper *k, value n)
{
    for (int side = 0; (n->is.op == OP_ADD || n->is.op == OP_MULTIPLY) && side < 2; side++) {
        value product = operand(n, side);
        value other = operand(n, 1 - side);
        const int vacancy = vacancy_for(k, n->is.op, product);
        if (vacancy >= 0 && shapes_identical(&product->shape, &n->shape) &&
            lies_along(other, column_axis(product), n->shape.rank)) {
            int8_matmul parts = int8_matmul_of(product);
            parts.operands[vacancy] = ir_column_vector(product, other);
            return extended(product, &parts);
        }
    }
    return NULL;
}

static value with_rounding(value product, const grid *onto, rounding how)
{
    int8_matmul parts = int8_matmul_of(product);
    value scale = ir_scalar(product, onto->scale);
    parts.stage = STAGE_INT8;
    parts.operands[INT8_SCALES] = ir_divide(parts.operands[INT8_SCALES], scale);
    parts.operands[INT8_OFFSETS] = ir_divide(parts.operands[INT8_OFFSETS], scale);
    parts.numbers.own = how;
    return extended(product, &parts);
}

/* `own` and `other` are the terms of a sum that is then quantized. */
static value with_residual(const keeper *k, value own, value other, const grid *onto, rounding how)
{
    grid own_grid;
    grid other_grid;
    if (!has_known_grid(own, OP_DEQUANTIZE, &own_grid) ||
        !has_known_grid(other, OP_DEQUANTIZE, &other_grid) ||
        !is_at_stage(k, operand(own, 0), STAGE_INT8) || operand(other, 0)->type != ONR_TYPE_UINT8 ||
        !shapes_identical(&own->shape, &other->shape)) {
        return NULL;
    }
    int8_matmul parts = int8_matmul_of(operand(own, 0));
    parts.stage = STAGE_RESIDUAL;
    parts.operands[INT8_RESIDUAL] = operand(other, 0);
    parts.numbers.own_factor = (float)(own_grid.scale / onto->scale);
    parts.numbers.residual_factor = (float)(other_grid.scale / onto->scale);
    parts.numbers.residual_zero = (float)other_grid.zero;
    parts.numbers.sum = how;
    return own_grid.zero == parts.numbers.own.zero ? extended(operand(own, 0), &parts) : NULL;
}

static value take_quantization(const keeper *k, value n)
{
    grid onto;
    if (!has_known_grid(n, OP_QUANTIZE, &onto) || n->type != ONR_TYPE_UINT8) {
        return NULL;
    }
    rounding how;
    value x = peel_rounding(operand(n, 0), &onto, &how);
    if (!has_one_user(k, operand(n, 0))) {
        return NULL;
    }
    if (is_at_stage(k, x, STAGE_FLOAT)) {
        return with_rounding(x, &onto, how);
    }
    value found = NULL;
    for (int side = 0; x->is.op == OP_ADD && has_one_user(k, x) && !found && side < 2; side++) {
        found = with_residual(k, operand(x, side), operand(x, 1 - side), &onto, how);
    }
    return found;
}

/* ---- The pass ---- */

static bool is_quantized_composite(value x)
{
    return x->is.op >= OP_QUANTIZE && x->is.op <= OP_INTEGER_CONVOLUTION;
}

static value improve(const keeper *k, value n)
{
    static value (*const improvements[])(const keeper *, value) = {
        quantize_unsigned, dequantize_unsigned, sink_flip,           sink_dequantization,
        gather_bytes,      multiply_bytes,      cancel_quantization, concatenate_bytes,
        take_cast,         take_vector,         take_quantization};
    if (is_quantized_composite(n) && !k->keeps(k->argument, n)) {
        value kept = multiply_unsigned(k, n);
        /* Decomposed now, and not with the other composites, so that its constant parts are
         * folded. */
        return kept ? kept : ir_decompose(n);
    }
    for (size_t i = 0; i < COUNT_OF(improvements) && !graph_has_failed(n->graph); i++) {
        value found = improvements[i](k, n);
        if (found) {
            return found;
        }
    }
    return n;
}

/* The rules look through sign flips and dequantizes, so what those read is shared too. */
static void mark_shared(keeper *k, value x)
{
    if (!array_reserve(&k->is_shared, x->graph->nodes.count)) {
        graph_fail_memory(x->graph);
        return;
    }
    k->is_shared.items[x->id] = true;
    while (x->is.op == OP_FLIP_SIGN || x->is.op == OP_DEQUANTIZE) {
        x = operand(x, 0);
        k->is_shared.items[x->id] = true;
    }
}

static value keep_node(void *argument, value original, value rebuilt)
{
    keeper *k = argument;
    value image = improve(k, rebuilt);
    if (k->uses[original->id] > 1 && !graph_has_failed(image->graph)) {
        mark_shared(k, image);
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

void fuse_qdq(computation *c, composite_test *keeps, const void *argument)
{
    if (!has_quantized_composites(c->graph)) {
        return;
    }
    keeper k = {keeps, argument, .uses = allocate_per_node(c->graph, sizeof(int))};
    if (!k.uses) {
        return;
    }
    value_list order = computation_walk(c);
    for (size_t i = 0; i < order.count; i++) {
        for (int j = 0; j < order.items[i]->is.operand_count; j++) {
            k.uses[operand(order.items[i], j)->id]++;
        }
    }
    for (size_t i = 0; order.count > 0 && i < c->outputs.count; i++) {
        k.uses[c->outputs.items[i]->id]++;
    }
    array_free(&order);
    computation_rewrite(c, keep_node, &k);
    array_free(&k.is_shared);
    memory_free(k.uses);
    compute_in_int8(c);
}
