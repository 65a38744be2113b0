/* The GEMMs of Winograd convolution, with the filter transform. A slice of the filters is
 * transformed one row of points at a time, and at once multiplied by all the patches. The
 * microkernel is taller and narrower than matmul's, since its width decides how much of the cache
 * the filters take. */
#include "kernels/simd/winograd/points.h"

#include "base/arithmetic.h"
#include "kernels/simd/pointwise/narrow_floats.h"

enum {
    /* The next slice is prefetched evenly: four taps by the transforms, and these by the tiles. */
    TAPS_PREFETCHED_BY_TILES = 5,
    MAX_TILE_ROWS = TILE_ROWS * PANEL_VECTORS / FILTER_VECTORS,
    LINE_FLOATS = 16
};

/* One slice at one row of points. */
typedef struct point_row {
    vector filters[PATCH_INPUTS][SLICE_CHANNELS][FILTER_VECTORS];
    const points_job *job;
    const float *inputs;
    float *sums;
    int64_t depth;
    bool accumulates;
    const char *next; /* The next slice's taps, prefetched a little with each step. */
    int64_t next_step;
} point_row;

/* `at` is the interpolation point along the filter's rows, or NULL to take its first row as it
 * is. */
INLINE void transform_filters(point_row *row, onr_type type, int64_t place, int vectors,
                              const float *at)
{
    const void *taps = row->job->taps;
    const int64_t depth = row->depth;
    const char *next = row->next;
    for (int64_t channel = 0; channel < depth; channel++, place += PATCH_TAPS * vectors * LANES) {
        UNROLLED
        for (int i = 0; i < vectors; i++) {
            if (at) {
                __builtin_prefetch(next, 0, 2);
                next += type == ONR_TYPE_FLOAT32 ? sizeof(vector) : sizeof(vector) / 2;
            }
            vector g[3];
            UNROLLED
            for (int column = 0; column < 3; column++) {
                const int64_t top = place + (column * vectors + i) * LANES;
                g[column] = load_stored(type, taps, top);
                if (at) {
                    g[column] = add_times(g[column], *at,
                                          load_stored(type, taps, top + 3 * vectors * LANES));
                    g[column] = add_times(g[column], *at * *at,
                                          load_stored(type, taps, top + 6 * vectors * LANES));
                }
            }
            const vector near_even = add_times(g[0], NEAR * NEAR, g[2]);
            const vector far_even = add_times(g[0], FAR * FAR, g[2]);
            row->filters[0][channel][i] = g[0];
            row->filters[1][channel][i] = add_times(near_even, NEAR, g[1]);
            row->filters[2][channel][i] = add_times(near_even, -NEAR, g[1]);
            row->filters[3][channel][i] = add_times(far_even, FAR, g[1]);
            row->filters[4][channel][i] = add_times(far_even, -FAR, g[1]);
            row->filters[5][channel][i] = g[2];
        }
    }
    row->next = next;
}

INLINE void transform_filter_row(point_row *row, onr_type type, int64_t place, int vectors,
                                 int index)
{
    static const float places[] = {0, NEAR, -NEAR, FAR, -FAR, INFINITY};
    const float at = places[index];
    if (index == 0 || index == PATCH_INPUTS - 1) {
        transform_filters(row, type, index == 0 ? place : place + 6 * vectors * LANES, vectors,
                          NULL);
    } else {
        transform_filters(row, type, place, vectors, &at);
    }
}

static void transform_any_filter_row(point_row *row, int64_t place, int index)
{
    const onr_type type = row->job->tap_type;
    if (row->job->width == LANES) {
        transform_filter_row(row, type, place, 1, index);
    } else if (type == ONR_TYPE_FLOAT32) {
        transform_filter_row(row, ONR_TYPE_FLOAT32, place, FILTER_VECTORS, index);
    } else if (type == ONR_TYPE_FLOAT16) {
        transform_filter_row(row, ONR_TYPE_FLOAT16, place, FILTER_VECTORS, index);
    } else {
        transform_filter_row(row, ONR_TYPE_BFLOAT16, place, FILTER_VECTORS, index);
    }
}

