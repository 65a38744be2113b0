/* Plain loops over strided views, for code that is not performance-critical. */
#ifndef RUNTIME_VIEW_H
#define RUNTIME_VIEW_H

#include "runtime/kernel.h"

view view_dense(void *data, onr_type type, int rank, const int64_t *sizes);

/* The address of the element at `position`, which has `rank` coordinates. A view of lower rank is
 * broadcast. */
char *view_element(const view *v, int rank, const int64_t *position);

/* The bytes from the lowest element of a view to the end of its highest. */
typedef struct view_extent {
    const char *start;
    size_t size;
} view_extent;

/* The view is not empty. */
view_extent view_extent_of(const view *v);

/* Steps `position` through the chosen axes of a shape, the last fastest. It returns false, with
 * those coordinates back at zero, after the last, or when the run is stopped. */
bool position_advance(int64_t *position, const int64_t *sizes, int rank, axis_set axes);

/* The size and the stride of the last axis, which for a scalar are 1 and 0. */
int64_t view_row_length(const view *v);
int64_t view_row_stride(const view *v);

/* Copies, converting if the types differ. The source broadcasts, and need not be aligned. */
void view_copy(const view *target, const view *source);

#endif
