#include "train/step/head_chunks.h"

#include "graph/autodiff/autodiff.h"
#include "graph/build.h"
#include "graph/rules.h"

enum {
    LEAST_CLASSES = 1024,
    MOST_HEAD_NODES = 8,
    MOST_PARAMETERS = MOST_HEAD_NODES * MAX_POINTWISE_OPERANDS,
    CHUNK_LOGITS = 1 << 24,
    /* Each chunk reads the whole weight again, which fewer rows would not repay. */
    LEAST_CHUNK_ROWS = 256,
    MOST_CHUNKS = 64
};

/* A chain of nodes from the matmul to the logits, listed backward. */
typedef struct head {
    int length;
    value nodes[MOST_HEAD_NODES];
    int row_operands[MOST_HEAD_NODES];
    /* The floating-point operands that all rows share, and the sums of their gradients. */
    int parameter_count;
    value parameters[MOST_PARAMETERS];
    value gradients[MOST_PARAMETERS];
} head;

static dim last_size(value x)
{
    return x->shape.rank > 0 ? x->shape.sizes[last_axis(x)] : x->graph->dims->one;
}

static value as_rows(value x)
{
    const dim sizes[] = {
        shape_product(x->graph, &x->shape, 0, x->shape.rank > 0 ? last_axis(x) : 0), last_size(x)};
    const shape rows = shape_from_dims(x->graph, COUNT_OF(sizes), sizes);
    return ir_reshape(x, &rows);
}

static bool is_dense_layer(value x)
{
    return x->is.op == OP_BLOCK_MATMUL ||
           (x->is.op == OP_MATMUL &&
            dim_is_always(shape_product(x->graph, &operand(x, 1)->shape, 0, last_axis(x) - 1), 1));
}

/* The one operand that varies from row to row, or -1. */
static int row_operand(value x)
{
    if (is_dense_layer(x) || x->is.op == OP_CAST) {
        return 0;
    }
    if (x->is.op == OP_RESHAPE) {
        return last_size(x) == last_size(operand(x, 0)) ? 0 : -1;
    }
    int found = -1;
    for (int i = 0; is_pointwise(x->is.op) && i < x->is.operand_count; i++) {
        if (element_count(operand(x, i)) != last_size(operand(x, i))) {
            if (found >= 0 || !shapes_identical(&operand(x, i)->shape, &x->shape)) {
                return -1;
            }
            found = i;
        }
    }
    return found;
}

static bool find_head(value x, head *found)
{
    while (found->length < MOST_HEAD_NODES && row_operand(x) >= 0) {
        found->nodes[found->length] = x;
        found->row_operands[found->length++] = row_operand(x);
        if (is_dense_layer(x)) {
            return true;
        }
        x = operand(x, row_operand(x));
    }
    return false;
}

/* The head's logits for these rows. Each parameter gets a variable, so that the gradients stop
 * there and do not go on through the model. */
static value apply_head(head *h, value rows, value *variables)
{
    h->parameter_count = 0;
    for (int i = h->length - 1; i >= 0; i--) {
        value n = h->nodes[i];
        value operands[MOST_HEAD_NODES];
        for (int j = 0; j < n->is.operand_count; j++) {
            operands[j] = n->is.op == OP_BLOCK_MATMUL ? operand(n, j) : as_rows(operand(n, j));
            if (j == h->row_operands[i]) {
                operands[j] = rows;
            } else if (!operands[j]->is_constant && onr_type_is_floating(operands[j]->type)) {
                h->parameters[h->parameter_count] = operands[j];
                operands[j] = variables[h->parameter_count++] = ir_variable(operands[j]);
            }
        }
        rows = n->is.op == OP_RESHAPE ? rows : graph_rebuild(n->graph, n, operands);
    }
    return rows;
}

/* A power of two, so that few plans serve every length. */
static int count_chunks(dim rows, int64_t classes)
{
    const int64_t most_rows = CHUNK_LOGITS / classes > 2 * LEAST_CHUNK_ROWS - 1
                                  ? CHUNK_LOGITS / classes
                                  : 2 * LEAST_CHUNK_ROWS - 1;
    int count = 1;
    while (count < MOST_CHUNKS && dim_less(dim_constant(rows->table, count * most_rows), rows)) {
        count *= 2;
    }
    return count;
}

static value chunk_of(value x, int index, int count)
{
    dim all = x->shape.sizes[0];
    dim parts = dim_constant(all->table, count);
    dim size = dim_divide_up(all, parts);
    dim start = dim_minimum(dim_times(size, index), all);
    return ir_slice(x, 0, start, dim_minimum(size, dim_subtract(all, start)), 1);
}

/* Returns the gradient of the rows. */
static value run_chunk(head *h, value rows, value positions, chunk_loss *measure, void *argument,
                       const loss_seeds *seeds)
{
    value variables[1 + MOST_PARAMETERS] = {ir_variable(rows)};
    value gradients[1 + MOST_PARAMETERS];
    value logits = apply_head(h, variables[0], variables + 1);
    ir_gradients(logits, seeds_scale(seeds, measure(argument, logits, positions)),
                 1 + (size_t)h->parameter_count, variables, gradients);
    for (int i = 0; i < h->parameter_count; i++) {
        h->gradients[i] = add_derivatives(h->gradients[i], gradients[1 + i]);
    }
    return gradients[0] ? gradients[0] : ir_full_like(rows, 0);
}

bool head_run_in_chunks(value logits, value positions, chunk_loss *measure, void *argument,
                        loss_seeds *seeds)
{
    head h = {0};
    dim classes = last_size(logits);
    if (!dim_is_constant(classes) || classes->number < LEAST_CLASSES || !find_head(logits, &h)) {
        return false;
    }
    value features = as_rows(operand(h.nodes[h.length - 1], 0));
    value rows = ir_gather(features, 0, 1, &positions);
    const int count = count_chunks(positions->shape.sizes[0], classes->number);
    value by_rows[MOST_CHUNKS];
    for (int i = 0; i < count; i++) {
        by_rows[i] = run_chunk(&h, chunk_of(rows, i, count), chunk_of(positions, i, count), measure,
                               argument, seeds);
    }
    seeds_add_scaled(seeds, rows, ir_concat(count, by_rows, 0));
    for (int i = 0; i < h.parameter_count; i++) {
        seeds_add_scaled(seeds, h.parameters[i], h.gradients[i]);
    }
    return true;
}
