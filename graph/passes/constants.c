#include "graph/passes/constants.h"

const onr_tensor *constant_behind(value x)
{
    x = x->is.op == OP_RESHAPE ? operand(x, 0) : x;
    return x->is.op == OP_CONSTANT ? x->is.tensor : NULL;
}

bool constant_passes(value x, bool (*test)(double element, int64_t index))
{
    onr_tensor *readable = NULL;
    const onr_status status = tensor_share_on(NULL, constant_behind(x), &readable);
    if (status != ONR_OK) {
        graph_fail_with(x->graph, status, "%s", onr_last_error());
    }
    bool passes = readable != NULL;
    for (int64_t i = 0; passes && i < readable->count; i++) {
        passes = test(tensor_double(readable, i), i);
    }
    onr_tensor_release(readable);
    return passes;
}
