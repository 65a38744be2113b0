/* From the indices of a gather or a scatter to offsets. The compiler vectorises these loops. */
#include "kernels/simd/data/loops.h"

/* Unsigned, since the offset of an index that is out of range may overflow. */
INLINE uint64_t add_line(int64_t size, const offset_job *job, uint64_t *restrict offsets,
                         int64_t offset_step, const char *restrict indices, int64_t index_step,
                         int64_t count)
{
    const uint64_t limit = (uint64_t)job->limit;
    const uint64_t stride = (uint64_t)job->stride;
    uint64_t in_range = UINT64_MAX; /* In its top bit. */
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = key_at(size, indices, i * index_step);
        const uint64_t position = (uint64_t)index + (index < 0 ? limit : 0);
        in_range &= (position - limit) & ~position;
        offsets[i * offset_step] += position * stride;
    }
    return in_range;
}

INLINE bool add_offsets_of(int64_t size, offset_job job)
{
    enum {
        SHORTEST_LINE = 8
    };
    uint64_t *offsets = (uint64_t *)job.offsets;
    const char *indices = job.indices;
    uint64_t in_range = UINT64_MAX;
    if (job.offset_stride == job.columns && job.row_stride == job.columns * job.column_stride) {
        job.columns *= job.rows;
        job.rows = 1;
    }
    const bool goes_down = job.columns < SHORTEST_LINE && job.columns < job.rows;
    for (int64_t i = 0; i < (goes_down ? job.columns : job.rows); i++) {
        uint64_t *line = offsets + i * (goes_down ? 1 : job.offset_stride);
        const char *first = indices + i * (goes_down ? job.column_stride : job.row_stride) * size;
        if (!goes_down && job.column_stride == 1) {
            in_range &= add_line(size, &job, line, 1, first, 1, job.columns);
        } else if (!goes_down && job.column_stride == 0) {
            in_range &= add_line(size, &job, line, 1, first, 0, job.columns);
        } else {
            in_range &= add_line(size, &job, line, goes_down ? job.offset_stride : 1, first,
                                 goes_down ? job.row_stride : job.column_stride,
                                 goes_down ? job.rows : job.columns);
        }
    }
    return in_range >> 63;
}

bool FOR_ISA(add_offsets)(const offset_job *job)
{
    return job->index_size == 4 ? add_offsets_of(4, *job) : add_offsets_of(8, *job);
}
