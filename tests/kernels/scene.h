/* What the kernel tests share: a graph with random operands, and the check of one of its values on
 * every instruction set against the reference kernels. */
#ifndef TESTS_KERNELS_SCENE_H
#define TESTS_KERNELS_SCENE_H

#include "graph/build.h"
#include "runtime/backend.h"
#include "tests/harness.h"

enum {
    MAX_SCENE_TENSORS = 40
};

typedef struct sizes {
    int rank;
    int64_t of[MAX_RANK];
} sizes;

#define SIZES(...) ((sizes){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define ORDER(...) ((const int64_t[]){__VA_ARGS__})

/* Set the options, then call scene_open(). */
typedef struct scene {
    /* An element may be off by absolute + relative * its size. Both zero asks for equality. */
    double absolute;
    double relative;
    bool expects_fallback;
    bool expects_zeros; /* In place of the reference's result. */
    /* If not NULL, the name of a kernel that must be among the steps. */
    const char *expected_kernel;
    bool is_bf16; /* At that precision, on the instruction sets that have it. */
    value oracle; /* If set, the reference computes this in place of the value. */

    char name[160];
    dim_table *dims;
    graph *graph;
    uint64_t seed;
    int count;
    onr_tensor *tensors[MAX_SCENE_TENSORS];
    struct {
        void *start;
        size_t size;
    } mappings[MAX_SCENE_TENSORS];
} scene;

void scene_open(scene *s, const char *format, ...) PRINTF_LIKE(2, 3);

/* Random elements: in [-1, 1] if floating. They end where a forbidden page begins, so that reading
 * past them is a crash. */
value scene_typed_input(scene *s, onr_type type, sizes wanted);
value scene_input(scene *s, sizes wanted);

/* An input with this logical shape whose channels are innermost in memory. */
value scene_image(scene *s, sizes wanted);

/* The first axis is a symbol. */
value scene_batched_input(scene *s, sizes wanted);

/* A constant that is not aligned, as in a model's file. */
value scene_weight(scene *s, sizes wanted);

/* The elements of the latest input, to be changed. */
float *scene_floats(scene *s);

/* If a program sets this, scenes are checked on the device that it computes on, and not on the CPU.
 * It returns the result on the host, or NULL after a failed check. */
extern onr_tensor *(*scene_device)(const scene *s, value result);

/* Checks the value on each instruction set: that it agrees with the reference, has the same bits on
 * 1, 2 and 5 threads, and took no reference kernel. Then it frees the scene. */
void scene_check(scene *s, value result);

#endif
