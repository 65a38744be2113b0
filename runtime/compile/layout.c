#include "runtime/layout.h"

#include "runtime/compile/lowering.h"

bool lower_reaches_output(const lowering *l, value x)
{
    const value_list *outputs = &l->plan->computation.outputs;
    for (size_t i = 0; i < outputs->count; i++) {
        value source = outputs->items[i];
        while (source != x && (source->is.op == OP_RESHAPE || source->is.op == OP_CAST)) {
            source = operand(source, 0);
        }
        if (source == x) {
            return true;
        }
    }
    return false;
}
