/* The CUDA back end's entry points in a build without NVIDIA's headers. They only fail. */
#include "cuda/backend.h"

static onr_status refuse(void)
{
    return fail(ONR_ERROR_DEVICE,
                "this build of onnxrun has no CUDA back end; build it again where the headers of "
                "the CUDA toolkit and cuDNN are installed, or use the cpu");
}

onr_status cuda_device(int ordinal, const device **found)
{
    (void)ordinal;
    *found = NULL;
    return refuse();
}

onr_status cuda_backend(const device *gpu, const char *precision_name, const backend **found)
{
    (void)gpu;
    (void)precision_name;
    *found = NULL;
    return refuse();
}
