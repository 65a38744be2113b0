/* libFuzzer's way in. $FUZZ_TARGET names the target. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static fuzz_target *target;
    target = target ? target : fuzz_target_named(getenv("FUZZ_TARGET"));
    if (!target) {
        fputs("$FUZZ_TARGET names no target\n", stderr);
        exit(EXIT_FAILURE);
    }
    (void)fuzz_once(target, bytes, size);
    return 0;
}
