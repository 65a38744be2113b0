/* Reading the names that exporters give to axes. */
#ifndef DIAGNOSE_INPUTS_NAMES_H
#define DIAGNOSE_INPUTS_NAMES_H

#include <stdbool.h>
#include <stddef.h>

/* Whether an axis's name says nothing, not even that it is equal to another of that name. */
bool is_placeholder(const char *name);

/* The size of the axis with this name, which has no terminator; or NaN. */
typedef double size_lookup(const void *argument, const char *name, size_t length);

/* The value of a name such as "past + sequence" or "floor(height/2)*3". NaN if it is no formula, or
 * mentions an unknown axis. */
double formula_value(const char *formula, size_lookup *lookup, const void *argument);

#endif
