#include "formats/tokenizer/model/merge_queue.h"

#include "base/error.h"

enum {
    /* With more than this, looking through the lists costs more than they save. */
    MOST_RANKS_PER_SYMBOL = 16
};

bool merge_queue_begin(merge_queue *queue, size_t symbol_count, size_t rank_count)
{
    const bool has_lists = symbol_count >= rank_count / MOST_RANKS_PER_SYMBOL;
    queue->rank_count = rank_count;
    queue->first_waiting_rank = has_lists ? 0 : rank_count;
    queue->blocks.count = 0;
    /* There is a pair for each symbol at first, and each merge takes one and adds at most two. */
    const size_t pair_count = 3 * symbol_count;
    const size_t block_count = (pair_count < rank_count ? pair_count : rank_count) +
                               pair_count / COUNT_OF(queue->blocks.items->places);
    return array_reserve(&queue->heap, 2 * symbol_count) &&
           (!has_lists || (array_reserve(&queue->lists, rank_count) &&
                           array_reserve(&queue->blocks, block_count)));
}

static void sift_up(uint64_t *keys, size_t hole, uint64_t key)
{
    for (; hole > 0 && keys[(hole - 1) / 2] > key; hole = (hole - 1) / 2) {
        keys[hole] = keys[(hole - 1) / 2];
    }
    keys[hole] = key;
}

void merge_queue_push(merge_queue *queue, queued_merge merge)
{
    if (merge.rank < queue->first_waiting_rank) {
        sift_up(queue->heap.items, queue->heap.count++, (uint64_t)merge.rank << 32 | merge.place);
        return;
    }
    waiting_block *blocks = queue->blocks.items;
    uint32_t *list = &queue->lists.items[merge.rank];
    if (*list == 0 || blocks[*list - 1].count == COUNT_OF(blocks->places)) {
        blocks[queue->blocks.count++] = (waiting_block){.next = *list};
        *list = (uint32_t)queue->blocks.count;
    }
    waiting_block *block = &blocks[*list - 1];
    block->places[block->count++] = merge.place;
}

static void admit_next_rank(merge_queue *queue)
{
    const uint32_t rank = (uint32_t)queue->first_waiting_rank++;
    for (uint32_t *list = &queue->lists.items[rank]; *list != 0;) {
        const waiting_block *block = &queue->blocks.items[*list - 1];
        for (uint32_t i = 0; i < block->count; i++) {
            sift_up(queue->heap.items, queue->heap.count++,
                    (uint64_t)rank << 32 | block->places[i]);
        }
        *list = block->next;
    }
}

bool merge_queue_pop(merge_queue *queue, queued_merge *merge)
{
    while (queue->heap.count == 0 && queue->first_waiting_rank < queue->rank_count) {
        admit_next_rank(queue);
    }
    if (queue->heap.count == 0) {
        return false;
    }
    uint64_t *keys = queue->heap.items;
    *merge = (queued_merge){(uint32_t)(keys[0] >> 32), (uint32_t)keys[0]};
    /* The hole sinks to a leaf, near which the last key is likely to belong. */
    const size_t last = --queue->heap.count;
    size_t hole = 0;
    for (size_t child = 1; child < last; hole = child, child = 2 * child + 1) {
        child += keys[child + 1] < keys[child];
        keys[hole] = keys[child];
    }
    sift_up(keys, hole, keys[last]);
    return true;
}

void merge_queue_free(merge_queue *queue)
{
    array_free(&queue->heap);
    array_free(&queue->lists);
    array_free(&queue->blocks);
}
