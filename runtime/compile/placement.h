/* How views change a placement. Nothing here moves data. */
#ifndef RUNTIME_COMPILE_PLACEMENT_H
#define RUNTIME_COMPILE_PLACEMENT_H

#include "runtime/backend.h"

placement placement_dense(graph *g, int buffer, onr_type type, const shape *s,
                          const axis_order *order);

/* Whether each element has the same offset in both, whatever their buffers. */
bool placements_coincide(const placement *a, const placement *b);

/* The placement of a view node whose operand lies at `source`. False if it is a reshape that these
 * strides cannot express. */
bool placement_of_view(value x, const placement *source, placement *result);

/* With no data yet. `values` is as dim_table_evaluate() sets it, or NULL for the present ones. */
view placement_view(const placement *p, const int64_t *values);

#endif
