/* Planar pooling, for the type of kernels/simd/vision/elements.h. The file that includes it has
 * also defined LOWEST_ELEMENT. */
#ifndef KERNELS_SIMD_VISION_POOLING_H
#define KERNELS_SIMD_VISION_POOLING_H

#include "base/arithmetic.h"
#include "kernels/conv/planar/loops.h"
#include "kernels/simd/vision/elements.h"

enum {
    /* About what a reduction across the lanes of a vector costs, in loads. */
    ACROSS_LANES_COST = 8
};

/* The places are integers, and count only for POOL_PLACE. */
typedef struct pooled {
    elements values;
    elements places;
} pooled;

INLINE pooled nothing_pooled(const pool_job *job, pool_kind kind)
{
    return (pooled){repeated(kind == POOL_SUM ? 0 : LOWEST_ELEMENT),
                    (elements)((lane_integers){0} + (lane_integer)job->area)};
}

INLINE pooled combined(pool_kind kind, pooled x, pooled y)
{
    if (kind != POOL_PLACE) {
        x.values = kind == POOL_SUM ? x.values + y.values : greater(x.values, y.values);
        return x;
    }
    const lane_integers x_holds = (lane_integers)(x.values >= y.values) | nan_lanes(x.values);
    const lane_integers y_holds = (lane_integers)(y.values >= x.values) | nan_lanes(y.values);
    const lane_integers is_earlier =
        (lane_integers)((lane_integers)y.places < (lane_integers)x.places);
    const lane_integers takes = y_holds & (is_earlier | ~x_holds);
    return (pooled){PICK(takes, y.values, x.values), PICK(takes, y.places, x.places)};
}

INLINE pooled picked(lane_integers test, pooled x, pooled y)
{
    return (pooled){PICK(test, x.values, y.values), PICK(test, x.places, y.places)};
}

INLINE pooled rearranged(pooled x, lane_integers lanes)
{
    return (pooled){shuffled(x.values, lanes), shuffled(x.places, lanes)};
}

INLINE pooled read_line(const pool_job *job, pool_kind kind, int64_t place)
{
    return (pooled){load_up_to((const element *)job->lines + place, WIDTH),
                    kind == POOL_PLACE
                        ? load_up_to((const element *)job->line_places + place, WIDTH)
                        : repeated(0)};
}

INLINE void write_line(const pool_job *job, pool_kind kind, int64_t place, pooled x, int64_t count)
{
    store_up_to((element *)job->lines + place, x.values, count);
    if (kind == POOL_PLACE) {
        store_up_to((element *)job->line_places + place, x.places, count);
    }
}

INLINE void write_output(const pool_job *job, pool_kind kind, int64_t place, pooled x,
                         int64_t count)
{
    store_up_to((element *)job->output + place, kind == POOL_PLACE ? x.places : x.values, count);
}

/* Visits each vector of some rows. Their last overlaps the one before, so all are equally long. */
typedef struct cursor {
    int64_t rows;
    int64_t columns;
    int64_t row;
    int64_t column;
    bool is_done; /* It then stays at the last. */
} cursor;

INLINE void advance(cursor *at)
{
    if (at->column + WIDTH < at->columns) {
        at->column = smaller(at->column + WIDTH, at->columns - WIDTH);
    } else if (at->row + 1 < at->rows) {
        at->row++;
        at->column = 0;
    } else {
        at->is_done = true;
    }
}

/* Vectors are pooled together, to share the cost of loops with only a few taps. For the rarer types
 * and kinds that is not worth its code. */
INLINE int chains_for(pool_kind kind)
{
    return ELEMENT_BYTES == 4 && kind != POOL_PLACE ? CHAINS : 1;
}

/* ---- Down the columns ---- */

INLINE void pool_columns(const pool_job *job, pool_kind kind, const pooled_row *row,
                         const element *const *inputs, const int64_t *columns, pooled *all)
{
    const int64_t count = job->columns;
    UNROLLED
    for (int i = 0; i < chains_for(kind); i++) {
        all[i] = nothing_pooled(job, kind);
    }
    int64_t start = row->offset;
    for (int64_t deep = row->counts[0]; deep > 0; deep--, start += job->steps[0]) {
        int64_t place = start;
        for (int64_t down = row->counts[1]; down > 0; down--, place += job->steps[1]) {
            UNROLLED
            for (int i = 0; i < chains_for(kind); i++) {
                pooled seen = {.values = load_up_to(inputs[i] + place, count)};
                if (kind == POOL_PLACE) {
                    seen.places = (elements)(lane_numbers() + (lane_integer)(place + columns[i]));
                }
                all[i] = combined(kind, all[i], seen);
            }
        }
    }
}

