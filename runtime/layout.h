/* What a back end may ask about the readers of a value, when it is free to choose its layout. */
#ifndef RUNTIME_LAYOUT_H
#define RUNTIME_LAYOUT_H

#include "runtime/backend.h"

/* Whether x is an output of the plan, or becomes one by reshapes and casts. Any layout but
 * row-major then costs a copy. */
bool lower_reaches_output(const lowering *l, value x);

#endif
