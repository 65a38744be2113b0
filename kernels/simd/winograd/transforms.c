/* The input, output and gradient transforms of Winograd's F(4x4, 3x3). The filter transform is in
 * gemm.c. */
#include "kernels/simd/winograd/points.h"

INLINE void input_transform(vector *points, int step, const vector *x)
{
    const float product = NEAR * NEAR * FAR * FAR;
    const float sum = NEAR * NEAR + FAR * FAR;
    const vector near_even = add_times(x[4], -FAR * FAR, x[2]);
    const vector near_odd = add_times(x[3], -FAR * FAR, x[1]);
    const vector far_even = add_times(x[4], -NEAR * NEAR, x[2]);
    const vector far_odd = add_times(x[3], -NEAR * NEAR, x[1]);
    points[0] = add_times(add_times(x[4], -sum, x[2]), product, x[0]);
    points[step] = add_times(near_even, NEAR, near_odd);
    points[2 * step] = add_times(near_even, -NEAR, near_odd);
    points[3 * step] = add_times(far_even, FAR, far_odd);
    points[4 * step] = add_times(far_even, -FAR, far_odd);
    points[5 * step] = add_times(add_times(x[5], -sum, x[3]), product, x[1]);
}

/* The divisors of the Lagrange interpolation. They are applied on the side of the outputs, which
 * has the fewest numbers. */
#define ZERO_WEIGHT (1 / (NEAR * NEAR * FAR * FAR))
#define FAR_WEIGHT (1 / (2 * FAR * FAR * (FAR * FAR - NEAR * NEAR)))
#define NEAR_WEIGHT (1 / (2 * NEAR * NEAR * (NEAR * NEAR - FAR * FAR)))

INLINE void gradient_transform(vector *points, int step, const vector *g)
{
    const vector near_even = add_times(g[0], NEAR * NEAR, g[2]) * NEAR_WEIGHT;
    const vector near_odd = add_times(g[1], NEAR * NEAR, g[3]);
    const vector far_even = add_times(g[0], FAR * FAR, g[2]) * FAR_WEIGHT;
    const vector far_odd = add_times(g[1], FAR * FAR, g[3]);
    points[0] = g[0] * ZERO_WEIGHT;
    points[step] = add_times(near_even, NEAR * NEAR_WEIGHT, near_odd);
    points[2 * step] = add_times(near_even, -NEAR * NEAR_WEIGHT, near_odd);
    points[3 * step] = add_times(far_even, FAR * FAR_WEIGHT, far_odd);
    points[4 * step] = add_times(far_even, -FAR * FAR_WEIGHT, far_odd);
    points[5 * step] = g[3];
}

/* Along one axis of a patch. The results are `step` apart. */
typedef void line_transform(vector *results, int step, const vector *line);

INLINE void lanes_to_points(line_transform *transform, int side, float *points,
                            int64_t point_stride, const float *const *pixels, int64_t channel,
                            int64_t count)
{
    vector halfway[PATCH_POINTS];
    for (int column = 0; column < side; column++) {
        vector x[PATCH_INPUTS];
        UNROLLED
        for (int row = 0; row < side; row++) {
            x[row] = load_some(pixels[row * side + column] + channel, count);
        }
        transform(halfway + column, side, x);
    }
    for (int row = 0; row < PATCH_INPUTS; row++) {
        vector y[PATCH_INPUTS];
        transform(y, 1, halfway + row * side);
        UNROLLED
        for (int column = 0; column < PATCH_INPUTS; column++, points += point_stride) {
            store(points, y[column]);
        }
    }
}

INLINE void patch_to_points(line_transform *transform, int side, float *points,
                            int64_t point_stride, const float *const *pixels, int64_t first,
                            int64_t count)
{
    int64_t done = 0;
    for (; done + LANES <= count; done += LANES) {
        lanes_to_points(transform, side, points + done, point_stride, pixels, first + done, LANES);
    }
    if (done < count) {
        lanes_to_points(transform, side, points + done, point_stride, pixels, first + done,
                        count - done);
    }
}

void FOR_ISA(transform_inputs)(float *points, int64_t point_stride, const float *const *pixels,
                               int64_t first, int64_t count)
{
    patch_to_points(input_transform, PATCH_INPUTS, points, point_stride, pixels, first, count);
}

void FOR_ISA(transform_gradients)(float *points, int64_t point_stride, const float *const *pixels,
                                  int64_t first, int64_t count)
{
    patch_to_points(gradient_transform, PATCH_OUTPUTS, points, point_stride, pixels, first, count);
}

INLINE void output_transform(vector *outputs, int step, const vector *m)
{
    const vector near_even = (m[1] + m[2]) * NEAR_WEIGHT;
    const vector near_odd = (m[1] - m[2]) * (NEAR_WEIGHT * NEAR);
    const vector far_even = m[3] + m[4];
    const vector far_odd = m[3] - m[4];
    outputs[0] = add_times(add_times(near_even, FAR_WEIGHT, far_even), ZERO_WEIGHT, m[0]);
    outputs[step] = add_times(near_odd, FAR_WEIGHT * FAR, far_odd);
    outputs[2 * step] = add_times(near_even * (NEAR * NEAR), FAR_WEIGHT * FAR * FAR, far_even);
    outputs[3 * step] =
        add_times(add_times(m[5], NEAR * NEAR, near_odd), FAR_WEIGHT * FAR * FAR * FAR, far_odd);
}

