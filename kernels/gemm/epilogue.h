/* The members that follow a product or a convolution. A leading bias, residual and clamp are
 * applied in registers, and the rest by a program on each finished region, while that is in the
 * cache. The result is a matrix whose columns are its innermost axis. */
#ifndef KERNELS_GEMM_EPILOGUE_H
#define KERNELS_GEMM_EPILOGUE_H

#include "kernels/pointwise/program.h"

typedef struct epilogue {
    int bias; /* The index of a view, or 0 for none. */
    int residual;
    finish clamp; /* Without its addends. */
    program rest;
} epilogue;

/* An anchor's step. Its kernel sees the result, arranged in `order`, then the two operands,
 * and has the epilogue as its parameters. */
typedef struct anchor_step {
    const kernel *kernel;
    axis_order order;
    placement operands[2];
    /* Its order is channels-last, and it spaces its rows by result_stride(), so they may have gaps.
     */
    bool leaves_gaps;
    bool may_overwrite_residual; /* Each element of it is read before that of the result is written.
                                  */
    bool lacks_finish; /* Its loop cannot finish sums, so the program gets every member. */
    int extra_count;   /* Of further operands, whose views follow those of the two. */
    placement extras[2];
} anchor_step;

void lower_with_epilogue(const simd *isa, lowering *l, const group *fused, const anchor_step *step);

/* Sets the clamp if x is one, and returns whether it is. */
bool finish_takes_clamp(finish *last, value x);

static inline const simd *epilogue_isa(const kernel_call *call)
{
    return ((const epilogue *)call->parameters)->rest.isa;
}

/* From one row of a call's result to the next. */
int64_t result_stride(const kernel_call *call);

/* For the kernel's bind(). Returns the bytes that it needs at the start of the scratch memory. */
size_t epilogue_bind(const kernel_call *call, sweep *over);

/* For a job whose output starts at this row and column of the result. */
finish epilogue_finish(const kernel_call *call, int64_t row, int64_t column);

void epilogue_run(const kernel_call *call, const sweep *over, region part, int worker);

#endif
