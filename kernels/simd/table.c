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
    .step_cell = FOR_ISA(step_cell),
    .random = FOR_ISA(random),
    .max_pool_backward = FOR_ISA(max_pool_backward),
    .interpolate_rows = FOR_ISA(interpolate_rows),
    .reduce_rows = FOR_ISA(reduce_rows),
    .reduce_row = FOR_ISA(reduce_row),
    .softmax = FOR_ISA(softmax),
    .log_softmax = FOR_ISA(log_softmax),
    .online_softmax = FOR_ISA(online_softmax),
    .score_keys = FOR_ISA(score_keys),
    .add_values = FOR_ISA(add_values),
    .scale_row = FOR_ISA(scale_row),
    .normalize = FOR_ISA(normalize),
};
