/* A program that uses the stand-ins correctly, or commits the one fault that its argument names.
 * The correct use and the faults are one piece of code, so a fault differs in nothing else. */
#ifndef TESTS_CUDA_STANDINS_MISUSE_H
#define TESTS_CUDA_STANDINS_MISUSE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>

/* Finds a function by its macro-expanded name. Linking to the stand-ins would make their names
 * global, and the real cuDNN would then call them in place of its own. */
#define QUOTE(name) #name
#define FIND(name) ((__typeof__(name) *)find_function(QUOTE(name)))
#define CALL(name, ...) expect(FIND(name)(__VA_ARGS__) == 0, #name " failed")

typedef void any_function(void);
any_function *find_function(const char *name);
/* Whether this is the fault to commit. */
bool fault(const char *name);
void expect(bool condition, const char *complaint);

extern CUstream stream;
CUdeviceptr upload(const void *bytes, size_t size);
void *as_pointer(CUdeviceptr address);

void use_memory(void);
void use_graphs(void);
void use_kernels(void);
void use_matmul(void);
void use_convolutions(void);

#endif
