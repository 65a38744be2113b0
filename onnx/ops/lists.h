/* Attributes that hold a model's data, such as coefficients and vocabularies, as constants. */
#ifndef ONNX_OPS_LISTS_H
#define ONNX_OPS_LISTS_H

#include "graph/ops/host/call.h"
#include "onnx/trace/call.h"

/* A vector that holds its own copy of the elements. */
value copied_constant(graph *g, onr_type type, int64_t count, const void *elements);

/* The elements of an attribute, as a vector. One that is not given is an empty vector of `type`. */
value list_attribute(const call *c, const char *name, onr_type type);

/* The same for a scalar. */
value string_attribute(const call *c, const char *name, const char *fallback);

value string_constant(graph *g, const char *characters);

/* Of a vector that came from list_attribute(). */
static inline int64_t list_length(value list)
{
    return list->shape.sizes[0]->present;
}

/* Whichever of these attributes has elements; `names` end with NULL. It fails the graph if several
 * have, and gives NULL if none is given at all. */
value chosen_list(const call *c, const char *const *names);

/* The same, but having none fails the graph too. */
value required_list(const call *c, const char *const *names);

/* Each fails the graph and returns false unless its condition holds. */
bool require_length(value list, const char *name, int64_t count, const char *things);
bool require_strings(value x, const char *what);

#endif
