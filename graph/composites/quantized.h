/* The composites of int8 quantization: quantize, dequantize, pointwise operators on uint8, and
 * integer matmul and convolution. graph/passes/fuse_qdq.c builds most of them from a QDQ graph. */
#ifndef GRAPH_COMPOSITES_QUANTIZED_H
#define GRAPH_COMPOSITES_QUANTIZED_H

#include "graph/graph.h"

enum {
    UINT8_VALUES = 256,
    SIGN_FLIP = 128 /* Flipping an int8's sign bit gives the uint8 that is this much larger. */
};

static inline bool is_8_bit(onr_type type)
{
    return type == ONR_TYPE_UINT8 || type == ONR_TYPE_INT8;
}

/* The scale and the zero point broadcast to x. As operands they are scalars, or have its rank. */

/* round(x / scale) + zero_point, saturated to the zero point's type. NaN gives the lowest value. */
value ir_quantize(value x, value scale, value zero_point);
value ir_dequantize(value x, value scale, value zero_point);

/* DynamicQuantizeLinear: x as uint8, on a grid that spans its elements and zero. Sets that grid's
 * scale and zero point. Both come from one OP_DYNAMIC_GRID, which is a pair of x's type. */
value ir_quantize_dynamically(value x, value *scale, value *zero_point);

/* From int8 to uint8 or back, keeping the order. */
value ir_flip_sign(value x);

/* The scale and zero point of a tensor: q stands for (q - zero) * scale. */
typedef struct grid {
    double scale;
    double zero;
} grid;

/* Whether x is `op`, a quantize or a dequantize, with per-tensor parameters. */
bool is_per_tensor_conversion(value x, opcode op);

/* Whether those are constants too, with a positive scale that is neither tiny nor huge. */
bool has_constant_quantization(value x, opcode op, grid *found);

/* Quantization to uint8 after scaling: clamp to [low, high], round, and add the zero point. All
 * three are whole numbers. */
typedef struct rounding {
    float low;
    float high;
    float zero;
} rounding;

/* Sets the rounding that quantizes x once it is divided by the scale. If x is a Clip or a Relu,
 * that is folded into the rounding, and its operand is returned in place of x. */
value peel_rounding(value x, const grid *onto, rounding *how);

/* ---- Pointwise operators on uint8 ---- */

/* entries[x], for a vector of UINT8_VALUES. */
value ir_look_up(value x, value entries);

/* A quantized add, subtract or multiply. With p = a - a_zero and q = b - b_zero, it rounds p
 * a_factor + q b_factor + p q joint_factor. */
typedef struct combination {
    float a_zero;
    float b_zero;
    float a_factor;
    float b_factor;
    float joint_factor;
    rounding result;
} combination;

/* The operands broadcast. If they are int8, so is the result, and all stand for their flips. */
value ir_quantized_pointwise(value a, value b, const combination *how);
combination combination_of(value x);

/* ---- Integer matmul and convolution ---- */

/* The operands of OP_INTEGER_MATMUL and OP_INTEGER_CONVOLUTION. A vector has an element for each
 * column, or output channel. */
typedef enum matmul_operand {
    INT8_A,
    INT8_B,
    INT8_A_ZERO,  /* A scalar of a's type. */
    INT8_B_ZEROS, /* A vector of b's type. */
    INT8_BIAS,    /* An int32 vector. */
    INT8_SCALES,  /* A floating vector. */
    INT8_OFFSETS, /* Likewise. */
    INT8_RESIDUAL /* uint8, with the result's shape. */
} matmul_operand;

/* How much of the epilogue is fused in. Each stage takes the result of the one before. */
typedef enum matmul_stage {
    STAGE_SUMS,    /* In int32: (a - a_zero) times (b - b_zeros), plus the bias. */
    STAGE_FLOAT,   /* Times the scales, plus the offsets. */
    STAGE_INT8,    /* Requantized to uint8. */
    STAGE_RESIDUAL /* That and the residual, scaled, added and requantized. */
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

/* The first stage. The zero points may be NULL. That of b is per tensor or per column. */
value ir_integer_sums(value like, value a, value a_zero, value b, value b_zeros);

/* The axis of the result along which the per-column vectors lie. */
int column_axis(value matmul);

/* Its sums with the bias, from simpler nodes. `a` and `b` are its factors, in the type to sum in.
 */
value ir_accumulation(value matmul, value a, value b);

/* x, which has one element or one for each column, as such a vector. */
value ir_column_vector(value matmul, value x);

/* Whether x is a constant whose elements are all this one. */
bool is_vector_of(value x, double wanted);

#endif