INLINE void multiply_tile(point_row *row, int point, int64_t patch, int patches, int vectors)
{
    const float *inputs = row->inputs + point * row->job->input_stride + patch * SLICE_CHANNELS;
    float *place = row->sums + point * row->job->sum_stride + patch * vectors * LANES;
    vector sums[MAX_TILE_ROWS * FILTER_VECTORS] = {0};
    if (row->accumulates) {
        UNROLLED
        for (int i = 0; i < patches * vectors; i++) {
            sums[i] = load(place + i * LANES);
        }
    }
    const char *next = row->next;
#pragma GCC unroll 2
    for (int64_t k = 0; k < row->depth; k++, next += row->next_step) {
        __builtin_prefetch(next, 0, 2);
        __builtin_prefetch(inputs + 2 * patches * SLICE_CHANNELS + k * LINE_FLOATS);
        UNROLLED
        for (int p = 0; p < patches; p++) {
            const vector factor = splat(inputs[p * SLICE_CHANNELS + k]);
            UNROLLED
            for (int i = 0; i < vectors; i++) {
                vector *sum = &sums[p * vectors + i];
                *sum = multiply_add(factor, row->filters[point][k][i], *sum);
            }
        }
    }
    row->next = next;
    UNROLLED
    for (int i = 0; i < patches * vectors; i++) {
        store(place + i * LANES, sums[i]);
    }
}

typedef void tile_loop(point_row *row, int64_t first, int64_t end);

#define DEFINE_TILES(patches, vectors)                                                  \
    static void tiles_##patches##x##vectors(point_row *row, int64_t first, int64_t end) \
    {                                                                                   \
        for (int point = 0; point < PATCH_INPUTS; point++) {                            \
            for (int64_t patch = first; patch < end; patch += (patches)) {              \
                multiply_tile(row, point, patch, patches, vectors);                     \
            }                                                                           \
        }                                                                               \
    }
#define LIST_TILES(patches, vectors) [(vectors)-1][(patches)-1] = tiles_##patches##x##vectors,

#define EACH_WIDTH(X, patches) X(patches, 1) X(patches, 2)
#define LOW_TILES(X) \
    EACH_WIDTH(X, 1) \
    EACH_WIDTH(X, 2) EACH_WIDTH(X, 3) EACH_WIDTH(X, 4) EACH_WIDTH(X, 5) EACH_WIDTH(X, 6)
#if PANEL_VECTORS == 4
#define TALL_TILES(X) \
    EACH_WIDTH(X, 7)  \
    EACH_WIDTH(X, 8) EACH_WIDTH(X, 9) EACH_WIDTH(X, 10) EACH_WIDTH(X, 11) EACH_WIDTH(X, 12)
#else
#define TALL_TILES(X)
#endif

LOW_TILES(DEFINE_TILES)
TALL_TILES(DEFINE_TILES)

static tile_loop *const tile_loops[FILTER_VECTORS][MAX_TILE_ROWS] = {LOW_TILES(LIST_TILES)
                                                                         TALL_TILES(LIST_TILES)};

void FOR_ISA(multiply_points)(const points_job *job)
{
    /* Tiles of two neighbouring heights, since a low tile has too few sums to hide their
     * latency. */
    const int64_t tiles = divide_up(job->patches, MAX_TILE_ROWS);
    const int64_t height = divide_up(job->patches, tiles);
    const int64_t in_tall_tiles = (job->patches - tiles * (height - 1)) * height;
    tile_loop *const *loops = tile_loops[job->width / LANES - 1];

    const int64_t tap_size = (int64_t)onr_type_size(job->tap_type);
    point_row row;
    row.job = job;
    row.inputs = job->inputs;
    row.next_step =
        divide_up(TAPS_PREFETCHED_BY_TILES * job->width * tap_size, PATCH_POINTS * tiles);
    for (int64_t channel = 0; channel < job->channels; channel += SLICE_CHANNELS) {
        const int64_t place = channel * PATCH_TAPS * job->width;
        row.depth = smaller(SLICE_CHANNELS, job->channels - channel);
        row.accumulates = channel > 0;
        row.sums = job->sums;
        row.next =
            (const char *)job->taps + (place + row.depth * PATCH_TAPS * job->width) * tap_size;
        for (int index = 0; index < PATCH_INPUTS; index++) {
            transform_any_filter_row(&row, place, index);
            loops[height - 1](&row, 0, in_tall_tiles);
            if (in_tall_tiles < job->patches) {
                loops[height - 2](&row, in_tall_tiles, job->patches);
            }
            row.inputs += PATCH_INPUTS * job->input_stride;
            row.sums += PATCH_INPUTS * job->sum_stride;
        }
    }
}
