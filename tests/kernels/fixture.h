/* The fixture of the kernel tests: a graph with random operands, and the check of one of its values
 * on every instruction set against the reference kernels. */
#ifndef TESTS_KERNELS_FIXTURE_H
#define TESTS_KERNELS_FIXTURE_H

#include "graph/build.h"
#include "kernels/gemm/rounded/formats.h"
#include "runtime/backend.h"
#include "tests/harness.h"

enum {
    MAX_FIXTURE_TENSORS = 40
};

typedef struct sizes {
    int rank;
    int64_t of[MAX_RANK];
} sizes;

#define SIZES(...) ((sizes){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define ORDER(...) ((const int64_t[]){__VA_ARGS__})

/* Set the options, then call fixture_open(). */
typedef struct fixture {
    /* An element may be off by absolute + relative * its size. Both zero asks for equality. */
    double absolute;
    double relative;
    bool expects_fallback;
    bool expects_zeros; /* In place of the reference's result. */
    /* If not NULL, the name of a kernel that must be among the steps. */
    const char *expected_kernel;
    size_t packed_bytes;       /* If not 0, the size of the plan's weights. */
    size_t plain_packed_bytes; /* If not 0, that size with the plain kernels. */
    cpu_precision precision;   /* Only the instruction sets that have it are checked. */
    value oracle;              /* If set, the reference computes this in place of the value. */

    /* These are for a device. Each may be NULL or 0. */
    const char *device_kernel; /* One that a step must have chosen. */
    const char *device_precision;
    int64_t device_launches;

    char name[160];
    dim_table *dims;
    graph *graph;
    uint64_t seed;
    int count;
    onr_tensor *tensors[MAX_FIXTURE_TENSORS];
    struct {
        void *start;
        size_t size;
    } mappings[MAX_FIXTURE_TENSORS];
} fixture;

void fixture_open(fixture *f, const char *format, ...) PRINTF_LIKE(2, 3);

/* Random elements: in [-1, 1] if floating. They end at a guard page, so reading past them
 * crashes. */
value fixture_typed_input(fixture *f, onr_type type, sizes wanted);
value fixture_input(fixture *f, sizes wanted);

/* An input with this logical shape whose channels are innermost in memory. */
value fixture_image(fixture *f, sizes wanted);

/* The first axis is a symbol. */
value fixture_batched_input(fixture *f, sizes wanted);

/* A constant that is not aligned, as in a model's file. */
value fixture_typed_weight(fixture *f, onr_type type, sizes wanted);
value fixture_weight(fixture *f, sizes wanted);

/* The elements of the latest input, to be changed. */
float *fixture_floats(fixture *f);

/* If a program sets this, fixtures are checked on the device that it computes on, and not on the
 * CPU. It returns the result on the host, or NULL after a failed check. */
extern onr_tensor *(*fixture_device)(const fixture *f, value result);

/* Checks the value on each instruction set: that it agrees with the reference, has the same bits on
 * 1, 2 and 5 threads, and took no reference kernel. Then it frees the fixture. */
void fixture_check(fixture *f, value result);

/* The parts of that which compile the value's plan without running it, and free the fixture. */
void fixture_check_steps(const fixture *f, value result, const backend *with);
void fixture_close(fixture *f);

#endif
