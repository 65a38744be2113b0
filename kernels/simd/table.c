/* One instruction set's table of inner loops. */
#include "kernels/simd/loops.h"

const simd FOR_ISA(simd) = {
    .lanes = LANES,
    .panel_columns = PANEL_COLUMNS,
    .pointwise = FOR_ISA(pointwise_loops),
    .microkernel = FOR_ISA(microkernel),
    .depthwise = FOR_ISA(depthwise),
    .transform_inputs = FOR_ISA(transform_inputs),
    .multiply_points = FOR_ISA(multiply_points),
    .transform_outputs = FOR_ISA(transform_outputs),
    .convolve_patch = FOR_ISA(convolve_patch),
    .transform_gradients = FOR_ISA(transform_gradients),
    .transform_taps = FOR_ISA(transform_taps),
    .max_pool_backward = FOR_ISA(max_pool_backward),
    .reduce_rows = FOR_ISA(reduce_rows),
    .reduce_row = FOR_ISA(reduce_row),
    .widen_range = FOR_ISA(widen_range),
    .elements = &FOR_ISA(element_loops),
    .data = &FOR_ISA(data_loops),
    .math = &FOR_ISA(math_loops),
    .vision = &FOR_ISA(vision_loops),
    .gemm = &FOR_ISA(gemm_loops),
    .nn = &FOR_ISA(nn_loops),
};
