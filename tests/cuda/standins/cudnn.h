/* cuDNN's stand-in. The real library judges every descriptor and picks the engines, for the device
 * that h100.json describes. A record beside each descriptor lets the host run the plan. */
#ifndef TESTS_CUDA_STANDINS_CUDNN_H
#define TESTS_CUDA_STANDINS_CUDNN_H

#include "tests/cuda/standins/convolution.h"

/* The attributes that carry a handle are deprecated, but a GPU needs no description with them. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#pragma GCC visibility push(default)
#include <cudnn.h>
#pragma GCC visibility pop

typedef struct {
    view array;
    int64_t uid;
    int64_t alignment;
    bool is_virtual;
} tensor_record;

/* Copied from each descriptor into its user, so the former may be destroyed. */
typedef struct {
    tensor_record tensors[ROLES];
    role result;
    window geometry;
    double alpha;
    double beta;
    /* Of a pointwise operation, whose tensors x, b and y take the three roles. */
    cudnnPointwiseMode_t mode;
    /* Of a graph, whose convolution has the last operation's result as its own. */
    tensor_record addends[MAX_ADDENDS];
    int addend_count;
    bool has_relu;
} operation_record;

typedef struct {
    uint32_t tag;
    cudnnBackendDescriptorType_t type;
    cudnnBackendDescriptor_t real;
    bool finalized;
    bool has_handle;
    tensor_record tensor;
    operation_record operation;
    /* Of a plan: a bit for each note of its engine. */
    unsigned numerical_notes;
    unsigned behavior_notes;
    int64_t workspace_size;
    /* Of a variant pack. */
    int64_t uids[ROLES + MAX_ADDENDS];
    void *pointers[ROLES + MAX_ADDENDS];
    int64_t uid_count;
    int64_t pointer_count;
    void *workspace;
} descriptor_record;

typedef struct {
    __typeof__(cudnnGetVersion) *version;
    __typeof__(cudnnGetErrorString) *error_string;
    __typeof__(cudnnGetLastErrorString) *last_error_string;
    __typeof__(cudnnBackendCreateDescriptor) *create;
    __typeof__(cudnnBackendDestroyDescriptor) *destroy;
    __typeof__(cudnnBackendSetAttribute) *set;
    __typeof__(cudnnBackendGetAttribute) *get;
    __typeof__(cudnnBackendFinalize) *finalize;
} cudnn_functions;

/* Loads the real library on first use. */
const cudnn_functions *real_cudnn(void);
void check_cudnn_handle(cudnnHandle_t given);
const char *direction_name(role result);
descriptor_record *record_of(cudnnBackendDescriptor_t given);

#endif
