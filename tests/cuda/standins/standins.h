/* Strict stand-ins for the CUDA driver, NVRTC, cuBLASLt and cuDNN, for tests without a GPU.
 * This header joins their parts. One lock guards all state: an entry point takes it with LOCKED,
 * and the functions below expect it to be held. README.md lists the rules and the settings. */
#ifndef TESTS_CUDA_STANDINS_STANDINS_H
#define TESTS_CUDA_STANDINS_STANDINS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NVIDIA's declarations are the library's exports. All else is hidden. */
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "tests/cuda/standins/machine.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* ---- rules.c ---- */

/* Holds the lock to the end of the scope, and names the function for violation(). */
#define LOCKED __attribute__((cleanup(unlock), unused)) int locked = lock(__func__)
int lock(const char *function);
void unlock(const int *unused);
/* Names the culprit of later violations, and returns the one before. */
const char *blame(const char *function);
const char *culprit(void);

_Noreturn void violation(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define REQUIRE(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))

void log_event(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Environment variables. An empty one counts as absent. */
const char *text_setting(const char *name);
int64_t setting(const char *name, int64_t fallback);
/* Whether queued work is checked and logged, but not done. */
bool is_counting(void);
void *zeroed(size_t size);
char *formatted(const char *format, ...) __attribute__((format(printf, 1, 2)));
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);

/* The start of every object that a caller holds. None is freed, so a stale one is recognised. */
typedef struct handle {
    const char *kind;
    bool destroyed;
    int device;
    struct handle *older;
} handle;

void *new_handle(const char *kind, size_t size);
/* Requires a live object of this kind that belongs to the current context. */
void check_handle(const void *object, const char *kind);

/* ---- files.c. Callers free what is returned. ---- */

/* The contents and a final zero, or NULL. `size` may be NULL. */
char *read_file(const char *path, size_t *size);
char *read_beside_library(const char *name);
/* A new file in `folder`, or in the temporary folder if that is NULL. Returns its path. */
char *write_temporary(const char *folder, const void *bytes, size_t size);
void write_atomically(const char *folder, const char *name, const void *bytes, size_t size);

/* ---- driver.c ---- */

enum {
    MAX_DEVICES = 16
};

/* Requires a context to be current on this thread. */
int current_device(void);
void require_initialized(void);
int device_capability(void);

/* ---- memory.c ---- */

void reserve_device_memory(void);
/* Device memory can be touched only between these two calls, and only by their caller. */
void open_device_memory(void);
void close_device_memory(void);
bool is_device_address(uintptr_t address);
void *as_pointer(uintptr_t address);
void require_device_range(const char *what, uintptr_t address, size_t size);
void require_host_pointer(const char *what, const void *pointer);
void require_aligned(const char *what, uintptr_t address, size_t alignment);
/* Checks the bytes around the allocation that holds `address`, if one does. */
void check_margins(uintptr_t address);
/* Overwrites a workspace, as a library may. */
void poison_workspace(uintptr_t address, size_t size);

/* ---- faults.c ---- */

void catch_faults(void);
void set_kernel_running(bool running);

/* ---- streams.c ---- */

void check_stream(CUstream stream);
/* Queues a call of `run`, and returns the zeroed `size` bytes that it will be given. */
void *enqueue(CUstream stream, void (*run)(void *task), size_t size);
/* For a call that is not allowed during a capture, or whose effect the graph would lack. */
void require_no_capture(void);
void finish_stream(CUstream stream);
void finish_all_streams(void);

/* ---- threads.c ---- */

enum {
    MAX_THREADS = 1024
};

void run_grid(const standin_kernel *kernel, const void *parameter, unsigned blocks,
              unsigned block_size);

/* ---- tensor_cores.c ---- */

/* One lane's registers of the two matrices. */
typedef struct {
    unsigned a[4];
    unsigned b[2];
} fragments;

/* Adds to this lane's four sums. */
void multiply_fragments(const char *form, const fragments *warp, unsigned lane, float *sums);

/* ---- nvrtc.c makes an image and modules.c loads it: this header, then a shared object. ---- */

#define IMAGE_MAGIC "\177ELFhost"

typedef struct {
    char magic[8];
    uint64_t architecture;
    uint64_t size;
    /* Of the fields above, so that a damaged size is never followed. */
    uint64_t header_hash;
    uint64_t object_hash;
} image_header;

/* ---- views.c ---- */

typedef enum {
    ELEMENT_F32,
    ELEMENT_F64,
    ELEMENT_F16,
    ELEMENT_BF16
} element_type;

enum {
    MAX_RANK = 5
};

/* A strided array on the device. Sizes are positive, and strides count elements. */
typedef struct {
    uintptr_t address;
    element_type type;
    int rank;
    int64_t sizes[MAX_RANK];
    int64_t strides[MAX_RANK];
} view;

float widen_half(unsigned short bits);
unsigned short narrow_half(float number);
size_t element_size(element_type type);
double load_element(element_type type, const void *base, int64_t index);
int64_t element_count(const view *array);
/* The bytes from the first element to the end of the last. */
size_t extent(const view *array);
void require_operand(const char *what, const view *array, size_t alignment);
void require_distinct_elements(const char *what, const view *array);
void require_apart(const char *what, const view *first, const view *second);
void require_workspace(uintptr_t address, size_t size, size_t alignment, const view *operands,
                       int count);
/* The elements in row-major order, for the caller to free. */
double *gather(const view *array, bool as_tf32);

/* What a library fuses after a product. The views have the result's sizes, and may be NULL. */
typedef struct {
    const view *bias;
    const view *residual;
    bool has_relu;
    bool has_gelu;
} fused_epilogue;

/* Whether the libraries are to offer nothing that has one. */
bool refuses_epilogues(void);
/* Stores the epilogue of alpha * values + beta * addend, and doesn't read the addend if beta is
 * zero. */
void blend(const view *result, double alpha, double *values, double beta, const view *addend,
           const fused_epilogue *after);
double dot(const double *a, const double *b, int64_t count);

#endif
