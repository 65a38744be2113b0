/* The library's version, and the cores that it may use. */
#include "base/os/cpu.h"
#include "onnxrun.h"

const char *onr_version(void)
{
    return PACKAGE_VERSION;
}

int onr_available_cores(void)
{
    return cpu_available_cores();
}
