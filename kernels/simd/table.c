#include "kernels/simd/loops.h"

const simd FOR_ISA(simd) = {
    .lanes = LANES,
    .panel_columns = PANEL_VECTORS * LANES,
    .pointwise = FOR_ISA(pointwise_loops),
    .product = FOR_ISA(product),
    .depthwise = FOR_ISA(depthwise),
    .transform_inputs = FOR_ISA(transform_inputs),
    .multiply_points = FOR_ISA(multiply_points),
    .transform_outputs = FOR_ISA(transform_outputs),
    .transform_gradients = FOR_ISA(transform_gradients),
    .transform_taps = FOR_ISA(transform_taps),
    .step_cell = FOR_ISA(step_cell),
    .random = FOR_ISA(random),
    .route_to_maxima = FOR_ISA(route_to_maxima),
    .fold_rows = FOR_ISA(fold_rows),
    .fold_row = FOR_ISA(fold_row),
    .softmax = FOR_ISA(softmax),
    .log_softmax = FOR_ISA(log_softmax),
    .weigh_scores = FOR_ISA(weigh_scores),
    .scale_row = FOR_ISA(scale_row),
    .normalize = FOR_ISA(normalize),
};
