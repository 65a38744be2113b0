/* Feeds files to a target, with no fuzzer, and prints each one's path, status and message.
 *
 *     replay TARGET FILE...
 *
 * The target "oom" runs a model while each of its allocations fails in turn. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/tensor/storage.h"
#include "tests/fuzz/targets.h"
#include "tests/hardening/oom_injection.h"

enum {
    SECONDS_FOR_A_FILE = 120
};

static onr_status run_model_under_oom(const char *path)
{
    const char *fault = fail_each_allocation(scenario_model, path);
    if (fault) {
        fprintf(stderr, "FAULT: %s\n", fault);
        abort();
    }
    return ONR_OK;
}

static onr_status feed(fuzz_target *target, const char *path)
{
    storage *file = NULL;
    if (storage_open(path, &file) != ONR_OK) {
        fprintf(stderr, "%s\n", onr_last_error());
        exit(EXIT_FAILURE);
    }
    const onr_status status = fuzz_once(target, file->bytes, file->size);
    storage_release(file);
    return status;
}

int main(int argc, char **argv)
{
    fuzz_target *target = argc > 1 ? fuzz_target_named(argv[1]) : NULL;
    if (argc < 3 || (!target && strcmp(argv[1], "oom") != 0)) {
        fputs("usage: replay TARGET FILE...\n", stderr);
        return EXIT_FAILURE;
    }
    for (int i = 2; i < argc; i++) {
        /* The path comes first, so that it names a file that crashes or hangs. */
        printf("%s\t", argv[i]);
        fflush(stdout);
        alarm(SECONDS_FOR_A_FILE);
        const onr_status status = target ? feed(target, argv[i]) : run_model_under_oom(argv[i]);
        const char *message = status == ONR_OK ? "" : onr_last_error();
        printf("%d\t%.*s\n", status, (int)strcspn(message, "\n"), message);
    }
    return EXIT_SUCCESS;
}
