/* NVRTC, which here compiles the kernels' text for the host. */
#include "tests/cuda/standins/standins.h"

#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

#ifndef STANDIN_COMPILER
#define STANDIN_COMPILER "c++"
#endif

typedef struct {
    char *source;
    char *log;
    char *object;
    size_t object_size;
    int architecture;
} program;

static const int architectures[] = {70, 75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};

/* Release 13 dropped the first. */
static size_t dropped_architectures(void)
{
    return setting("STANDIN_NVRTC_RELEASE", 13) >= 13;
}

/* The two sanitizers trap on what a GPU faults on or corrupts, and need no library. */
static const char compiler_flags[] =
    "-x c++ -std=c++17 -shared -fPIC -pipe -nostdinc -nostdlib -w -fno-builtin -fno-exceptions "
    "-fno-rtti -fno-asynchronous-unwind-tables -fno-stack-protector -fno-threadsafe-statics "
    "-fvisibility=hidden -ffp-contract=off "
    "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error";

nvrtcResult nvrtcVersion(int *major, int *minor)
{
    *major = CUDA_VERSION / 1000;
    *minor = CUDA_VERSION % 1000 / 10;
    return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result)
{
    switch (result) {
    case NVRTC_SUCCESS:
        return "NVRTC_SUCCESS";
    case NVRTC_ERROR_INVALID_OPTION:
        return "NVRTC_ERROR_INVALID_OPTION";
    case NVRTC_ERROR_COMPILATION:
        return "NVRTC_ERROR_COMPILATION";
    default:
        return "NVRTC_ERROR unknown";
    }
}

nvrtcResult nvrtcGetNumSupportedArchs(int *numArchs)
{
    *numArchs = (int)(COUNT(architectures) - dropped_architectures());
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *supportedArchs)
{
    const size_t first = dropped_architectures();
    memcpy(supportedArchs, architectures + first, (COUNT(architectures) - first) * sizeof(int));
    return NVRTC_SUCCESS;
}

static program *program_of(nvrtcProgram given)
{
    REQUIRE(given, "the program is NULL");
    return (program *)given;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name,
                               int numHeaders, const char *const *headers,
                               const char *const *includeNames)
{
    LOCKED;
    (void)name;
    REQUIRE(prog && src, "the program or its source is NULL");
    REQUIRE(numHeaders == 0 && !headers && !includeNames, "headers are not modelled");
    program *created = zeroed(sizeof *created);
    created->source = formatted("%s", src);
    created->log = zeroed(1);
    *prog = (nvrtcProgram)created;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog)
{
    LOCKED;
    program *self = program_of(*prog);
    free(self->source);
    free(self->log);
    free(self->object);
    free(self);
    *prog = NULL;
    return NVRTC_SUCCESS;
}

static void set_log(program *self, char *log)
{
    free(self->log);
    self->log = log ? log : zeroed(1);
}

static int architecture_named(const char *option)
{
    for (size_t i = dropped_architectures(); i < COUNT(architectures); i++) {
        char expected[48];
        snprintf(expected, sizeof expected, "--gpu-architecture=sm_%d", architectures[i]);
        if (strcmp(option, expected) == 0) {
            return architectures[i];
        }
    }
    return 0;
}

static bool read_options(program *self, int count, const char *const *options)
{
    bool is_unfused = false;
    for (int i = 0; i < count; i++) {
        int architecture = architecture_named(options[i]);
        is_unfused |= strcmp(options[i], "--fmad=false") == 0;
        if (architecture) {
            self->architecture = architecture;
        } else if (strcmp(options[i], "--std=c++17") != 0 &&
                   strcmp(options[i], "--fmad=false") != 0 &&
                   strcmp(options[i], "--device-as-default-execution-space") != 0) {
            set_log(self, formatted("nvrtc: error: unrecognized option %s found\n", options[i]));
            return false;
        }
    }
    REQUIRE(is_unfused, "only --fmad=false is modelled: the host would not fuse what a GPU does");
    REQUIRE(self->architecture, "without --gpu-architecture=sm_XY there is no cubin");
    return true;
}

/* Writes the export of the kernel whose first line continues at `bounds`. */
static void export_kernel(FILE *exports, char *bounds)
{
    static const char parameter[] = "(const __grid_constant__ arguments given)";
    char *name_end = strstr(bounds, parameter);
    REQUIRE(name_end && !memchr(bounds, '{', name_end - bounds), "a kernel doesn't take %s",
            parameter);
    char *name = name_end;
    while (name > bounds && name[-1] != ' ' && name[-1] != '\n') {
        name--;
    }
    fprintf(exports, "STANDIN_EXPORT(%.*s, standin_thread_limit%.*s)\n", (int)(name_end - name),
            name, (int)(name - bounds), bounds);
    /* A grid constant is one object for all threads: a reference, not a copy for each. */
    name_end[strlen(parameter) - strlen(" given)")] = '&';
}

