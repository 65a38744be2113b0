/* The steps that are one generated program: fused groups, reductions, copies and Adam. */
#include "cuda/ops/program.h"
#include "graph/build.h"
#include "graph/composites/training.h"

static void emit_group(program_builder *b, const kernel *k, value x, bool may_run_early)
{
    text source = {0};
    program_write(&source, b, 0);
    program_write_evaluate(&source);
    program_close(b, k->name, &source);
    program_emit(b->lowering, k, x, &b->made, b->placements, may_run_early);
}

void cuda_lower_pointwise(lowering *l, const group *fused)
{
    value x = fused->result;
    program_builder b;
    program_open(&b, l, fused);
    const bool narrows = x->is.op == OP_CAST && is_half(x->type);
    axis_order order;
    const bool is_ordered = narrows && cuda_order_for_reader(lower_first_reader(l, x), x, &order);
    program_place_results(&b, is_ordered ? &order : NULL);
    /* The 16-bit copies of a trainer's weights are kept for the backward pass anyway. */
    const bool may_run_early = narrows && fused->member_count == 1 && b.count > b.first_input &&
                               lower_is_given(l, &b.placements[b.first_input]);
    emit_group(&b, fused->reduction ? &cuda_reduction_kernel : &cuda_pointwise_kernel, x,
               may_run_early);
}

void cuda_lower_reduction(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    const group reading = {operand(x, 0), .reduction = x, .is_only_reduced = true};
    program_builder b;
    program_open(&b, l, &reading);
    program_place_results(&b, NULL);
    emit_group(&b, &cuda_reduction_kernel, x, false);
}

/* ---- Programs of fixed text ---- */

static void emit_copy(lowering *l, value x, const placement *pair, bool may_run_early)
{
    placement as_bits[] = {pair[0], pair[1]};
    if (pair[0].type == pair[1].type) {
        as_bits[0].type = as_bits[1].type = code_bits_type(pair->type);
    }
    text source = {0};
    program p = program_start_fixed(&source, as_bits, 2, 1);
    text_print(&source, "%s", source_of_copy);
    p.function = code_offer(l, x, "copy", &source, source_of_pointwise);
    program_emit(l, &cuda_copy_kernel, x, &p, pair, may_run_early);
}

void cuda_emit_copy(lowering *l, value x, const placement *target, const placement *source)
{
    emit_copy(l, x, (placement[]){*target, *source}, false);
}

placement cuda_convert(lowering *l, value x, const placement *source, onr_type type)
{
    const axis_order order = order_row_major();
    const placement pair[] = {lower_temporary(l, type, &source->shape, &order), *source};
    emit_copy(l, x, pair, lower_is_given(l, source));
    return pair[0];
}

void cuda_lower_adam(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    const axis_order order = order_row_major();
    placement placements[ADAM_RESULTS + ADAM_OPERANDS];
    for (int i = 0; i < ADAM_OPERANDS; i++) {
        placements[ADAM_RESULTS + i] =
            (i == ADAM_GRADIENT ? cuda_operand : lower_operand)(l, operand(x, i));
    }
    for (int i = 0; i < ADAM_RESULTS; i++) {
        placements[i] = lower_sibling_result(l, x, i, &x->shape, &order);
    }
    text source = {0};
    program p = program_start_fixed(&source, placements, COUNT_OF(placements), ADAM_RESULTS);
    text_print(&source, "%s", source_of_adam);
    p.function = code_offer(l, x, "adam", &source, source_of_pointwise);
    program_emit(l, &cuda_adam_kernel, x, &p, placements, false);
}
