/* The lowerings, which backend.c puts in a table, and what they share. */
#ifndef CUDA_OPS_FAMILIES_H
#define CUDA_OPS_FAMILIES_H

#include "cuda/driver/queue.h"
#include "cuda/ops/loops.h"

/* What a back end's `kernels` points to. */
typedef struct precision {
    const char *name;
    onr_type matmul_type;
    bool allows_tf32;
    bool has_mma; /* The GPU runs cuda/kernels/tensor_cores.cu. */
} precision;

typedef void node_lowering(const precision *chosen, lowering *l, value x);
typedef void group_lowering(const precision *chosen, lowering *l, const group *fused);

void cuda_lower_pointwise(lowering *l, const group *fused);
void cuda_emit_copy(lowering *l, value x, const placement *target, const placement *source);
void cuda_emit_batch(lowering *l, const kernel *k, value x, const void *parameters, int step_count,
                     const placement *placements);

/* A dense copy in another type, on behalf of x. */
placement cuda_convert(lowering *l, value x, const placement *source, onr_type type);

node_lowering cuda_lower_sizes, cuda_lower_sequence, cuda_lower_pad, cuda_lower_concat;
node_lowering cuda_lower_gather, cuda_lower_scatter, cuda_lower_labels;
node_lowering cuda_lower_reduction, cuda_lower_softmax, cuda_lower_norm, cuda_lower_attention;
node_lowering cuda_lower_cumulative, cuda_lower_sorted_order, cuda_lower_fourier;
node_lowering cuda_lower_window, cuda_lower_recurrent, cuda_lower_recurrent_gradient;
node_lowering cuda_lower_norm_gradient, cuda_lower_cross_entropy, cuda_lower_attention_gradient;
node_lowering cuda_lower_adam;
group_lowering cuda_lower_matmul, cuda_lower_block_matmul, cuda_lower_convolution;

/* The first operand of x, copied into zero padding where x's window has pads. */
placement cuda_lower_padded_input(lowering *l, value x, const axis_order *order);

/* Whether a node with this operator has a kernel. */
bool cuda_lowers(opcode op);

/* Whether the kernel takes this form of the composite. */
bool cuda_accepts_attention(value x);
bool cuda_accepts_attention_gradient(value x);
bool cuda_accepts_block_matmul(value x);
bool cuda_accepts_recurrent(value x);

bool cuda_convolution_takes_epilogue(const precision *chosen, value x);

/* Whether the project's own kernel takes it. With the channels last, it wants its filter so. */
bool cuda_is_depthwise(value x);
axis_order cuda_depthwise_filter_order(int rank);
void cuda_lower_depthwise(lowering *l, const group *fused, bool is_channels_last);

/* Sets the order in which a convolution wants this 16-bit operand. False for any other reader, or
 * for none. */
bool cuda_order_for_reader(value reader, value x, axis_order *order);

/* Declares `factor` of cuda/kernels/tiles.cu for operands of this type, and adds that file. Returns
 * whether it is for tensor cores. */
bool cuda_write_tiles(text *out, const precision *chosen, onr_type type);

/* The project's own kernels, to which a step falls back if cuDNN offers no engine. */
const gpu_function *cuda_window_function(lowering *l, value x);
void cuda_bind_window(const kernel_call *call, const gpu_function *function,
                      window_arguments *arguments);
onr_status cuda_launch_window(const kernel_call *call, const gpu_function *function,
                              window_arguments *arguments);

/* How many launches the next function makes. */
int64_t cuda_sort_launches(int64_t length);

/* Sorts each of `runs` runs of entries in the step's scratch memory, every second one backward.
 * Their length is a power of two, and `sort` is cuda/kernels/sort.cu. */
onr_status cuda_sort_entries(const kernel_call *call, const gpu_function *sort, int64_t runs,
                             int64_t length);

/* Where x lies or, if it is a widened 16-bit value, where that does. */
placement cuda_operand(lowering *l, value x);

/* Sets each operand's placement so, and returns their number. */
int cuda_read_operands(lowering *l, value x, placement *placements);

/* A buffer for this result of x, or for its cast to 16 bits if only that is read. If the plan does
 * not need it, one that nothing reads. */
placement cuda_sibling_result(lowering *l, value x, int result, const shape *s,
                              const axis_order *order);

/* Sets placements[1...] to where x's operands lie, and returns the count with the result's. */
int cuda_place_operands(lowering *l, value x, placement *placements);

/* The same, and placements[0] to a result in row-major order, or in that of the first operand. */
int cuda_place_row_major(lowering *l, value x, placement *placements);
int cuda_place_like_first(lowering *l, value x, placement *placements);

/* Adds a step whose parameters are one function. */
void cuda_emit(lowering *l, const kernel *k, value x, const gpu_function *function,
               const placement *placements, int count);

static inline const gpu_function *function_of(const kernel_call *call)
{
    return *(const gpu_function *const *)call->parameters;
}

/* False, with x's graph failed, if the library is missing. */
bool cuda_require(value x, library_name which);

/* The largest power of two, up to `most`, that divides all the numbers that were ORed into
 * `bits`. */
static inline int64_t alignment_of(int64_t bits, int64_t most)
{
    return (bits | most) & -(bits | most);
}

#endif
