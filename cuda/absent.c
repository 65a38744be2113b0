/* What stands for the back end in a build without NVIDIA's headers. */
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

onr_status cuda_backend(const device *card, const char *precision_name, const backend **found)
{
    (void)card;
    (void)precision_name;
    *found = NULL;
    return refuse();
}
