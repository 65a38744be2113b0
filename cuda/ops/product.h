/* Matrix products with an epilogue: matmuls, convolutions and block matmuls. */
#ifndef CUDA_OPS_PRODUCT_H
#define CUDA_OPS_PRODUCT_H

#include "cuda/ops/library.h"

/* The operands of an anchor, in the order of their views. */
enum {
    PRODUCT_DATA,
    PRODUCT_WEIGHT,
    PRODUCT_SCALES,
    PRODUCT_ZERO_POINTS,
    PRODUCT_OPERANDS
};

/* What a lowering has settled about its anchor. */
typedef struct product_form {
    const kernel *library; /* NULL for a block matmul. */
    library_parameters parameters;
    placement operands[PRODUCT_OPERANDS];
    axis_order order; /* Of the result. */
    int feature_axis;
} product_form;

static inline bool is_quantized(value x)
{
    return x->is.op == OP_BLOCK_MATMUL || x->is.op == OP_BLOCK_MATMUL_GRADIENT;
}

/* ---- product.c ---- */

/* Emits one step, which chooses its kernels whenever it is bound. */
void cuda_lower_product(const precision *chosen, lowering *l, const group *fused,
                        const product_form *form);

/* ---- own_product.c and own_launch.c: the project's kernels, which take any epilogue ---- */

typedef struct own_product {
    const gpu_function *tiled; /* Either may be NULL. */
    const gpu_function *thin;
    program views;
    program merge; /* Adds up the tiles' sums, if the group has a reduction. */
    int first_operand;
    axis_set rows;
    axis_set columns;
    int packed_axis;
    bool is_weight_right;
    bool uses_tensor_cores;
    bool is_required; /* No library can compute it. */
} own_product;

typedef struct own_launch {
    const gpu_function *function;
    program_arguments arguments;
    program_arguments merge;
    size_t partials_offset; /* In the scratch memory. */
} own_launch;

/* Whether they can compute this matmul or convolution, and could be the faster for it. */
bool own_product_suits(const precision *chosen, value x);

/* Whether they could still be, if all that they save is a reading of the result. */
bool own_product_keeps_members(const precision *chosen, value x);

/* Whether the group is one for them, and the reduction a sum for each of its features. */
bool own_product_takes_reduction(const precision *chosen, const group *fused, value reduction);

/* The builder's last views are the anchor's operands. */
own_product own_product_write(const precision *chosen, program_builder *b,
                              const product_form *form);

/* ONR_ERROR_UNSUPPORTED, with no message, says that a library would be faster at these sizes. */
onr_status own_product_bind(const kernel_call *call, const own_product *own, own_launch *bound,
                            size_t *scratch_size);
onr_status own_product_run(const kernel_call *call, const own_product *own, own_launch *bound);

/* ---- images.c: what those share with the depthwise kernel ---- */

/* Whether a window has one or two axes and, for the second, is one pixel with no stride or pad. */
bool has_planar_window(value x);
bool has_pixel_window(value x);

static inline bool has_window(value x)
{
    return is_windowed(x->is.op) && !has_pixel_window(x);
}

/* Declares TAPS, STRIDE and DILATION along both axes: x's, or else those of no window. */
void declare_window(text *out, value x);

/* Sets the views Y and X of the result, which is view 0, and the image's part of `sum`. False if
 * the coordinates would not fit the kernels' 32 bits. */
bool describe_image(const kernel_call *call, const view *image, view coordinates[2],
                    summed_axes *sum);

#endif