INLINE void make_lines(const pool_job *job, pool_kind kind)
{
    const int64_t plane_length = job->row_count * job->line_length;
    for (int64_t place = 0; !job->has_pads && place < job->planes * plane_length; place += WIDTH) {
        write_line(job, kind, place, nothing_pooled(job, kind), WIDTH);
    }
    for (cursor at = {job->planes, job->columns, .is_done = job->columns <= 0}; !at.is_done;) {
        const element *inputs[CHAINS];
        int64_t columns[CHAINS];
        int64_t lines[CHAINS];
        UNROLLED
        for (int i = 0; i < chains_for(kind); i++, advance(&at)) {
            columns[i] = job->first_column + at.column;
            inputs[i] = (const element *)job->input + at.row * job->area + columns[i];
            lines[i] = at.row * plane_length + job->pad + at.column;
        }
        for (int64_t row = 0; row < job->row_count; row++) {
            pooled all[CHAINS];
            pool_columns(job, kind, &job->rows[row], inputs, columns, all);
            UNROLLED
            for (int i = 0; i < chains_for(kind); i++) {
                write_line(job, kind, lines[i] + row * job->line_length, all[i], job->columns);
            }
        }
    }
}

/* ---- Along the lines ---- */

/* The windows that start at each element of some vectors. */
INLINE void pool_taps(const pool_job *job, pool_kind kind, const int64_t *starts, int64_t offset,
                      pooled *all)
{
    UNROLLED
    for (int i = 0; i < chains_for(kind); i++) {
        all[i] = read_line(job, kind, starts[i] + offset);
    }
    for (int64_t tap = job->taps; tap > 1; tap--) {
        offset += job->dilation;
        UNROLLED
        for (int i = 0; i < chains_for(kind); i++) {
            all[i] = combined(kind, all[i], read_line(job, kind, starts[i] + offset));
        }
    }
}

/* Pools at every element, and keeps those a stride apart. */
INLINE void pool_in_vectors(const pool_job *job, pool_kind kind)
{
    const strided_lanes kept = lanes_at_stride(job->stride);
    const int64_t pieces = (smaller(job->outputs, WIDTH) - 1) * job->stride / WIDTH + 1;
    for (cursor at = {job->planes * job->row_count, .columns = job->outputs}; !at.is_done;) {
        int64_t starts[CHAINS];
        int64_t outputs[CHAINS];
        UNROLLED
        for (int i = 0; i < chains_for(kind); i++, advance(&at)) {
            starts[i] = at.row * job->line_length + at.column * job->stride;
            outputs[i] = at.row * job->outputs + at.column;
        }
        pooled all[CHAINS] = {0};
        int64_t piece = 0;
        do {
            pooled more[CHAINS];
            pool_taps(job, kind, starts, piece * WIDTH, more);
            const lane_integers is_here = (lane_integers)(kept.pieces == (lane_integer)piece);
            UNROLLED
            for (int i = 0; i < chains_for(kind); i++) {
                all[i] = job->stride > 1 ? picked(is_here, rearranged(more[i], kept.lanes), all[i])
                                         : more[i];
            }
        } while (++piece < pieces);
        UNROLLED
        for (int i = 0; i < chains_for(kind); i++) {
            write_output(job, kind, outputs[i], all[i], job->outputs);
        }
    }
}

/* For few windows with many taps, or that lie far apart. */
INLINE void pool_each_window(const pool_job *job, pool_kind kind)
{
    const pooled nothing = nothing_pooled(job, kind);
    const int64_t together = job->dilation == 1 ? WIDTH : 1;
    for (int64_t line = 0; line < job->planes * job->row_count; line++) {
        for (int64_t output = 0; output < job->outputs; output++) {
            const int64_t start = line * job->line_length + output * job->stride;
            pooled all = nothing;
            for (int64_t tap = 0; tap < job->taps; tap += together) {
                const lane_integer count = (lane_integer)smaller(together, job->taps - tap);
                const pooled seen = read_line(job, kind, start + tap * job->dilation);
                all = combined(kind, all,
                               picked((lane_integers)(lane_numbers() < count), seen, nothing));
            }
#pragma GCC unroll 1
            for (lane_integer distance = WIDTH / 2; distance > 0; distance /= 2) {
                all = combined(kind, all, rearranged(all, lane_numbers() ^ distance));
            }
            write_output(job, kind, line * job->outputs + output, all, 1);
        }
    }
}

/* The job is a copy, which no store can change. */
INLINE void pool_as(pool_job job, pool_kind kind)
{
    const bool lines_are_result = job.taps == 1 && job.stride == 1 && job.columns == job.outputs;
    if (lines_are_result) {
        *(kind == POOL_PLACE ? &job.line_places : &job.lines) = job.output;
    }
    make_lines(&job, kind);
    if (lines_are_result) {
        return;
    }
    const int64_t vectors = (job.outputs - 1) * job.stride / WIDTH + 1;
    const int64_t loads = job.dilation == 1 ? job.taps / WIDTH : job.taps;
    if (job.stride > MOST_LANE_STRIDE ||
        job.outputs * (loads + ACROSS_LANES_COST) < vectors * job.taps) {
        pool_each_window(&job, kind);
    } else {
        pool_in_vectors(&job, kind);
    }
}

#endif
