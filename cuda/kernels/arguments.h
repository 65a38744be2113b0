/* What the host passes to each kernel. This text is compiled twice: as C, and at the start of every
 * program that NVRTC is given, where there are no other headers. Strides count elements. */
#ifndef CUDA_KERNELS_ARGUMENTS_H
#define CUDA_KERNELS_ARGUMENTS_H

enum {
    THREADS = 256, /* In every block. */
    MAX_AXES = 12,
    MAX_PROGRAM_VIEWS = 34,
    WIDEST_ACCESS = 16,  /* Bytes. */
    LITERAL_COUNT = 64,  /* Sizes that one launch can write. */
    SORT_PAIRS = 1024,   /* Pairs that a block compares. */
    SCATTER_CHUNK = 256, /* Updates of one element that are combined ahead of the rest. */
    MAX_ROW_VIEWS = 6,
    PRODUCT_PACK = 4,
    PRODUCT_TILE = 128,   /* The side of a block's results. */
    THIN_ROWS = 4,        /* Of a warp's results. */
    ATTENTION_TILE = 128, /* Queries of a block, or keys in the backward pass. */
    ATTENTION_VIEWS = 13,
    RECURRENT_VIEWS = 7,
    MAX_ATTENTION_WIDTH = 128
};

/* A GPU has no integer division instruction, so the host prepares a multiplier and a shift. */
typedef struct fixed_divisor {
    long long size;
    unsigned long long magic;
    long long shift;
} fixed_divisor;

/* Nested loops, the innermost first. There is at least one. */
typedef struct loops {
    long long count;
    long long rank;
    fixed_divisor sizes[MAX_AXES];
} loops;

/* An operand, with a stride for each of some loops. */
typedef struct strided {
    void *data;
    long long strides[MAX_AXES];
} strided;

/* The group of threads that works on one row: `lanes` of them, `spacing` apart in the block. Both
 * are powers of two, and unless the spacing is 1 their product is THREADS. */
typedef struct thread_group {
    int lanes;
    int spacing;
} thread_group;

/* The first index out of range since the host last looked. */
typedef struct fault {
    unsigned long long step; /* The step's number from 1, or 0 for no fault. */
    long long index;
    long long axis;
    long long size;
} fault;

typedef struct fault_reporter {
    fault *record;
    unsigned long long step;
} fault_reporter;

/* The parts of a nest, in a reduction and in a matrix product. */
enum {
    PART_REDUCED = 0,
    PART_KEPT = 1,
    PART_COLUMNS = 0,
    PART_ROWS = 1,
    PART_BATCH = 2,
    PARTS = 3
};

/* Nested loops in consecutive parts, each with an index of its own and its innermost loop first.
 * One loop steps over *packs*, the neighbouring elements that a thread takes together. */
typedef struct nest {
    fixed_divisor sizes[MAX_AXES];
    long long counts[PARTS];
    int ends[PARTS];
    int packed;              /* Which loop that is. */
    long long length;        /* Its elements. */
    unsigned long long wide; /* A bit for each view whose packs are dense and aligned. */
} nest;

typedef struct reduction_shape {
    thread_group threads;
    long long element_count; /* Of a row. */

    /* A long row is cut into chunks. The last block to finish merges their partial results. */
    long long chunk_length;
    long long chunk_count;
    void *partials;
    unsigned *finished; /* A counter for each block of rows, which is 0 between launches. */
} reduction_shape;

/* The operands of a matrix product or a convolution, along the axes that it sums. */
typedef struct summed_axes {
    long long depth;
    long long steps[4];      /* Of each operand along the depth. */
    unsigned long long wide; /* As in a nest, for packs along it. */

    /* Of an image, by its height and width. */
    int sizes[2];
    int pads[2];
    long long image_steps[2];
    long long filter_steps[2];

    /* Each warp's sums of its results for each feature, in rows of this length. */
    float *partials;
    long long partials_pitch;
} summed_axes;

/* What a generated program takes before its views, of which it has only as many as it uses. */
typedef struct program_header {
    long long first_block; /* The share of the grid that is this program's. */
    long long block_count;
    nest over;
    reduction_shape reduction;
    summed_axes sum;
} program_header;

/* The arguments of several runs of one program, in the device's memory. */
typedef struct batch_arguments {
    const void *tasks;
    long long count;
} batch_arguments;

typedef struct literal_arguments {
    void *result;
    long long count;
    long long numbers[LITERAL_COUNT];
} literal_arguments;

typedef struct sequence_arguments {
    void *result;
    long long count;
    const long long *seed;
    long long stream;
} sequence_arguments;

