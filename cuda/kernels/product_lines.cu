/* The operands of a matrix product, as lines along its depth: one for each row of the result, and
 * one for each column.
 *
 * Declared before this: the views DATA and WEIGHT, and WEIGHT_IS_RIGHT. DATA is an image if TAPS_Y
 * is not 0, with the numbers of depthwise.cu, CHANNELS, and the views Y and X. WEIGHT is
 * block-quantized if BITS is not 0, with CODES_PER_ELEMENT, BLOCK_SIZE, MIDDLE_CODE, IS_TRANSPOSED,
 * the views SCALES and ZERO_POINTS, and the view X for its column. An absent view is WEIGHT. */

struct line {
    i64 offset;
    i64 further[2]; /* A pixel's coordinates, or offsets in the scales and zero points. */
    int column;
};

template <bool IS_WEIGHT> inline line line_at(const place &at, int lane)
{
    const auto offset = [&](int view) { return at.offsets[view] + lane * at.step(view); };
    if (IS_WEIGHT) {
        return {offset(WEIGHT), {offset(SCALES), offset(ZERO_POINTS)}, (int)offset(X)};
    }
    return {offset(DATA), {offset(Y), offset(X)}};
}

/* The depth follows the filter's order in memory. */
inline float window_element(const arguments &given, const line &pixel, int k)
{
    constexpr int WIDTH = TAPS_X > 0 ? TAPS_X : 1;
    constexpr int TAPS = TAPS_Y > 0 ? TAPS_Y * WIDTH : 1;
    const summed_axes &sum = given.sum;
    const int channel = CHANNELS_LAST ? k % CHANNELS : k / TAPS;
    const int tap = CHANNELS_LAST ? k / CHANNELS : k % TAPS;
    const int y = (int)pixel.further[0] * STRIDE_Y + tap / WIDTH * DILATION_Y - sum.pads[0];
    const int x = (int)pixel.further[1] * STRIDE_X + tap % WIDTH * DILATION_X - sum.pads[1];
    if (k >= sum.depth || (unsigned)y >= (unsigned)sum.sizes[0] ||
        (unsigned)x >= (unsigned)sum.sizes[1]) {
        return 0;
    }
    return load<view_type<DATA>>(given.views[DATA], pixel.offset + channel * sum.steps[0] +
                                                        y * sum.image_steps[0] +
                                                        x * sum.image_steps[1]);
}

/* One of the codes that an element holds, the lowest first. */
template <class T> inline float code_in(T element, int index)
{
    if constexpr (sizeof(T) == 1 && CODES_PER_ELEMENT > 1) {
        return (float)(element >> index % CODES_PER_ELEMENT * BITS & ((1 << BITS) - 1));
    } else {
        return (float)as<T>::widen(element);
    }
}

template <int VIEW> inline float code_at(const arguments &given, i64 offset, i64 index)
{
    constexpr int PER_ELEMENT = sizeof(view_type<VIEW>) == 1 ? CODES_PER_ELEMENT : 1;
    const view_type<VIEW> *elements = (const view_type<VIEW> *)given.views[VIEW].data;
    return code_in(elements[offset + index / PER_ELEMENT], (int)(index % PER_ELEMENT));
}

struct block_grid {
    float zero;
    float scale;
};

/* Of the weight's row at these offsets, at a position along it. */
inline block_grid grid_at(const arguments &given, i64 scales, i64 zero_points, i64 position)
{
    const i64 block = position / BLOCK_SIZE;
    return {ZERO_POINTS != WEIGHT ? code_at<ZERO_POINTS>(given, zero_points, block)
                                  : (float)MIDDLE_CODE,
            (float)load<view_type<SCALES>>(given.views[SCALES], scales + block)};
}

/* A block holds a whole number of packs. */
template <class T, int N>
inline pack<T, N> read_quantized(const arguments &given, const line &row, i64 k)
{
    typedef view_type<WEIGHT> stored;
    constexpr int ELEMENTS = N / CODES_PER_ELEMENT;
    const i64 left = given.sum.depth - k;
    pack<T, N> weights = {};
    if (left > 0) {
        const auto codes = read_padded<stored, ELEMENTS>(
            (const stored *)given.views[WEIGHT].data + row.offset + k / CODES_PER_ELEMENT, 1,
            (left + CODES_PER_ELEMENT - 1) / CODES_PER_ELEMENT, given.sum.wide >> 1 & 1);
        const block_grid grid = grid_at(given, row.further[0], row.further[1], k);
#pragma unroll
        for (int i = 0; i < N; i++) {
            const float steps = code_in(codes.at[i / CODES_PER_ELEMENT], i) - grid.zero;
            weights.at[i] = as<T>::from(i < left ? steps * grid.scale : 0.0F);
        }
    }
    return weights;
}

/* Where the depth runs across the weight's rows. */
inline float transposed_element(const arguments &given, const line &column, i64 k)
{
    const i64 *steps = given.sum.steps;
    if (k >= given.sum.depth) {
        return 0;
    }
    const block_grid grid = grid_at(given, k * steps[2], k * steps[3], column.column);
    return (code_at<WEIGHT>(given, k * steps[1], column.column) - grid.zero) * grid.scale;
}

/* N elements from position k, which is a multiple of N. Those past the depth are zeros. */
template <bool IS_WEIGHT, class T, int N>
inline pack<T, N> read_line(const arguments &given, const line &from, i64 k)
{
    constexpr int VIEW = IS_WEIGHT ? WEIGHT : DATA;
    if constexpr (IS_WEIGHT ? IS_TRANSPOSED : TAPS_Y > 0) {
        pack<T, N> read;
#pragma unroll
        for (int i = 0; i < N; i++) {
            read.at[i] = as<T>::from(IS_WEIGHT ? transposed_element(given, from, k + i)
                                               : window_element(given, from, (int)k + i));
        }
        return read;
    } else if constexpr (IS_WEIGHT && BITS > 0) {
        return read_quantized<T, N>(given, from, k);
    } else {
        const i64 step = given.sum.steps[IS_WEIGHT];
        return read_padded<T, N>((const view_type<VIEW> *)given.views[VIEW].data + from.offset +
                                     k * step,
                                 step, given.sum.depth - k, given.sum.wide >> IS_WEIGHT & 1);
    }
}
