/* Replaces the composites for which a back end has no kernel by their decompositions. */
#include "graph/build.h"
#include "graph/passes/passes.h"
#include "graph/rules.h"

typedef struct decomposition {
    composite_test *keeps;
    value (*expand)(value);
    const void *argument;
    bool has_changed;
} decomposition;

static value decompose_node(void *argument, value original, value n)
{
    (void)original;
    decomposition *state = argument;
    value result = n;
    if (is_composite(n->is.op) && !state->keeps(state->argument, n)) {
        result = ir_decompose(n);
    } else if (state->expand) {
        result = state->expand(n);
    }
    state->has_changed |= result != n;
    return result;
}

void decompose(computation *c, composite_test *keeps, value (*expand)(value), const void *argument)
{
    /* A decomposition may hold simpler composites, as attention holds softmax. */
    decomposition state = {keeps, expand, argument, true};
    while (state.has_changed) {
        state.has_changed = false;
        computation_rewrite(c, decompose_node, &state);
    }
}