typedef struct row_arguments {
    loops rows;
    strided views[MAX_ROW_VIEWS];   /* The results, and then the operands. */
    long long steps[MAX_ROW_VIEWS]; /* Of the same, along a row. */
    long long length;
    thread_group threads;
    double epsilon;

    /* A scan cuts a long row into chunks. A first launch finds the aggregate of each. */
    long long chunk_length;
    long long chunk_count;
    void *partials;
    long long finds_partials;
} row_arguments;

typedef struct attention_arguments {
    loops heads;
    strided views[ATTENTION_VIEWS]; /* The results, and then the node's operands. */
    long long row_steps[ATTENTION_VIEWS];
    long long column_steps[ATTENTION_VIEWS];
    unsigned long long wide; /* As in a nest, for packs along a row. */
    long long queries;
    long long keys;
    long long depth;
    long long width;
    float scale;
    float softcap;

    /* In the backward pass, the heads that share their keys and values are a loop apart. */
    long long group_size;
    long long group_steps[ATTENTION_VIEWS];
} attention_arguments;

typedef struct recurrent_arguments {
    void *views[RECURRENT_VIEWS];
    long long steps;
    long long directions;
    long long batch;
} recurrent_arguments;

typedef struct matmul_arguments {
    loops over;
    strided views[3];
    long long steps[2]; /* Of the operands, along the sum. */
    long long depth;
} matmul_arguments;

typedef struct window_axis {
    long long kernel;
    fixed_divisor stride;
    long long dilation;
    long long pad;
} window_axis;

/* Here strides and sizes are in the order of the axes: batch, channel, space. */
typedef struct window_arguments {
    long long count;
    fixed_divisor result_strides[MAX_AXES];
    fixed_divisor result_sizes[MAX_AXES];
    strided views[3];
    long long sizes[3][MAX_AXES];
    window_axis axes[MAX_AXES - 2];
    long long groups;

    /* For a max pool's gradient, whose first launch notes the tap that wins each window. */
    int *winners;
    long long finds_winners;
} window_arguments;

/* The axes of some data that index tensors stand for. */
typedef struct indexed_axes {
    long long first;
    long long sizes[MAX_AXES];
    long long strides[MAX_AXES];
    fault_reporter faults;
} indexed_axes;

typedef struct gather_arguments {
    loops over;
    indexed_axes axes;
    strided views[2 + MAX_AXES]; /* The result, the data, and the indices. */
} gather_arguments;

typedef struct label_arguments {
    loops over;
    strided views[2];
    long long classes;
    fault_reporter faults;
} label_arguments;

/* What the bitonic sort orders. In a scatter it is one tuple of indices. In an argsort, `target` is
 * an element's key and `number` its index. */
typedef struct sort_entry {
    long long target; /* Its offset in the result. */
    long long number; /* In row-major order. */
    long long source; /* Its offset in the updates. */
} sort_entry;

typedef struct scatter_target_arguments {
    loops over;
    indexed_axes axes;
    strided views[2 + MAX_AXES]; /* The numbering, the updates, and the indices. */
    sort_entry *entries;
    long long padded_count; /* A power of two. */
} scatter_target_arguments;

/* The stages of a bitonic sort from one size and distance to another. */
typedef struct sort_arguments {
    sort_entry *entries;
    long long padded_count;
    long long first_size;
    long long last_size;
    long long first_distance;
    long long last_distance;
} sort_arguments;

typedef struct order_arguments {
    loops rows;
    strided views[2];   /* The operand and the result. */
    long long steps[2]; /* Of the same, along a row. */
    long long length;
    fixed_divisor padded_length; /* A power of two. */
    fixed_divisor kept;          /* The length of the result's rows. */
    sort_entry *entries;
} order_arguments;

typedef struct scatter_arguments {
    loops block;      /* The axes that are not indexed. */
    strided views[2]; /* The result and the updates. */
    fixed_divisor block_count;
    const sort_entry *entries;
    long long entry_count;

    /* A first launch combines each chunk of entries that all have one target. */
    void *partials;
    long long finds_partials;
} scatter_arguments;

typedef struct complex_number {
    double real;
    double imaginary;
} complex_number;

typedef enum fourier_stage {
    FOURIER_LOAD,
    FOURIER_PASS,
    FOURIER_FILTER,
    FOURIER_STORE
} fourier_stage;

/* The last two axes of a transform's operand or result. */
typedef struct fourier_signal {
    long long count;
    long long step;
    long long parts;
    long long part_step;
} fourier_signal;

typedef struct fourier_arguments {
    loops rows;
    strided views[2]; /* The result and the operand. */
    fourier_signal signals[2];
    long long length;
    fixed_divisor span;
    double sign; /* Of imaginary parts, on the way in and out. */

    long long stage;
    long long count; /* Of the numbers that this stage goes through. */
    complex_number *from;
    complex_number *to;

    /* A pass turns `done` transforms of length radix * left into done * radix of length `left`. */
    long long radix;
    fixed_divisor done;
    fixed_divisor left;
} fourier_arguments;

#endif
