/* Pools and their derivatives, and the convolutions that cuDNN does not do, with a thread for each
 * element of a dense result. Declared before this: element, RANK, the number of spatial axes,
 * HAS_WINNERS, and ELEMENT_FUNCTION, which names one of the functions below. */

typedef window_arguments arguments;
typedef as<element>::wide wide;

/* A position along the spatial axes. */
struct point {
    i64 along[RANK];
};

/* An element of the result. */
struct place {
    i64 batch;
    i64 channel;
    point at;
};

inline i64 offset_of(const strided &view, i64 batch, i64 channel, const point &at)
{
    i64 offset = batch * view.strides[0] + channel * view.strides[1];
#pragma unroll
    for (int axis = 0; axis < RANK; axis++) {
        offset += at.along[axis] * view.strides[2 + axis];
    }
    return offset;
}

inline wide read(const arguments &given, int view, i64 batch, i64 channel, const point &at)
{
    return load<element>(given.views[view], offset_of(given.views[view], batch, channel, at));
}

/* Steps in row-major order, and returns false after the last. */
template <class F> inline bool advance(point &at, F size_of)
{
#pragma unroll
    for (int axis = RANK - 1; axis >= 0; axis--) {
        if (++at.along[axis] < size_of(axis)) {
            return true;
        }
        at.along[axis] = 0;
    }
    return false;
}

inline bool next_tap(const arguments &given, point &tap)
{
    return advance(tap, [&](int axis) { return given.axes[axis].kernel; });
}

/* Where a window has this tap, in the input that view 1 is. False if that is padding. */
inline bool find_input(const arguments &given, const point &output, const point &tap, point &input)
{
    bool is_inside = true;
#pragma unroll
    for (int axis = 0; axis < RANK; axis++) {
        const window_axis &w = given.axes[axis];
        input.along[axis] =
            output.along[axis] * w.stride.size + tap.along[axis] * w.dilation - w.pad;
        is_inside &= (u64)input.along[axis] < (u64)given.sizes[1][2 + axis];
    }
    return is_inside;
}

/* The window that has this tap at this input, if the output that `view` is has one. */
inline bool find_output(const arguments &given, int view, const point &input, const point &tap,
                        point &output)
{
    bool exists = true;
#pragma unroll
    for (int axis = 0; axis < RANK; axis++) {
        const window_axis &w = given.axes[axis];
        const i64 start = input.along[axis] + w.pad - tap.along[axis] * w.dilation;
        output.along[axis] = divide(at_least(start, 0LL), w.stride);
        exists &= output.along[axis] * w.stride.size == start &&
                  output.along[axis] < given.sizes[view][2 + axis];
    }
    return exists;
}

/* ---- Pools ---- */

inline wide sum_pool(const arguments &given, const place &p)
{
    wide total = 0;
    point tap = {};
    point input;
    do {
        if (find_input(given, p.at, tap, input)) {
            total = add_product(total, read(given, 1, p.batch, p.channel, input), (wide)1);
        }
    } while (next_tap(given, tap));
    return total;
}

struct maximum {
    bool exists;
    wide number;
    point at;
    int tap;
};

/* The first of equals wins, and so does the first NaN. */
inline maximum find_maximum(const arguments &given, const place &window)
{
    maximum best = {false, as<element>::lowest()};
    point tap = {};
    point input;
    int number = 0;
    do {
        if (find_input(given, window.at, tap, input)) {
            const wide x = read(given, 1, window.batch, window.channel, input);
            if (!best.exists || (best.number == best.number && !(x <= best.number))) {
                best = {true, x, input, number};
            }
        }
        number++;
    } while (next_tap(given, tap));
    return best;
}

inline wide max_pool(const arguments &given, const place &p)
{
    return find_maximum(given, p).number;
}

inline wide max_pool_tangent(const arguments &given, const place &p)
{
    const maximum best = find_maximum(given, p);
    return best.exists ? read(given, 2, p.batch, p.channel, best.at) : 0;
}

/* The winners lie as the cotangent does, which is dense. */
inline int &winner_of(const arguments &given, const place &window)
{
    return given.winners[offset_of(given.views[2], window.batch, window.channel, window.at)];
}

/* Each element finds the windows that it has won, so that no atomic adds are needed. */
inline wide max_pool_gradient(const arguments &given, const place &p)
{
    wide total = 0;
    point tap = {};
    place window = p;
    int number = 0;
    do {
        if (find_output(given, 2, p.at, tap, window.at) && winner_of(given, window) == number) {
            total = add_product(total, read(given, 2, p.batch, p.channel, window.at), (wide)1);
        }
        number++;
    } while (next_tap(given, tap));
    return total;
}

/* ---- Convolutions ---- */

inline wide convolution(const arguments &given, const place &p)
{
    const i64 channels = given.sizes[2][1];
    const i64 first = p.channel / (given.sizes[2][0] / given.groups) * channels;
    wide total = 0;
    point tap = {};
    point input;
    do {
        const bool is_inside = find_input(given, p.at, tap, input);
        for (i64 i = 0; is_inside && i < channels; i++) {
            total = add_product(total, read(given, 1, p.batch, first + i, input),
                                read(given, 2, p.channel, i, tap));
        }
    } while (next_tap(given, tap));
    return total;
}

inline wide convolution_input_gradient(const arguments &given, const place &p)
{
    const i64 filters = given.sizes[2][0] / given.groups;
    const i64 first = p.channel / given.sizes[2][1] * filters;
    const i64 channel = p.channel % given.sizes[2][1];
    wide total = 0;
    point tap = {};
    point output;
    do {
        const bool exists = find_output(given, 1, p.at, tap, output);
        for (i64 i = first; exists && i < first + filters; i++) {
            total = add_product(total, read(given, 1, p.batch, i, output),
                                read(given, 2, i, channel, tap));
        }
    } while (next_tap(given, tap));
    return total;
}

/* The place's batch is a filter, and its point a tap. */
inline wide convolution_weight_gradient(const arguments &given, const place &p)
{
    const i64 group = p.batch / (given.sizes[0][0] / given.groups);
    const i64 channel = group * given.sizes[0][1] + p.channel;
    wide total = 0;
    point output = {};
    point input;
    do {
        const bool is_inside = find_input(given, output, p.at, input);
        for (i64 i = 0; is_inside && i < given.sizes[1][0]; i++) {
            total = add_product(total, read(given, 1, i, channel, input),
                                read(given, 2, i, p.batch, output));
        }
    } while (advance(output, [&](int axis) { return given.sizes[2][2 + axis]; }));
    return total;
}

inline i64 coordinate(const arguments &given, int axis, i64 index)
{
    const i64 whole = divide(index, given.result_strides[axis]);
    return whole - divide(whole, given.result_sizes[axis]) * given.result_sizes[axis].size;
}

inline void run(const arguments &given)
{
    for (i64 index = first_index(); index < given.count; index += index_step()) {
        place p = {coordinate(given, 0, index), coordinate(given, 1, index)};
#pragma unroll
        for (int axis = 0; axis < RANK; axis++) {
            p.at.along[axis] = coordinate(given, 2 + axis, index);
        }
        if (HAS_WINNERS && given.finds_winners) {
            winner_of(given, p) = find_maximum(given, p).tap;
        } else {
            store<element>(given.views[0], index, ELEMENT_FUNCTION(given, p));
        }
    }
}

#undef ELEMENT_FUNCTION
