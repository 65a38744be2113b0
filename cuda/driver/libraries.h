/* The functions of NVIDIA's libraries, as tables that are filled on first use. A call reads
 * `driver.cuInit(0)`. The headers rename some functions with macros, and the tables follow them. */
#ifndef CUDA_DRIVER_LIBRARIES_H
#define CUDA_DRIVER_LIBRARIES_H

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>

#include "onnxrun.h"

/* clang-format off */
#define DRIVER_FUNCTIONS(X) \
    X(cuDriverGetVersion) X(cuInit) X(cuGetErrorName) X(cuGetErrorString) \
    X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) \
    X(cuDevicePrimaryCtxRetain) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
    X(cuMemAlloc) X(cuMemFree) X(cuMemGetInfo) X(cuPointerGetAttribute) \
    X(cuMemcpyHtoD) X(cuMemcpyDtoH) X(cuMemsetD8) \
    X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) X(cuMemsetD8Async) \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) \
    X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphInstantiateWithFlags) X(cuGraphDestroy) \
    X(cuGraphLaunch) X(cuGraphExecDestroy) \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel)

#define NVRTC_FUNCTIONS(X) \
    X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs) \
    X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram) \
    X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)

/* The header's inline cublasLt...Init() functions call the ones that end in _internal. */
#define CUBLAS_FUNCTIONS(X) \
    X(cublasLtGetStatusString) X(cublasLtCreate) X(cublasLtDestroy) \
    X(cublasLtMatmulDescInit_internal) X(cublasLtMatmulDescSetAttribute) \
    X(cublasLtMatrixLayoutInit_internal) X(cublasLtMatrixLayoutSetAttribute) \
    X(cublasLtMatmulPreferenceInit_internal) X(cublasLtMatmulPreferenceSetAttribute) \
    X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmul)

#define CUDNN_FUNCTIONS(X) \
    X(cudnnGetVersion) X(cudnnGetErrorString) X(cudnnGetLastErrorString) \
    X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream) \
    X(cudnnBackendCreateDescriptor) X(cudnnBackendDestroyDescriptor) X(cudnnBackendFinalize) \
    X(cudnnBackendSetAttribute) X(cudnnBackendGetAttribute) X(cudnnBackendExecute)
/* clang-format on */

#define FUNCTION_MEMBER(name) __typeof__(name) *name;

extern struct driver_table {
    DRIVER_FUNCTIONS(FUNCTION_MEMBER)
} driver;

extern struct nvrtc_table {
    NVRTC_FUNCTIONS(FUNCTION_MEMBER)
} nvrtc;

extern struct cublas_table {
    CUBLAS_FUNCTIONS(FUNCTION_MEMBER)
} cublas;

extern struct cudnn_table {
    CUDNN_FUNCTIONS(FUNCTION_MEMBER)
} cudnn;

typedef enum library_name {
    LIBRARY_DRIVER, /* It comes before the others, whose release it limits. */
    LIBRARY_NVRTC,
    LIBRARY_CUBLAS,
    LIBRARY_CUDNN,
    LIBRARY_COUNT
} library_name;

/* Fills the library's table, unless that has been done. A failure says what to install. */
onr_status library_load(library_name which);

/* Rules out the releases that have dropped a compute capability, which is given times ten. A
 * process has one set of libraries, so the choice stands once NVRTC is loaded. */
void library_choose_release(int architecture);

/* ONR_OK for success. Otherwise the message reads "cannot <action>: <the library's description>".
 */
onr_status driver_check(CUresult result, const char *action);
onr_status cublas_check(cublasStatus_t result, const char *action);
onr_status cudnn_check(cudnnStatus_t result, const char *action);

#endif
