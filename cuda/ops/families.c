#include "cuda/ops/families.h"

#include "graph/build.h"

placement cuda_operand(lowering *l, value x)
{
    return lower_operand(l, is_widening_cast(x) ? operand(x, 0) : x);
}

int cuda_read_operands(lowering *l, value x, placement *placements)
{
    for (int i = 0; i < x->is.operand_count; i++) {
        placements[i] = cuda_operand(l, operand(x, i));
    }
    return x->is.operand_count;
}

placement cuda_sibling_result(lowering *l, value x, int result, const shape *s,
                              const axis_order *order)
{
    value sibling = lower_take_sibling(l, x, result);
    return sibling ? lower_result(l, lower_take_narrowing(l, sibling), order)
                   : lower_temporary(l, x->type, s, order);
}

bool cuda_write_tiles(text *out, const precision *chosen, onr_type type)
{
    const onr_type narrow = is_half(type) ? type : chosen->matmul_type;
    const char *name = "float";
    if (chosen->has_mma && narrow != ONR_TYPE_UNDEFINED) {
        name = code_type_name(narrow);
    } else if (chosen->allows_tf32) {
        name = "tfloat";
    }
    text_print(out, "typedef %s factor;\n%s", name, source_of_tiles);
    return chosen->has_mma && (narrow != ONR_TYPE_UNDEFINED || chosen->allows_tf32);
}

int cuda_place_operands(lowering *l, value x, placement *placements)
{
    for (int i = 0; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_operand(l, operand(x, i));
    }
    return 1 + x->is.operand_count;
}

int cuda_place_row_major(lowering *l, value x, placement *placements)
{
    const int count = cuda_place_operands(l, x, placements);
    const axis_order order = order_row_major();
    placements[0] = lower_result(l, x, &order);
    return count;
}

int cuda_place_like_first(lowering *l, value x, placement *placements)
{
    const int count = cuda_place_operands(l, x, placements);
    const axis_order order = order_like_operands(&x->shape, placements + 1, 1);
    placements[0] = lower_result(l, x, &order);
    return count;
}

void cuda_emit(lowering *l, const kernel *k, value x, const gpu_function *function,
               const placement *placements, int count)
{
    lower_emit(l, k, x, (const void *)&function, sizeof(const gpu_function *), placements, count);
}

bool cuda_require(value x, library_name which)
{
    onr_status status = library_load(which);
    if (status != ONR_OK) {
        graph_fail_with(x->graph, status, "%s", onr_last_error());
    }
    return status == ONR_OK;
}
