/* What a kernel that was compiled for the host shares with the code that runs its threads. It is
 * read as C and, ahead of prelude.hpp, as C++ without system headers. */
#ifndef TESTS_CUDA_STANDINS_MACHINE_H
#define TESTS_CUDA_STANDINS_MACHINE_H

typedef struct {
    unsigned x;
} standin_index;

typedef struct {
    standin_index thread;
    standin_index block;
    standin_index block_size;
    standin_index grid_size;
    /* The line in the kernel's text tells one barrier or shuffle from another. */
    void (*barrier)(int line);
    unsigned long long (*shuffle)(unsigned mask, unsigned long long bits, int distance, int line);
    void (*multiply)(const char *form, float *sums, const unsigned *a, const unsigned *b, int line);
    float (*widen_half)(unsigned short bits);
    unsigned short (*narrow_half)(float number);
} standin_machine;

/* A module exports one of these for each kernel, as `standin_kernel_NAME`. */
typedef struct {
    void (*run)(const void *parameter);
    unsigned long parameter_size;
    unsigned long thread_limit;
    standin_machine **machine;
    char *shared_start;
    char *shared_end;
} standin_kernel;

#endif
