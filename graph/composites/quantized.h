/* The composites of 8-bit quantization: to and from bytes, and products of bytes. */
#ifndef GRAPH_COMPOSITES_QUANTIZED_H
#define GRAPH_COMPOSITES_QUANTIZED_H

#include "graph/graph.h"

enum {
    BYTE_VALUES = 256,
    SIGN_FLIP = 128 /* An int8 with its sign bit flipped is the uint8 that is this much more. */
};

static inline bool is_byte(onr_type type)
{
    return type == ONR_TYPE_UINT8 || type == ONR_TYPE_INT8;
}

/* The scale and the zero point broadcast to x. As operands they are scalars, or have its rank. */

/* round(x / scale) + zero_point, saturated to the type of the last. NaN gives the lowest. */
value ir_quantize(value x, value scale, value zero_point);
value ir_dequantize(value x, value scale, value zero_point);

/* From int8 to uint8 or back, keeping the order. */
value ir_flip_sign(value x);

/* The reals that the bytes of a tensor stand for. */
typedef struct grid {
    double scale;
    double zero;
} grid;

/* Whether x is this conversion, with one scale and one zero point. */
bool converts_per_tensor(value x, opcode op);

/* Whether those are constants too, with a scale that keeps the bytes in order and apart. */
bool has_known_grid(value x, opcode op, grid *found);

/* To uint8: a real is clamped and rounded, and then the zero point is added. All three are whole.
 */
typedef struct rounding {
    float low;
    float high;
    float zero;
} rounding;

/* Sets the rounding that quantizes x once it is divided by the grid's scale. If x is a clamp, the
 * rounding does that too, and the clamp's operand is returned in place of x. */
value peel_rounding(value x, const grid *onto, rounding *how);

/* ---- Pointwise work on uint8 ---- */

/* entries[x], for a vector of BYTE_VALUES. */
value ir_look_up(value x, value entries);

/* With p = a - a_zero and q = b - b_zero, it rounds p a_factor + q b_factor + p q joint_factor. */
typedef struct combination {
    float a_zero;
    float b_zero;
    float a_factor;
    float b_factor;
    float joint_factor;
    rounding result;
} combination;

/* The operands broadcast. */
value ir_quantized_pointwise(value a, value b, const combination *how);
combination combination_of(value x);

/* ---- Products ---- */

/* Of OP_INTEGER_MATMUL and OP_INTEGER_CONVOLUTION. A vector has an element for each column, or
 * output channel. */
typedef enum matmul_operand {
    INT8_A,
    INT8_B,
    INT8_A_ZERO,  /* A scalar of its type. */
    INT8_B_ZEROS, /* A vector of its type. */
    INT8_BIAS,    /* An int32 vector. */
    INT8_SCALES,  /* A floating vector. */
    INT8_OFFSETS, /* Likewise. */
    INT8_RESIDUAL /* uint8, with the result's shape. */
} matmul_operand;

/* How far a product goes. Each stage takes the result of the one before. */
typedef enum matmul_stage {
    STAGE_SUMS,    /* In int32: (a - a_zero) times (b - b_zeros), plus the bias. */
    STAGE_FLOAT,   /* Times the scales, plus the offsets. */
    STAGE_INT8,    /* Rounded to uint8. */
    STAGE_RESIDUAL /* Those bytes and the residual's, weighted, added and rounded again. */
} matmul_stage;

typedef struct requantization {
    rounding own;
    float own_factor; /* This and the rest are for STAGE_RESIDUAL. */
    float residual_factor;
    float residual_zero;
    rounding sum;
} requantization;

typedef struct int8_matmul {
    matmul_stage stage;
    value operands[INT8_RESIDUAL + 1]; /* Those of later stages are ignored. */
    requantization numbers;
} int8_matmul;

static inline bool is_int8_matmul(value x)
{
    return x->is.op == OP_INTEGER_MATMUL || x->is.op == OP_INTEGER_CONVOLUTION;
}

int8_matmul int8_matmul_of(value x);

/* `like` is a matmul or a convolution, of integers or not, which gives the kind and the window. */
value ir_int8_matmul(value like, const int8_matmul *parts);

/* The first stage. The zero points may be NULL. B's is one, or one a column. */
value ir_integer_sums(value like, value a, value a_zero, value b, value b_zeros);

/* The axis of a product's result along which its vectors lie. */
int column_axis(value product);

/* x, which has one element or one for each column, as such a vector. */
value ir_column_vector(value product, value x);

/* Whether x is a constant whose elements are all this one. */
bool is_vector_of(value x, double wanted);

#endif