static char *host_text(const char *source)
{
    static const char opening[] = "extern \"C\" __global__ void __launch_bounds__";
    char *kernels = formatted("%s", source);
    char *exports = NULL;
    size_t exports_size = 0;
    FILE *stream = open_memstream(&exports, &exports_size);
    REQUIRE(stream, "the host is out of memory");
    for (char *at = strstr(kernels, opening); at; at = strstr(at + 1, opening)) {
        if (at == kernels || at[-1] == '\n') {
            export_kernel(stream, at + strlen(opening));
        }
    }
    fclose(stream);
    char *prelude = read_beside_library("prelude.hpp");
    char *text = formatted("%s\n#line 1 \"kernels.cu\"\n%s\n%s", prelude, kernels, exports);
    free(prelude);
    free(exports);
    free(kernels);
    return text;
}

/* The shell splits the compiler's name, which may have several words. A preloaded sanitizer is
 * meant for the program under test, not for the compiler. */
static bool run_compiler(const char *command, char *input, char *output, char *log)
{
    char shell[] = "/bin/sh";
    char option[] = "-c";
    char *script = formatted("unset LD_PRELOAD; exec %s \"$0\" -o \"$1\" >\"$2\" 2>&1", command);
    char *arguments[] = {shell, option, script, input, output, log, NULL};
    pid_t child = 0;
    REQUIRE(posix_spawn(&child, shell, NULL, NULL, arguments, environ) == 0, "cannot start sh");
    free(script);
    int status = 0;
    while (waitpid(child, &status, 0) < 0) {
        REQUIRE(errno == EINTR, "cannot wait for the compiler");
    }
    return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

static void compile(program *self, const char *command, const char *text)
{
    char *paths[] = {write_temporary(NULL, text, strlen(text)), write_temporary(NULL, "", 0),
                     write_temporary(NULL, "", 0)};
    if (run_compiler(command, paths[0], paths[1], paths[2])) {
        self->object = read_file(paths[1], &self->object_size);
    }
    set_log(self, read_file(paths[2], NULL));
    for (size_t i = 0; i < COUNT(paths); i++) {
        unlink(paths[i]);
        free(paths[i]);
    }
}

static void compile_or_recall(program *self)
{
    char *text = host_text(self->source);
    char *command = formatted("%s -O%d %s", STANDIN_COMPILER, setting("STANDIN_OPTIMIZE", 0) != 0,
                              compiler_flags);
    const char *cache = text_setting("STANDIN_CACHE");
    uint64_t hash = hash_bytes(hash_bytes(0, command, strlen(command)), text, strlen(text));
    char *name = formatted("%016" PRIx64 ".so", hash);
    if (cache) {
        char *path = formatted("%s/%s", cache, name);
        self->object = read_file(path, &self->object_size);
        free(path);
    }
    if (!self->object) {
        compile(self, command, text);
        if (cache && self->object) {
            write_atomically(cache, name, self->object, self->object_size);
        }
    }
    free(name);
    free(command);
    free(text);
}

static void save_source(const char *source)
{
    const char *folder = text_setting("STANDIN_SOURCES");
    if (folder) {
        char *name = formatted("%016" PRIx64 ".cu", hash_bytes(0, source, strlen(source)));
        write_atomically(folder, name, source, strlen(source));
        free(name);
    }
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options)
{
    LOCKED;
    program *self = program_of(prog);
    REQUIRE(!self->object, "the program is compiled already");
    if (!read_options(self, numOptions, options)) {
        return NVRTC_ERROR_INVALID_OPTION;
    }
    log_event("nvrtc");
    save_source(self->source);
    compile_or_recall(self);
    return self->object ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t *logSizeRet)
{
    LOCKED;
    *logSizeRet = strlen(program_of(prog)->log) + 1;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char *log)
{
    LOCKED;
    const program *self = program_of(prog);
    memcpy(log, self->log, strlen(self->log) + 1);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet)
{
    LOCKED;
    const program *self = program_of(prog);
    REQUIRE(self->object, "the program has not compiled");
    *cubinSizeRet = sizeof(image_header) + self->object_size;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin)
{
    LOCKED;
    const program *self = program_of(prog);
    REQUIRE(self->object, "the program has not compiled");
    image_header header = {.architecture = self->architecture, .size = self->object_size};
    memcpy(header.magic, IMAGE_MAGIC, sizeof header.magic);
    header.header_hash = hash_bytes(0, &header, offsetof(image_header, header_hash));
    header.object_hash = hash_bytes(0, self->object, self->object_size);
    memcpy(cubin, &header, sizeof header);
    memcpy(cubin + sizeof header, self->object, self->object_size);
    return NVRTC_SUCCESS;
}
