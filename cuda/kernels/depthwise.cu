/* A depthwise convolution, or its input's gradient, as the anchor of a program. The gradient is a
 * convolution of the cotangent, with zeros between its elements, by the mirrored filter.
 *
 * Declared before this: the views IMAGE and FILTER, at the channel's start; the views Y and X,
 * whose offsets are the result's coordinates; CHANNELS_LAST, or else packs lie along the width;
 * IS_GRADIENT; and TAPS, STRIDE and DILATION, each with _Y and with _X. */

typedef pack<float, PACK> sums;

constexpr int STEP_Y = IS_GRADIENT ? 1 : STRIDE_Y;
constexpr int STEP_X = IS_GRADIENT ? 1 : STRIDE_X;

/* The element of the image at a position of its padded and spread form, or -1. */
template <int STRIDE> inline int source_of(int position, int size)
{
    const int spread = IS_GRADIENT ? STRIDE : 1;
    const bool exists = position >= 0 && position % spread == 0 && position / spread < size;
    return exists ? position / spread : -1;
}

inline i64 tap_offset(const summed_axes &sum, int y, int x)
{
    return (IS_GRADIENT ? TAPS_Y - 1 - y : y) * sum.filter_steps[0] +
           (IS_GRADIENT ? TAPS_X - 1 - x : x) * sum.filter_steps[1];
}

/* The windows of a pack overlap, so the part of the row that they cover is read once. */
inline void add_row_along_width(const arguments &given, const place &at, i64 row, int left,
                                int tap_y, sums &totals)
{
    constexpr int SPAN = (PACK - 1) * STEP_X + (TAPS_X - 1) * DILATION_X + 1;
    float covered[SPAN];
#pragma unroll
    for (int i = 0; i < SPAN; i++) {
        const int x = source_of<STRIDE_X>(left + i, given.sum.sizes[1]);
        const i64 offset = at.offsets[IMAGE] + row + x * given.sum.image_steps[1];
        covered[i] = x < 0 ? 0 : load<view_type<IMAGE>>(given.views[IMAGE], offset);
    }
#pragma unroll
    for (int tap = 0; tap < TAPS_X; tap++) {
        const float weight = load<view_type<FILTER>>(
            given.views[FILTER], at.offsets[FILTER] + tap_offset(given.sum, tap_y, tap));
#pragma unroll
        for (int i = 0; i < PACK; i++) {
            totals.at[i] = fma(covered[i * STEP_X + tap * DILATION_X], weight, totals.at[i]);
        }
    }
}

inline void add_row_along_channels(const arguments &given, const place &at, i64 row, int left,
                                   int tap_y, sums &totals)
{
#pragma unroll
    for (int tap = 0; tap < TAPS_X; tap++) {
        const int x = source_of<STRIDE_X>(left + tap * DILATION_X, given.sum.sizes[1]);
        if (x < 0) {
            continue;
        }
        const auto pixels = at.read<view_type<IMAGE>>(IMAGE, row + x * given.sum.image_steps[1]);
        const auto weights = at.read<view_type<FILTER>>(FILTER, tap_offset(given.sum, tap_y, tap));
#pragma unroll
        for (int i = 0; i < PACK; i++) {
            totals.at[i] = fma(as<view_type<IMAGE>>::widen(pixels.at[i]),
                               as<view_type<FILTER>>::widen(weights.at[i]), totals.at[i]);
        }
    }
}

inline pack<result_element, PACK> evaluate(const arguments &given, const place &at)
{
    const int top = (int)at.offsets[Y] * STEP_Y - given.sum.pads[0];
    const int left = (int)at.offsets[X] * STEP_X - given.sum.pads[1];
    sums totals = {};
#pragma unroll 1
    for (int tap = 0; tap < TAPS_Y; tap++) {
        const int y = source_of<STRIDE_Y>(top + tap * DILATION_Y, given.sum.sizes[0]);
        if (y >= 0 && CHANNELS_LAST) {
            add_row_along_channels(given, at, y * given.sum.image_steps[0], left, tap, totals);
        } else if (y >= 0) {
            add_row_along_width(given, at, y * given.sum.image_steps[0], left, tap, totals);
        }
    }
    return finish(at, totals);
}
