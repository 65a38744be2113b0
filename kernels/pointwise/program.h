/* A fused group of pointwise (elementwise) nodes as a small register program, which is interpreted
 * on blocks that fit the L1 cache. View 0 of its call is the result, dense and row-major, and its
 * inputs are later views of the same rank. */
#ifndef KERNELS_POINTWISE_PROGRAM_H
#define KERNELS_POINTWISE_PROGRAM_H

#include "kernels/loop_nest.h"
#include "kernels/lowerings.h"

enum {
    MAX_PROGRAM_INPUTS = MAX_GROUP_MEMBERS * (MAX_POINTWISE_OPERANDS - 1) + 1,
    MAX_STEP_VIEWS = MAX_PROGRAM_INPUTS + 8
};

typedef enum slot_kind {
    SLOT_LITERAL,
    SLOT_INPUT,
    SLOT_REGISTER,
    SLOT_RESULT /* What the result holds before the program runs. */
} slot_kind;

typedef struct slot {
    uint8_t kind;
    uint8_t index;
    uint64_t literal; /* An element of the operand's type. */
} slot;

/* Each value is held in its own type, so a cast is an instruction like any other. */
typedef struct instruction {
    pointwise_loop *loop; /* NULL for a conversion, and for an iota, which has no sources. */
    onr_type source_type; /* Of a conversion. */
    onr_type type;
    uint8_t target; /* A register. The last instruction writes the result directly. */
    uint8_t source_count;
    slot sources[MAX_POINTWISE_OPERANDS];
    double scalars[MAX_POINTWISE_SCALARS];
} instruction;

typedef struct program {
    const simd *isa;
    int first_input; /* Among the views. */
    int input_count;
    int register_count;
    int length;
    int widest; /* The size of the largest element. */
    uint8_t result_size;
    uint8_t input_sizes[MAX_PROGRAM_INPUTS];
    instruction instructions[MAX_GROUP_MEMBERS];
} program;

/* The placements of a step, as they are collected. */
typedef struct step_views {
    int count;
    placement placements[MAX_STEP_VIEWS];
} step_views;

/* Adds p as an operand of a result of this rank and order, and returns its index. */
int step_views_add(step_views *step, const placement *p, int rank, const axis_order *order);

/* Whether a member from `first` on has x as an operand. */
bool group_reads(const group *fused, int first, value x);

/* Compiles the members from `first` on, and adds their inputs to the step. `held` is the value that
 * the result holds beforehand, or NULL. */
void program_compile(program *code, lowering *l, const group *fused, int first, value held,
                     const axis_order *order, step_views *step);

/* The loops over a result, seen as rows and columns. */
typedef struct matrix_loops {
    loop_nest rows;
    int column_axis;
    int64_t columns;
    /* Short axes between the two, which count among the columns. It has rank 0 if there are none.
     */
    loop_nest folded;
} matrix_loops;

typedef struct region {
    int64_t row;
    int64_t column;
    int64_t rows;
    int64_t columns;
} region;

enum {
    /* Of a block in its widest type. Folded columns must fit in one. */
    BLOCK_BYTES = 4096
};

/* A program's buffers lie at the start of the call's scratch memory. This is their size. */
size_t program_scratch(const program *code, const pool *workers);

void program_run(const program *code, const matrix_loops *over, const kernel_call *call,
                 region part, int worker);

/* The state of a step whose parameters are a program. A work item is some whole rows, or a piece of
 * each of them. */
typedef struct program_step {
    matrix_loops over;
    int64_t rows;
    int64_t item_rows;
    int64_t item_columns;
    int64_t items_across;
    int64_t item_count;
} program_step;

size_t program_bind(const kernel_call *call);
onr_status program_run_whole(const kernel_call *call);

#endif
