/* Every kind of node, with its operands and attributes. */
#ifndef GRAPH_OPCODE_H
#define GRAPH_OPCODE_H

typedef enum opcode {
/* Operands broadcast as in NumPy. Doubles: the row's scalars. */
#define ROW(id, ...) OP_##id,
#include "graph/ops/pointwise.def"
#undef ROW
    POINTWISE_COUNT,

    /* Sources. Each has integers {type} and its shape as its first sizes. */
    OP_INPUT = POINTWISE_COUNT, /* Integers: type, index. */
    OP_CONSTANT, /* Has a tensor. A small one of strings has their text as integers. */
    OP_SIZES,    /* Integers: type, rank. The sizes after the shape are its elements. */
    OP_IOTA,     /* 0, 1, 2, ... along its one axis. */

    /* An int64 vector of seed and run number. Integers: type, stream. Sizes: the shape. Uniform in
     * [0, 1), and a function of those and the element's row-major index alone. */
    OP_RANDOM,

    /* x, as a distinct node that autodiff can tell from x. Integers: a serial number. Doubles:
     * factors for the JVP and the VJP. It is removed before compiling. */
    OP_MARK,

    /* x, as a distinct node that is never treated as a constant or as known sizes, so that a trace
     * stores it. Integers: a serial number. Sizes: its shape, perhaps in other symbols. It too is
     * removed before compiling. */
    OP_RELAY,

    /* x, as a distinct node that survives compiling, so that what is built on it is computed again.
     * It moves no data. */
    OP_BARRIER,

    /* Items. Integers: the kind, the form, the depth. See graph/ops/container.h. */
    OP_CONTAINER,

    /* See graph/ops/loop.h. */
    OP_PARAMETER, /* As OP_INPUT, but of a body. */
    OP_BODY,      /* A body's results. It hides their parameters from the outside. */
    /* Two bodies, then arguments. Integers: how many of those are carried, how many are scanned,
     * whether it runs backward, whether it has a guard, and which result this is. Sizes: the count
     * of iterations. */
    OP_LOOP,

    /* x, and an input or a slice of one, of its shape and type, that a run overwrites with it. Only
     * ever an output. */
    OP_UPDATE,

    OP_CAST, /* x. Integers: type. */

    /* Views: no data is copied unless a kernel needs it. */
    OP_PERMUTE,   /* x. Integers: for each axis, the axis of x that it is. */
    OP_SLICE,     /* x. Integers: steps. Sizes: starts, then counts. */
    OP_BROADCAST, /* x, of the same rank. Sizes: the shape. */
    OP_RESHAPE,   /* x. Sizes: the shape. */

    OP_PAD,    /* x, scalar filler. Sizes: pads before each axis, then after; none negative. */
    OP_CONCAT, /* Any number. Integers: axis. */
    OP_GATHER, /* x, then int64 index tensors of one shape. Integers: axis. See ir_gather(). */

    /* x, updates shaped as the gather would be, then indices as for a gather. Integers: axis. The
     * updates are applied to a copy of x in row-major order. */
    OP_SCATTER_ADD,
    OP_SCATTER_MULTIPLY,
    OP_SCATTER_MINIMUM,
    OP_SCATTER_MAXIMUM,
    OP_SCATTER_REPLACE,

    OP_CHECK_LABELS, /* int64 x, which it copies. Sizes: the count of classes. */

    /* x. Integers: a bit for each reduced axis, which stays with size 1. */
    OP_REDUCE_SUM,
    OP_REDUCE_MEAN,
    OP_REDUCE_PRODUCT,
    OP_REDUCE_MINIMUM,
    OP_REDUCE_MAXIMUM,

    /* x. Integers: the axis, which stays with size 1, and whether the last of equals wins. */
    OP_ARG_MINIMUM,
    OP_ARG_MAXIMUM,

    /* x. Integers: the axis, and whether the order descends. Sizes: how many indices to give. */
    OP_SORTED_ORDER,

    /* x. Integers: axis. Inclusive: each result covers its own element and those before it. */
    OP_CUMULATIVE_SUM,
    OP_CUMULATIVE_PRODUCT,
    OP_RECURRENCE, /* Terms, and factors of their shape. Integers: axis. See ir_recurrence(). */

    OP_FOURIER, /* x. Integers: is inverse, parts. Sizes: length, count. See fourier.h. */

    OP_HOST_CALL, /* Any number. See graph/ops/host/call.h. */

    OP_MATMUL, /* a [..., m, k] and b [..., k, n] of one rank; leading axes broadcast. */

    /* Axes are [batch, channel, space...], whatever the layout in memory. See graph/ops/window.h.
     */
    OP_CONVOLUTION, /* x, weight [outputs, channels / groups, kernel...]. */
    OP_MAX_POOL,    /* x. Padding never wins. */
    OP_SUM_POOL,    /* x. Padding adds nothing. */
    /* These two are composites. See graph/composites/windows.h. */
    OP_MAX_POOL_INDICES,
    OP_COL2IM,

    /* Their gradients, each with the window of the original. g is shaped as that one's result. */
    OP_CONVOLUTION_INPUT_GRADIENT,  /* g, weight. The sizes end with the input's spatial ones. */
    OP_CONVOLUTION_WEIGHT_GRADIENT, /* x, g. */
    OP_MAX_POOL_GRADIENT, /* x, g. Each element of g is added where its window's first maximum is.
                           */
    OP_MAX_POOL_TANGENT,  /* x, t shaped as x. Takes t from where each window's first maximum is. */

    /* Composites: each has a decomposition, and a back end may have a kernel. */
    OP_SOFTMAX,         /* x. Integers: axis. */
    OP_LOG_SOFTMAX,     /* x. Integers: axis. */
    OP_PAD_FROM_INSIDE, /* x. Integers: a pad_mode. Sizes: as for OP_PAD. */
    OP_TRIANGLE, /* x [..., m, n], int64 scalar diagonal. Integers: whether it is the upper. */
    OP_RESAMPLE, /* See graph/composites/resampling.h, for the next too. */
    OP_SAMPLE,
    OP_POOL_REGIONS, /* See graph/composites/regions.h. */
    OP_LAYER_NORM,   /* x [..., n], scale [n], bias [n]. Doubles: epsilon. */
    OP_RMS_NORM,     /* x [..., n], scale [n]. Doubles: epsilon. */
    OP_ATTENTION,    /* See graph/composites/attention.h, for the next two too. */
    OP_ROTARY,
    OP_LINEAR_ATTENTION,
    OP_RECURRENT,        /* See graph/composites/recurrent.h. */
    OP_BLOCK_DEQUANTIZE, /* See graph/composites/block_matmul.h, for the next too. */
    OP_BLOCK_MATMUL,
    OP_EXPERT_MATMUL, /* See graph/composites/expert_matmul.h, for the next too. */
    OP_EXPERT_BLOCK_MATMUL,
    OP_DETERMINANT, /* See graph/composites/linear_algebra.h, for the next two too. */
    OP_INVERSE,
    OP_SQUARED_DISTANCES,

    /* The composites of training. Where there are several results, the last integer says which this
     * node is: see result_index(). */
    OP_ATTENTION_STATISTICS, /* See graph/composites/attention.h, for the next too. */
    OP_ATTENTION_GRADIENT,
    OP_RECURRENT_GATES, /* See graph/composites/recurrent.h, for the next too. */
    OP_RECURRENT_GRADIENT,
    OP_BLOCK_MATMUL_GRADIENT, /* See graph/composites/block_matmul.h. */
    OP_NORM_GRADIENT,         /* See graph/composites/training.h, for the next three too. */
    OP_SOFTMAX_GRADIENT,
    OP_CROSS_ENTROPY,
    OP_ADAM,

    /* The composites of int8 quantization. See graph/composites/quantized.h. */
    OP_QUANTIZE,            /* x, scale, zero point. */
    OP_DEQUANTIZE,          /* Likewise. */
    OP_FLIP_SIGN,           /* x. */
    OP_DYNAMIC_GRID,        /* x. */
    OP_LOOK_UP,             /* x, table. */
    OP_QUANTIZED_POINTWISE, /* a, b. Doubles: a combination. */
    OP_INTEGER_MATMUL,
    OP_INTEGER_CONVOLUTION, /* It has a window, as a convolution does. */

    OP_INVALID, /* What builders return once an error has stuck. */
    OPCODE_COUNT
} opcode;

#endif
