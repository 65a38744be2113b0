/* What a traced graph does with the elements of its inputs, and so what they have to be. */
#ifndef DIAGNOSE_INPUTS_USES_H
#define DIAGNOSE_INPUTS_USES_H

#include "graph/graph.h"

enum {
    ANY_COLUMN = -1
};

/* Constants among which elements are looked up, or the one with which they are compared. */
typedef struct vocabulary {
    onr_tensor *keys; /* A reference. */
    int64_t column;   /* Along the input's last axis. */
    bool is_of_words; /* The elements are text, which is first split. */
} vocabulary;

/* A zeroed one says nothing. */
typedef struct input_use {
    int64_t bound; /* The elements are indices below this, unless it is 0. */
    bool hides;    /* It is a mask in which true leaves a position out. */
    ARRAY(vocabulary) vocabularies;
} input_use;

/* Replaces the use of each of `inputs`, of which some may be NULL. The graph may have failed. It
 * returns false if memory runs out.
 *
 * An index that depends on sizes alone, such as a position, may be past its table. That fails the
 * graph, with the comparison as its last guard. */
bool uses_find(graph *g, const value *inputs, size_t count, input_use *uses);

void use_clear(input_use *use);

/* The tensor that stands for an input: itself, a sequence's first item, or a map's keys. */
value first_tensor(value input);

#endif
