/* Generated programs: the kernels that run a fused group. Its members become the text of one
 * function on packs, which a pointwise loop, a reduction, a depthwise convolution or a matrix
 * product then calls. See cuda/kernels/program.cu. */
#ifndef CUDA_OPS_PROGRAM_H
#define CUDA_OPS_PROGRAM_H

#include "cuda/ops/families.h"

/* A step's parameters. Steps are batched if these have the same bytes, so there is no padding. */
typedef struct program {
    const gpu_function *function;
    int view_count; /* The kernel's. Any past the step's placements hold coordinates. */
    int result_count;
    int pack;
    short lead;      /* The view with the whole shape, whose order in memory the loops take. */
    short reduction; /* The view of that result, or -1. */
} program;

/* ---- Lowering: program_source.c ---- */

/* A program's views while it is being lowered: its results, its members' inputs, and then any
 * operands of its anchor. */
typedef struct program_builder {
    lowering *lowering;
    const group *fused;
    program made;
    int first_input;
    int input_end;
    int count;
    value values[MAX_PROGRAM_VIEWS];
    placement placements[MAX_PROGRAM_VIEWS];
} program_builder;

/* Finds the inputs, and leaves room for the results. */
void program_open(program_builder *b, lowering *l, const group *fused);

/* Returns the view's index. If the value is not NULL, the members read it there. */
int program_add_view(program_builder *b, value x, placement p);

/* Gives the results their buffers, in this order or, with NULL, in that of the inputs. */
void program_place_results(program_builder *b, const axis_order *order);

/* Starts the kernel's text, up to and including finish(). There may be views for coordinates. */
void program_write(text *out, program_builder *b, int coordinate_count);

/* Defines evaluate() for a group that has no anchor, or reads it as an input. */
void program_write_evaluate(text *out);

/* For a program whose text is fixed, and reads its views by their numbers. It starts that text. */
program program_start_fixed(text *source, const placement *placements, int count, int result_count);

/* What cuda/kernels/reduce.cu needs to write this node's result to this view. */
void program_declare_reduction(text *out, value reduction, int index);

/* Ends a text that has defined evaluate() with the loop that calls it, and offers the function. */
void program_close(program_builder *b, const char *name, text *source);

/* Whether a float16 matmul is at once scaled down, as by Gemm's alpha. Its sums may be past the
 * type's range, so they are not rounded first, which only the project's own kernels allow. */
bool program_scales_sums(const group *fused);

/* The pack that makes 16 bytes of the narrowest floats among these. */
int program_pack_for(const placement *placements, int count);

/* ---- Running: program.c ---- */

typedef struct program_arguments {
    program_header header;
    strided views[MAX_PROGRAM_VIEWS];
} program_arguments;

/* These two fill the header and as many views as the program has. `call` is only for its queue.
 * `packed_axis` is as in nest_views. */
onr_status program_bind_views(const kernel_call *call, const program *p, const view *views,
                              const int64_t *offsets, int packed_axis, program_arguments *bound,
                              size_t *scratch_size);
onr_status program_launch(const kernel_call *call, const program *p, const view *views, int count,
                          program_arguments *bound);

/* Gives a reduction its scratch memory, and the counters of this place in a batch. */
void program_set_scratch(const queue *work, void *scratch, int place, program_header *header);

/* For steps whose placements are just the program's views. */
extern const kernel cuda_pointwise_kernel, cuda_copy_kernel, cuda_reduction_kernel,
    cuda_adam_kernel;

/* Emits such a step, which may be batched. */
void program_emit(lowering *l, const kernel *k, value x, const program *p,
                  const placement *placements, bool may_run_early);

#endif
