#include "kernels/loop_nest.h"

#include "base/arithmetic.h"

static bool axes_merge(int outer, int inner, int64_t inner_size, const view *views, int view_count)
{
    for (int i = 0; i < view_count; i++) {
        if (views[i].strides[outer] != views[i].strides[inner] * inner_size) {
            return false;
        }
    }
    return true;
}

loop_nest loop_nest_over(const int64_t *sizes, int end, const view *views, int view_count)
{
    loop_nest loops = {.sizes = {1}};
    for (int axis = 0; axis < end; axis++) {
        if (sizes[axis] == 1) {
            continue;
        }
        int last = loops.rank - 1;
        if (last >= 0 && axes_merge(loops.axes[last], axis, sizes[axis], views, view_count)) {
            loops.sizes[last] *= sizes[axis];
            loops.axes[last] = axis;
        } else {
            loops.sizes[loops.rank] = sizes[axis];
            loops.axes[loops.rank++] = axis;
        }
    }
    loops.rank = (int)larger(loops.rank, 1);
    return loops;
}

int64_t loop_nest_pop(loop_nest *loops, int *axis)
{
    int last = loops->rank - 1;
    int64_t size = loops->sizes[last];
    *axis = loops->axes[last];
    loops->sizes[last] = 1;
    loops->rank = (int)larger(last, 1);
    return size;
}

loop_nest loop_nest_pop_short(loop_nest *loops, int64_t most_steps)
{
    int kept = loops->rank;
    while (kept > 1 && loops->sizes[kept - 1] <= most_steps) {
        most_steps /= larger(loops->sizes[--kept], 1);
    }
    loop_nest inner = {0};
    for (int loop = kept; loop < loops->rank; loop++) {
        inner.axes[inner.rank] = loops->axes[loop];
        inner.sizes[inner.rank++] = loops->sizes[loop];
    }
    loops->rank = kept;
    return inner;
}

int64_t product_of(const int64_t *sizes, int count)
{
    int64_t product = 1;
    for (int i = 0; i < count; i++) {
        product *= sizes[i];
    }
    return product;
}

int64_t loop_nest_count(const loop_nest *loops)
{
    return product_of(loops->sizes, loops->rank);
}

int64_t loop_nest_offset(const loop_nest *loops, const view *v, int64_t index)
{
    int64_t offset = 0;
    for (int loop = loops->rank - 1; loop > 0; loop--) {
        offset += index % loops->sizes[loop] * v->strides[loops->axes[loop]];
        index /= loops->sizes[loop];
    }
    return offset + index * v->strides[loops->axes[0]];
}

void lattice_append(lattice *points, int64_t size, int64_t stride)
{
    int last = points->rank - 1;
    if (size == 1) {
        return;
    }
    if (last >= 0 && points->strides[last] == size * stride) {
        points->sizes[last] *= size;
        points->strides[last] = stride;
    } else {
        points->sizes[points->rank] = size;
        points->strides[points->rank++] = stride;
    }
}

int64_t lattice_count(const lattice *points)
{
    return product_of(points->sizes, points->rank);
}

int64_t lattice_offset(const lattice *points, int64_t index)
{
    int64_t offset = 0;
    for (int axis = points->rank - 1; axis > 0; axis--) {
        offset += index % points->sizes[axis] * points->strides[axis];
        index /= points->sizes[axis];
    }
    return offset + index * points->strides[0];
}

void lattice_offsets(const lattice *points, int64_t first, int64_t count, int64_t *offsets)
{
    const int last = points->rank - 1;
    const int64_t line = last < 0 ? 1 : points->sizes[last];
    const int64_t stride = last < 0 ? 0 : points->strides[last];
    for (int64_t done = 0; done < count;) {
        int64_t offset = lattice_offset(points, first + done);
        int64_t end = smaller(count, done + line - (first + done) % line);
        for (; done < end; done++, offset += stride) {
            offsets[done] = offset;
        }
    }
}
