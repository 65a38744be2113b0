/* What gathers and scatters share. A lookup is one tuple of indices into a tensor. Lookups are
 * taken a tile at a time: their offsets are computed once, and serve for many positions along the
 * tensor's axes before the indexed ones. Index tensors are read through their strides, so the
 * positions along other axes that GatherElements needs stay broadcast vectors. */
#ifndef KERNELS_DATA_LOOKUPS_H
#define KERNELS_DATA_LOOKUPS_H

#include <stdalign.h>
#include <stdatomic.h>

#include "kernels/loop_nest.h"
#include "kernels/simd.h"

enum {
    TILE_LOOKUPS = 1024
};

typedef struct lookups {
    const simd *isa;
    value node;
    const view *indexed;
    const view *indices;
    int index_count;
    int64_t count;

    /* The indices as loops around a matrix. A tile is part of a row, or some whole rows. */
    loop_nest outer;
    loop_nest pieces; /* Short loops between the rows and the columns. A row has all their steps. */
    int row_axis;
    int column_axis;
    int64_t rows;
    int64_t columns; /* Of all the pieces. */
    int64_t tile_rows;
    int64_t tile_columns;
    int64_t tiles_down;
    int64_t tiles_across;
    int64_t tile_count;

    atomic_bool has_fault;
} lookups;

typedef struct lookup_tile {
    int64_t first;
    int64_t count;
    int64_t base; /* What the indices that do not vary in it add to each offset. */
    alignas(64) int64_t offsets[TILE_LOOKUPS]; /* In bytes. */
} lookup_tile;

/* The call's views from `first_index` on are the indices, and are not empty. Each lookup moves a
 * block of so many elements. */
void lookups_open(lookups *all, const simd *isa, const kernel_call *call, const view *indexed,
                  int first_index, int64_t block_elements);

/* Returns false, and notes the fault, if an index is out of range. Any thread may call it. */
bool lookups_locate(lookups *all, int64_t index, lookup_tile *tile);

/* Reports the first index that is out of range, if there was a fault. */
onr_status lookups_status(const lookups *all);

#endif
