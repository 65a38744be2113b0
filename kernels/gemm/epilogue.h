/* The epilogue: the pointwise nodes fused behind a matmul or a convolution. A leading bias,
 * residual add and clamp (ReLU or Clip) are applied in the microkernel's registers. The rest run as
 * a pointwise program on each finished region, while it is in the cache. The result is seen as a
 * matrix whose columns are its innermost axis. */
#ifndef KERNELS_GEMM_EPILOGUE_H
#define KERNELS_GEMM_EPILOGUE_H

#include "kernels/pointwise/program.h"

typedef struct epilogue {
    int bias; /* The index of a view, or 0 for none. */
    int residual;
    finish clamp; /* Without its addends. */
    program rest;
    const struct operand_format *format;
} epilogue;

/* The step of a group's anchor: the matmul or convolution that the epilogue follows. Its kernel
 * sees the result, arranged in `order`, then the two operands, and has the epilogue as its
 * parameters. */
typedef struct anchor_step {
    const kernel *kernel;
    axis_order order;
    placement operands[2];
    const struct operand_format *format; /* For a kernel that rounds them. */
    /* The kernel is channels-last and spaces its rows by result_stride(), so it can write into a
     * slice of a wider tensor. */
    bool leaves_gaps;
    /* The result is [batch, channel, space...]. In registers the kernel takes a bias, which is for
     * each channel, and a clamp. */
    bool is_planar;
    bool may_overwrite_residual; /* Each element is read before the result's is written. */
    bool lacks_finish; /* The kernel applies nothing in registers; the program does it all. */
    int extra_count;   /* Of further operands, whose views follow those of the two. */
    placement extras[3];
} anchor_step;

void lower_with_epilogue(const simd *isa, lowering *l, const group *fused, const anchor_step *step);

/* If x is a ReLU or a Clip, sets the clamp from it and returns true. */
bool finish_takes_clamp(finish *last, value x);

static inline const simd *epilogue_isa(const kernel_call *call)
{
    return ((const epilogue *)call->parameters)->rest.isa;
}

/* The stride between the rows of a call's result. */
int64_t result_stride(const kernel_call *call);

/* For the kernel's bind(). Returns the bytes that it needs at the start of the scratch memory. */
size_t epilogue_bind(const kernel_call *call, matrix_loops *over);

/* For a job whose output starts at this row and column of the result. */
finish epilogue_finish(const kernel_call *call, int64_t row, int64_t column);

void epilogue_run(const kernel_call *call, const matrix_loops *over, region part, int worker);

/* For a kernel that cannot do that as it goes. It uses the threads. */
void epilogue_run_all(const kernel_call *call, const matrix_loops *over);

#endif
