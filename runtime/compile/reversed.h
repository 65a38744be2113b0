/* Results that are stored backward along an axis, so that reversing them gives a dense tensor. */
#ifndef RUNTIME_COMPILE_REVERSED_H
#define RUNTIME_COMPILE_REVERSED_H

#include "runtime/backend.h"

/* As lower_result(), with a negative stride along this axis. */
placement lower_result_reversed(lowering *l, value result, const axis_order *order, int axis);

#endif
