#include "cuda/driver/libraries.h"

#include <pthread.h>
#include <stdio.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/os/shared_library.h"
#include "cuda/driver/search.h"

struct driver_table driver;
struct nvrtc_table nvrtc;
struct cublas_table cublas;
struct cudnn_table cudnn;

/* The major releases of CUDA whose libraries have the interfaces used here. */
enum {
    OLDEST_RELEASE = 12,
    NEWEST_RELEASE = 13,
    OLDEST_CUDNN = 90100,
    /* CUDA 13 and this cuDNN start at this compute capability. */
    TURING = 75,
    FIRST_CUDNN_FROM_TURING = 91100
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_loaded[LIBRARY_COUNT];

static int driver_release;
static bool is_before_turing; /* The GPU that the libraries are chosen for. */

/* The newest release that both the driver and that GPU can run. */
static int newest_release(void)
{
    return is_before_turing ? OLDEST_RELEASE : (int)smaller(driver_release, NEWEST_RELEASE);
}

/* By now the headers' macros have renamed the function. */
#define SPELL(name) #name
#define FUNCTION_NAME(name) SPELL(name),

static const char *const driver_names[] = {DRIVER_FUNCTIONS(FUNCTION_NAME) NULL};
static const char *const nvrtc_names[] = {NVRTC_FUNCTIONS(FUNCTION_NAME) NULL};
static const char *const cublas_names[] = {CUBLAS_FUNCTIONS(FUNCTION_NAME) NULL};
static const char *const cudnn_names[] = {CUDNN_FUNCTIONS(FUNCTION_NAME) NULL};

static bool fill_table(void *library, const char *const *names, void *functions)
{
    const char *missing = library ? library_bind(library, names, functions) : NULL;
    if (missing) {
        error_set("it is too old to have %s", missing);
    }
    return library && !missing;
}

static onr_status load_driver(void)
{
    int version = 0;
    if (!fill_table(search_driver(), driver_names, &driver)) {
        return fail(ONR_ERROR_DEVICE,
                    "the NVIDIA driver is needed for cuda, but %s; install it, or use the cpu",
                    onr_last_error());
    }
    onr_status status = driver_check(driver.cuDriverGetVersion(&version), "query the driver");
    driver_release = version / 1000;
    if (status == ONR_OK && driver_release < OLDEST_RELEASE) {
        return fail(ONR_ERROR_DEVICE,
                    "the NVIDIA driver is too old: it is for CUDA %d.%d, and %d.0 is needed; "
                    "update it",
                    version / 1000, version % 1000 / 10, OLDEST_RELEASE);
    }
    return status;
}

/* If there is none, the message is about the newest. */
static void *search_releases(const char *stem)
{
    const int release = newest_release();
    char file[64];
    char reason[ERROR_MESSAGE_SIZE] = "";
    for (int tried = release; tried >= OLDEST_RELEASE; tried--) {
        (void)snprintf(file, sizeof file, "%s.so.%d", stem, tried);
        void *library = search_toolkit(file);
        if (library) {
            return library;
        }
        if (tried == release) {
            (void)snprintf(reason, sizeof reason, "%s", onr_last_error());
        }
    }
    error_set("%s", reason);
    return NULL;
}

/* From CUDA 13 on, only cuDNN's package has the release in its name. */
static onr_status fail_to_load(const char *title, const char *package, bool is_cudnn)
{
    char suffix[32] = "";
    if (is_cudnn || newest_release() == OLDEST_RELEASE) {
        (void)snprintf(suffix, sizeof suffix, "-cu%d%s", newest_release(),
                       is_cudnn && is_before_turing ? "~=9.10.0" : "");
    }
    return fail(ONR_ERROR_DEVICE,
                "%s is needed%s, but %s; install it (`pip install %s%s` will do), or list its "
                "folder in " SEARCH_VARIABLE,
                title, is_before_turing ? " in a release for compute capability 7.0" : "",
                onr_last_error(), package, suffix);
}

static onr_status load_nvrtc(void)
{
    void *library = search_releases("libnvrtc");
    if (!fill_table(library, nvrtc_names, &nvrtc)) {
        return fail_to_load("NVRTC", "nvidia-cuda-nvrtc", false);
    }
    /* NVRTC asks for this by name, and the loader does not look in pip's folders. */
    library_open_siblings(library, nvrtc_names[0], "libnvrtc-builtins.so.*");
    return ONR_OK;
}

static onr_status load_cublas(void)
{
    return fill_table(search_releases("libcublasLt"), cublas_names, &cublas)
               ? ONR_OK
               : fail_to_load("cuBLASLt", "nvidia-cublas", false);
}

static onr_status load_cudnn(void)
{
    bool suits = fill_table(search_toolkit("libcudnn.so.9"), cudnn_names, &cudnn);
    const size_t version = suits ? cudnn.cudnnGetVersion() : 0;
    const bool is_too_new = is_before_turing && version >= FIRST_CUDNN_FROM_TURING;
    if (suits && (version < OLDEST_CUDNN || is_too_new)) {
        error_set("version %zu.%zu is too %s", version / 10000, version % 10000 / 100,
                  is_too_new ? "new" : "old");
        suits = false;
    }
    return suits ? ONR_OK : fail_to_load("cuDNN 9.1 or later", "nvidia-cudnn", true);
}

static onr_status load_once(library_name which)
{
    static onr_status (*const loaders[])(void) = {load_driver, load_nvrtc, load_cublas, load_cudnn};
    pthread_mutex_lock(&lock);
    onr_status status = is_loaded[which] ? ONR_OK : loaders[which]();
    is_loaded[which] = status == ONR_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

onr_status library_load(library_name which)
{
    /* cuDNN asks for cuBLASLt by name, which works wherever that is once it has been loaded. */
    onr_status status = which == LIBRARY_CUDNN ? load_once(LIBRARY_CUBLAS) : ONR_OK;
    return status == ONR_OK ? load_once(which) : status;
}

void library_choose_release(int architecture)
{
    pthread_mutex_lock(&lock);
    if (!is_loaded[LIBRARY_NVRTC]) {
        is_before_turing = architecture < TURING;
    }
    pthread_mutex_unlock(&lock);
}

/* ---- Errors ---- */

static onr_status fail_to(const char *action, bool lacks_memory, const char *description,
                          const char *detail)
{
    return fail(lacks_memory ? ONR_ERROR_MEMORY : ONR_ERROR_DEVICE, "cannot %s: %s%s%s%s", action,
                description ? description : "unknown error", detail && *detail ? " (" : "",
                detail ? detail : "", detail && *detail ? ")" : "");
}

onr_status driver_check(CUresult result, const char *action)
{
    const char *name = NULL;
    const char *description = NULL;
    if (result == CUDA_SUCCESS) {
        return ONR_OK;
    }
    (void)driver.cuGetErrorName(result, &name);
    (void)driver.cuGetErrorString(result, &description);
    return fail_to(action, result == CUDA_ERROR_OUT_OF_MEMORY, description, name);
}

onr_status cublas_check(cublasStatus_t result, const char *action)
{
    if (result == CUBLAS_STATUS_SUCCESS) {
        return ONR_OK;
    }
    return fail_to(action, result == CUBLAS_STATUS_ALLOC_FAILED,
                   cublas.cublasLtGetStatusString(result), NULL);
}

onr_status cudnn_check(cudnnStatus_t result, const char *action)
{
    char detail[512] = "";
    if (result == CUDNN_STATUS_SUCCESS) {
        return ONR_OK;
    }
    cudnn.cudnnGetLastErrorString(detail, sizeof detail);
    return fail_to(action, result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED,
                   cudnn.cudnnGetErrorString(result), detail);
}
