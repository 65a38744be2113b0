/* Prints how many bytes of the heap are in use when training ends, the command's and other
 * libraries' included. Unlike resident memory, that does not depend on the allocator or the load.
 */
#include <malloc.h>
#include <stdio.h>

#include "onnxrun.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
__typeof__(onr_trainer_fit) __real_onr_trainer_fit, __wrap_onr_trainer_fit;
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

static size_t heap_bytes(void)
{
    if (__sanitizer_get_current_allocated_bytes) {
        return __sanitizer_get_current_allocated_bytes();
    }
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

onr_status __wrap_onr_trainer_fit(onr_trainer *trainer, const onr_dataset *data, int64_t epochs,
                                  onr_step_callback *callback, void *argument)
{
    const onr_status status = __real_onr_trainer_fit(trainer, data, epochs, callback, argument);
    fprintf(stderr, "heap bytes: %zu\n", heap_bytes());
    return status;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