INLINE void tap_transform(vector *taps, int step, const vector *m)
{
    const vector near_even = m[1] + m[2];
    const vector far_even = m[3] + m[4];
    taps[0] = m[0] + near_even + far_even;
    taps[step] = add_times((m[1] - m[2]) * NEAR, FAR, m[3] - m[4]);
    taps[2 * step] = add_times(add_times(m[5], NEAR * NEAR, near_even), FAR * FAR, far_even);
}

/* A point's rounding error reaches every result of its patch, even those whose windows do not hold
 * the value that made the point large. Points this many times larger than a result give it a
 * relative error of about 1e-5. In trained ResNets the ratio is seldom over 32. A weight gradient's
 * points have been rounded more often, so their limit is lower. */
#define OUTPUT_RANGE 128.0F
#define TAP_RANGE 64.0F

/* A patch's results for one vector of channels, row after row. */
typedef vector patch_results[PATCH_OUTPUTS * PATCH_OUTPUTS];

/* Returns the largest magnitude among the points. Along an axis, each input reaches the first, the
 * second or the last point, so only those are checked. */
INLINE vector lanes_from_points(line_transform *transform, int side, const patch_job *job,
                                int64_t channel, vector *results)
{
    vector halfway[PATCH_POINTS];
    vector peak = splat(0);
    UNROLLED
    for (int column = 0; column < PATCH_INPUTS; column++) {
        vector m[PATCH_INPUTS];
        const float *point = job->points + column * job->point_stride + channel;
        UNROLLED
        for (int row = 0; row < PATCH_INPUTS; row++, point += PATCH_INPUTS * job->point_stride) {
            OPAQUE(point);
            m[row] = load(point);
        }
        if (column <= 1 || column == PATCH_INPUTS - 1) {
            const vector ends = at_least(absolute(m[0]), absolute(m[PATCH_INPUTS - 1]));
            peak = at_least(peak, at_least(ends, absolute(m[1])));
        }
        transform(halfway + column, PATCH_INPUTS, m);
    }
    UNROLLED
    for (int row = 0; row < side; row++) {
        transform(results + row * side, 1, halfway + row * PATCH_INPUTS);
    }
    return peak;
}

INLINE int32_t bits_of_any_lane(vector_mask bits)
{
    UNROLLED
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        bits |= (vector_mask)swap_lanes((vector)bits, distance);
    }
    return bits[0];
}

/* NaN in each lane where some point was not finite, since every point reaches a corner. */
INLINE vector nan_unless_finite(int side, const vector *y)
{
    return (y[0] + y[side - 1] + (y[side * (side - 1)] + y[side * side - 1])) * 0;
}

/* Whether `faults` has no NaN, and each result that exists has a magnitude of at least `least` in
 * some channel. One channel is no evidence, since any sum may happen to be near zero, but one
 * vector of channels nearly always settles it. */
INLINE bool all_reach(int side, const patch_job *job, patch_results *results, float least,
                      vector faults)
{
    const int32_t not_finite = 1 << side * side;
    const int32_t first_column = (not_finite - 1) / ((1 << side) - 1);
    const int32_t wanted =
        (first_column * ((1 << job->columns) - 1)) & ((1 << job->rows * side) - 1);
    vector_mask found = is_nan(faults) & not_finite;
    for (int64_t channel = 0; channel < job->channels; channel += LANES, results++) {
        UNROLLED
        for (int i = 0; i < side * side; i++) {
            found |= (absolute((*results)[i]) >= least) & (1 << i);
        }
        if ((bits_of_any_lane(found) & (wanted | not_finite)) == wanted) {
            return true;
        }
    }
    return false;
}

INLINE void finish_lanes(int side, const patch_job *job, int64_t channel, int64_t count,
                         const vector *results)
{
    for (int64_t row = 0; row < job->rows; row++) {
        vector y[PATCH_OUTPUTS];
        UNROLLED
        for (int column = 0; column < side; column++) {
            y[column] = results[row * side + column];
        }
        const sum_block block = {y,
                                 side,
                                 1,
                                 count,
                                 row * job->row_stride + channel,
                                 job->column_stride,
                                 .column = channel};
        if (side == PATCH_OUTPUTS) {
            prefetch_later_sums(&job->finish, &block, job->output, 2 * side);
        }
        finish_some_sums(&job->finish, &block, job->output, job->columns);
    }
}

INLINE bool patch_from_points(line_transform *transform, int side, float range,
                              const patch_job *job)
{
    patch_results results[MAX_PATCH_CHANNELS / LANES];
    vector peaks = splat(0);
    vector faults = splat(0);
    for (int64_t i = 0; i * LANES < job->channels; i++) {
        peaks = at_least(peaks, lanes_from_points(transform, side, job, i * LANES, results[i]));
        faults += nan_unless_finite(side, results[i]);
    }
    const float peak = across_lanes(at_least, peaks);
    if (peak > job->ceiling || !all_reach(side, job, results, peak / range, faults)) {
        return false;
    }
    int64_t channel = 0;
    for (; channel + LANES <= job->channels; channel += LANES) {
        finish_lanes(side, job, channel, LANES, results[channel / LANES]);
    }
    if (channel < job->channels) {
        finish_lanes(side, job, channel, job->channels - channel, results[channel / LANES]);
    }
    return true;
}

bool FOR_ISA(transform_outputs)(const patch_job *job)
{
    return patch_from_points(output_transform, PATCH_OUTPUTS, OUTPUT_RANGE, job);
}

bool FOR_ISA(transform_taps)(const patch_job *job)
{
    return patch_from_points(tap_transform, FILTER_SIDE, TAP_RANGE, job);
}
