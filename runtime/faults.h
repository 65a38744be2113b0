/* The errors that a running kernel can report, with the same messages on every back end. */
#ifndef RUNTIME_FAULTS_H
#define RUNTIME_FAULTS_H

#include <inttypes.h>

#include "graph/graph.h"

static inline onr_status fail_for_index(value x, int64_t index, int axis, int64_t size)
{
    return fail(x->is_constant ? ONR_ERROR_FORMAT : ONR_ERROR_INPUT,
                "the index %" PRId64 " is out of range for axis %d, whose size is %" PRId64, index,
                axis, size);
}

static inline onr_status fail_for_label(int64_t label, int64_t classes)
{
    return fail(ONR_ERROR_INPUT,
                "the label %" PRId64 " is out of range: there are %" PRId64 " classes", label,
                classes);
}

#endif
