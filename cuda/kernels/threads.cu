/* Index arithmetic for grid-stride loops, and reductions across a thread group. */

/* A kernel may declare its own, to limit its registers so that a multiprocessor holds so many. */
enum {
    RESIDENT_BLOCKS = 0
};

inline i64 first_index()
{
    return (i64)blockIdx.x * THREADS + threadIdx.x;
}

inline i64 index_step()
{
    return (i64)gridDim.x * THREADS;
}

/* For a dividend that is not negative. */
inline i64 divide(i64 dividend, const fixed_divisor &by)
{
    return (i64)((__umul64hi((u64)dividend, by.magic) + (u64)dividend) >> by.shift);
}

/* Where each view has the element that the loops reach at this index. */
template <int COUNT>
inline void locate(const loops &over, const strided *views, i64 index, i64 (&offsets)[COUNT])
{
    const int last = (int)over.rank - 1;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        offsets[i] = 0;
    }
#pragma unroll 1
    for (int axis = 0; axis < last; axis++) {
        const i64 rest = divide(index, over.sizes[axis]);
        const i64 along = index - rest * over.sizes[axis].size;
        index = rest;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            offsets[i] += along * views[i].strides[axis];
        }
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        offsets[i] += index * views[i].strides[last];
    }
}

inline int lane_in(thread_group threads)
{
    return (int)threadIdx.x / threads.spacing % threads.lanes;
}

inline int groups_in_block(thread_group threads)
{
    return THREADS / threads.lanes;
}

inline int group_number(thread_group threads)
{
    return threads.spacing == 1 ? (int)threadIdx.x / threads.lanes
                                : (int)threadIdx.x % threads.spacing;
}

/* Swaps values with the thread whose index differs in one bit: by a warp shuffle, or between warps
 * through shared memory. The whole block must call it. */
template <class W> inline W shuffle_xor(W mine, int bit)
{
    if (bit < 32) {
        return __shfl_xor_sync(0xffffffffU, mine, bit);
    }
    __shared__ W posted[THREADS];
    posted[threadIdx.x] = mine;
    __syncthreads();
    const W theirs = posted[threadIdx.x ^ bit];
    __syncthreads();
    return theirs;
}

/* These all-reduces are deterministic, and give the same bits to the whole group. */
template <class W> inline W group_sum(thread_group threads, W mine)
{
    for (int bit = threads.spacing; bit < threads.spacing * threads.lanes; bit *= 2) {
        mine += shuffle_xor(mine, bit);
    }
    return mine;
}

/* It ignores NaN. */
template <class W> inline W group_maximum(thread_group threads, W mine)
{
    for (int bit = threads.spacing; bit < threads.spacing * threads.lanes; bit *= 2) {
        mine = fmax(mine, shuffle_xor(mine, bit));
    }
    return mine;
}

inline void report_fault(const fault_reporter &line, i64 index, i64 axis, i64 size)
{
    if (atomicCAS(&line.record->step, 0ULL, line.step) == 0) {
        line.record->index = index;
        line.record->axis = axis;
        line.record->size = size;
    }
}

/* Sets the offset that the indices at these offsets choose. False if one is out of range. */
template <int COUNT>
inline bool resolve(const indexed_axes &axes, const strided *indices, const i64 *offsets,
                    i64 *chosen)
{
    *chosen = 0;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        const i64 index = load<i64>(indices[i], offsets[i]);
        const i64 size = axes.sizes[i];
        if (index < -size || index >= size) {
            report_fault(axes.faults, index, axes.first + i, size);
            return false;
        }
        *chosen += (index < 0 ? index + size : index) * axes.strides[i];
    }
    return true;
}
