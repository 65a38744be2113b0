/* *Compact* sequences, whose items lie in one tensor. Their length is a size like any other, so one
 * trace serves all lengths, and to append is a concat along the first axis.
 *
 * Items of one shape are the *rows* of a tensor. A *ragged* sequence has a vector of all its items'
 * elements, in order, and an int64 table with a row for each item. */
#ifndef GRAPH_OPS_SEQUENCE_H
#define GRAPH_OPS_SEQUENCE_H

#include "graph/ops/container.h"

/* The operands of a ragged sequence. */
enum {
    RAGGED_ELEMENTS,
    RAGGED_TABLE,
    RAGGED_OPERAND_COUNT
};

/* The columns of its table. Sizes past the rank are 1. */
enum {
    ITEM_START,
    ITEM_RANK,
    ITEM_SIZES,
    ITEM_COLUMN_COUNT = ITEM_SIZES + MAX_RANK
};

static inline bool is_sequence_of_rows(value x)
{
    return is_container(x) && form_of(x) == FORM_ROWS;
}

static inline bool is_compact_sequence(value x)
{
    return is_container(x) && (form_of(x) == FORM_ROWS || form_of(x) == FORM_RAGGED);
}

/* The sequence of x[0], x[1] and so on. */
value ir_sequence_of_rows(value x);
value ir_ragged_sequence(value elements, value entries);

/* A sequence of tensors in a compact form. An empty one, which has no type, is returned as it is,
 * and so is any other value. */
value ir_compact_sequence(value x);

/* A compact sequence in the ragged form. */
value ir_as_ragged(value sequence);

/* The table of a sequence of this one tensor, which starts at this element. */
value ir_item_entry(value item, dim start);

dim sequence_length(value sequence);

/* Whether the item could be one more of the sequence's rows. */
bool fits_rows(value sequence, value item);

/* x as a vector. */
value ir_ravel(value x);

/* A sequence of tensors with one more at its end. It stays compact if it is. */
value ir_sequence_append(value sequence, value item);

#endif
