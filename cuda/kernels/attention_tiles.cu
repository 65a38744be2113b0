/* What flash attention's two passes share. A block has 128 rows, 16 for each warp, and takes them
 * through the columns a tile at a time. The scores of a tile stay in registers.
 *
 * Declared before this: VIEWS, and the element type of each as view_type<N>; the views QUERIES,
 * KEYS and VALUES; those of MASK, STARTS, ENDS and SINKS, or 0 if there is none; and
 * SPLITS_WEIGHTS. */

enum {
    ROWS = ATTENTION_TILE,
    PER_ACCESS = WIDEST_ACCESS / sizeof(factor)
};

struct shared_tiles {
    tile<ROWS> left;
    tile<MAX_ATTENTION_WIDTH> right;
};

/* The lines of a matrix from `first` to before `end`. */
struct lines {
    i64 first;
    i64 end;
};

/* Each of a thread's sums is in one of its two rows. */
inline int own_row(int index)
{
    return threadIdx.x / 32 * 16 + row_in_piece() + index % 4 / 2 * 8;
}

inline int own_column(int index)
{
    return index / 4 * 8 + column_in_piece() + index % 2;
}

template <int COLUMNS> struct row_sums {
    float of[1][COLUMNS / 8][4];

    float &operator[](int index)
    {
        return of[0][index / 4][index % 4];
    }
};

/* Copies one slab of a view to a tile, with zeros past its edges. The lines are rows of the view,
 * and the depth runs along them, unless it is transposed. */
template <int VIEW, int COUNT, bool IS_TRANSPOSED>
inline void stage(const head &h, factor *target, lines chosen, lines depth)
{
    const attention_arguments &given = h.given;
    const i64 line_step = (IS_TRANSPOSED ? given.column_steps : given.row_steps)[VIEW];
    const i64 step = (IS_TRANSPOSED ? given.row_steps : given.column_steps)[VIEW];
    const view_type<VIEW> *data = (const view_type<VIEW> *)given.views[VIEW].data + h.starts[VIEW];
    for (int i = threadIdx.x; i < COUNT * 4; i += THREADS) {
        const int line = IS_TRANSPOSED ? i % COUNT : i / 4;
        const int start = (IS_TRANSPOSED ? i / COUNT : i % 4) * PER_ACCESS;
        const i64 count = chosen.first + line < chosen.end ? depth.end - depth.first - start : 0;
        *(pack<factor, PER_ACCESS> *)(target + line * PITCH + start) =
            read_padded<factor, PER_ACCESS>(data + (chosen.first + line) * line_step +
                                                (depth.first + start) * step,
                                            step, count, !IS_TRANSPOSED && given.wide >> VIEW & 1);
    }
}

/* The dot products of the rows of two views. */
template <int LEFT, int RIGHT, int COLUMNS>
inline row_sums<COLUMNS> dot_rows(const head &h, shared_tiles &tiles, lines rows, lines columns,
                                  i64 depth)
{
    row_sums<COLUMNS> dots = {};
    for (i64 k = 0; k < depth; k += SLAB) {
        stage<LEFT, ROWS, false>(h, tiles.left.elements, rows, {k, depth});
        stage<RIGHT, COLUMNS, false>(h, tiles.right.elements, columns, {k, depth});
        __syncthreads();
        if (rows.first + threadIdx.x / 32 * 16 < rows.end) {
            multiply_slab(dots.of, tiles.left.elements + threadIdx.x / 32 * 16 * PITCH,
                          tiles.right.elements);
        }
        __syncthreads();
    }
    return dots;
}

/* Adds the weights times these rows of a view. With SPLITS_WEIGHTS, a second product adds what
 * rounding the weights has lost. */
template <int VIEW, int COLUMNS, int WIDTH>
inline void add_weighted_rows(const head &h, shared_tiles &tiles, row_sums<COLUMNS> &weights,
                              lines rows, i64 width, row_sums<WIDTH> &sums)
{
#pragma unroll
    for (int turn = 0; turn < COLUMNS / SLAB * (1 + SPLITS_WEIGHTS); turn++) {
        const int first = turn / (1 + SPLITS_WEIGHTS) * SLAB;
        const bool adds_rest = turn % (1 + SPLITS_WEIGHTS) == 1;
        if (rows.first + first >= rows.end) {
            break;
        }
#pragma unroll
        for (int i = 0; i < SLAB / 2; i++) {
            const float weight = weights[first / 2 + i];
            tiles.left.elements[own_row(i) * PITCH + own_column(i)] =
                as<factor>::from(adds_rest ? weight - rounded<factor>(weight) : weight);
        }
        if (!adds_rest) {
            stage<VIEW, WIDTH, true>(h, tiles.right.elements, {0, width},
                                     {rows.first + first, rows.end});
        }
        __syncthreads();
        multiply_slab(sums.of, tiles.left.elements + threadIdx.x / 32 * 16 * PITCH,
                      tiles.right.elements);
        __syncthreads();
    }
}

/* The keys that any of these queries sees. The whole block must call it. */
inline key_range keys_seen(const head &h, lines queries)
{
    if (!STARTS && !ENDS) {
        return {0, h.given.keys};
    }
    const i64 query = queries.first + threadIdx.x;
    key_range all = query < queries.end ? h.keys_of(query) : key_range{0, 0};
    all = all.start < all.end ? all : key_range{h.given.keys, 0};
    for (int bit = 1; bit < THREADS; bit *= 2) {
        all.start = at_most(all.start, shuffle_xor(all.start, bit));
        all.end = at_least(all.end, shuffle_xor(all.end, bit));
    }
    return all;
}
