/* The pairs of a word that BPE can merge, taken by rank and then from the left.
 *
 * They are in a heap. That of a long word would not fit the cache, so there a pair waits in a list
 * for its rank, and joins the heap only when all lower ranks are done. */
#ifndef FORMATS_TOKENIZER_MODEL_MERGE_QUEUE_H
#define FORMATS_TOKENIZER_MODEL_MERGE_QUEUE_H

#include <stdint.h>

#include "base/array.h"

typedef struct queued_merge {
    uint32_t rank;
    uint32_t place;
} queued_merge;

/* Some of one rank's list. It fills a cache line. */
typedef struct waiting_block {
    uint32_t next;
    uint32_t count;
    uint32_t places[14];
} waiting_block;

/* Zeroed, it is empty. */
typedef struct merge_queue {
    ARRAY(uint64_t) heap;
    ARRAY(uint32_t) lists; /* For each rank. A link is one more than an index, or 0 at the end. */
    ARRAY(waiting_block) blocks;
    size_t first_waiting_rank;
    size_t rank_count;
} merge_queue;

/* Readies an empty queue for all that a word of this many symbols can add. False if memory runs
 * out. */
bool merge_queue_begin(merge_queue *queue, size_t symbol_count, size_t rank_count);

void merge_queue_push(merge_queue *queue, queued_merge merge);

/* False if it is empty. */
bool merge_queue_pop(merge_queue *queue, queued_merge *merge);

void merge_queue_free(merge_queue *queue);

#endif
