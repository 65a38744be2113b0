/* The division of planes into bands, along the outermost of their axes that has several elements. A
 * band of a dense plane is contiguous. */
#ifndef KERNELS_CONV_PLANAR_BANDS_H
#define KERNELS_CONV_PLANAR_BANDS_H

#include "base/arithmetic.h"

/* Positions from `first` up to but not including `end`. */
typedef struct interval {
    int64_t first;
    int64_t end;
} interval;

static inline int band_axis(int64_t depth, int64_t height)
{
    return depth > 1 ? 0 : height > 1 ? 1 : 2;
}

/* Those i below `count` for which start + i * step lies inside the bounds. */
static inline interval steps_inside(int64_t start, int64_t step, int64_t count, interval bounds)
{
    const int64_t first = divide_up(larger(bounds.first - start, 0), step);
    const int64_t end = smaller(count, divide_up(larger(bounds.end - start, 0), step));
    return (interval){first, larger(first, end)};
}

#endif
