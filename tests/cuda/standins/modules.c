/* Modules and launches. */
#include "tests/cuda/standins/standins.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>
#include <unistd.h>

struct CUmod_st {
    handle header;
    void *library;
};

struct CUfunc_st {
    handle header;
    CUmodule module;
    const standin_kernel *kernel;
    char name[];
};

typedef struct {
    CUfunction function;
    unsigned blocks;
    unsigned threads;
    max_align_t parameter[];
} launch;

static const char module_kind[] = "module";
static const char function_kind[] = "function";

static CUresult check_image(const char *image, image_header *header)
{
    if (strncmp(image, IMAGE_MAGIC, sizeof header->magic) != 0) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    memcpy(header, image, sizeof *header);
    if (header->header_hash != hash_bytes(0, header, offsetof(image_header, header_hash)) ||
        header->object_hash != hash_bytes(0, image + sizeof *header, header->size)) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    /* A cubin runs on its own major version, from its minor version up. */
    uint64_t capability = device_capability();
    bool fits = header->architecture / 10 == capability / 10 && header->architecture <= capability;
    return fits ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    LOCKED;
    current_device();
    require_host_pointer("the image", image);
    image_header header;
    CUresult status = check_image(image, &header);
    if (status != CUDA_SUCCESS) {
        return status;
    }
    /* Modules name no libraries, which makes them quicker to link. */
    REQUIRE(dlopen(LIBM_SO, RTLD_NOW | RTLD_GLOBAL), "%s", dlerror());
    char *path = write_temporary(NULL, (const char *)image + sizeof header, header.size);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    unlink(path);
    free(path);
    REQUIRE(library, "%s", dlerror());
    *module = new_handle(module_kind, sizeof **module);
    (*module)->library = library;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod)
{
    LOCKED;
    check_handle(hmod, module_kind);
    finish_all_streams();
    dlclose(hmod->library);
    hmod->header.destroyed = true;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    LOCKED;
    check_handle(hmod, module_kind);
    char *symbol = formatted("standin_kernel_%s", name);
    const standin_kernel *kernel = dlsym(hmod->library, symbol);
    free(symbol);
    if (!kernel) {
        return CUDA_ERROR_NOT_FOUND;
    }
    size_t name_size = strlen(name) + 1;
    CUfunction function = new_handle(function_kind, sizeof *function + name_size);
    function->module = hmod;
    function->kernel = kernel;
    memcpy(function->name, name, name_size);
    *hfunc = function;
    return CUDA_SUCCESS;
}

/* Low words are let through: a program's own addresses there can't be told from sizes. */
static bool is_host_address(uintptr_t word)
{
    if (word >> 46 == 0 || word >> 48 != 0 || is_device_address(word)) {
        return false;
    }
    unsigned char resident = 0;
    return mincore(as_pointer(word - word % sysconf(_SC_PAGESIZE)), 1, &resident) == 0;
}

static uintptr_t word_at(const launch *task, size_t offset)
{
    uintptr_t word = 0;
    memcpy(&word, (const char *)task->parameter + offset, sizeof word);
    return word;
}

static void run_launch(void *queued)
{
    const launch *task = queued;
    REQUIRE(!task->function->module->header.destroyed, "the module was destroyed");
    const standin_kernel *kernel = task->function->kernel;
    blame(task->function->name);
    run_grid(kernel, task->parameter, task->blocks, task->threads);
    for (size_t at = 0; at + sizeof(uintptr_t) <= kernel->parameter_size; at += sizeof(uintptr_t)) {
        if (is_device_address(word_at(task, at))) {
            check_margins(word_at(task, at));
        }
    }
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
                        unsigned int gridDimZ, unsigned int blockDimX, unsigned int blockDimY,
                        unsigned int blockDimZ, unsigned int sharedMemBytes, CUstream hStream,
                        void **kernelParams, void **extra)
{
    LOCKED;
    check_handle(f, function_kind);
    check_handle(f->module, module_kind);
    REQUIRE(gridDimY == 1 && gridDimZ == 1 && blockDimY == 1 && blockDimZ == 1,
            "%s: only one dimension is modelled", f->name);
    REQUIRE(gridDimX >= 1 && gridDimX <= INT32_MAX, "%s: a grid of %u blocks", f->name, gridDimX);
    REQUIRE(blockDimX >= 1 && blockDimX <= MAX_THREADS && blockDimX <= f->kernel->thread_limit,
            "%s: a block of %u threads is outside its launch bounds", f->name, blockDimX);
    REQUIRE(sharedMemBytes == 0, "%s: dynamic shared memory is not modelled", f->name);
    REQUIRE(kernelParams && !extra, "%s: the parameter must be in kernelParams", f->name);
    require_host_pointer("the parameter", kernelParams[0]);
    size_t size = f->kernel->parameter_size;
    launch *task = enqueue(hStream, run_launch, sizeof *task + size);
    *task = (launch){f, gridDimX, blockDimX};
    memcpy(task->parameter, kernelParams[0], size);
    for (size_t at = 0; at + sizeof(uintptr_t) <= size; at += sizeof(uintptr_t)) {
        REQUIRE(!is_host_address(word_at(task, at)), "%s is given a host pointer, at byte %zu",
                f->name, at);
    }
    log_event("launch %s", f->name);
    return CUDA_SUCCESS;
}
