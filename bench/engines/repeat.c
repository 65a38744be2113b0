/* Calls an engine's C API in a loop, so that a tiny model's time has no call from Python in it.
 * Each function returns whether every run succeeded. */
#include <stdbool.h>
#include <stddef.h>

/* onr_context_run() */
typedef int onnxrun_run(void *context);

/* OrtApi::RunWithBinding(), which returns NULL or an error. */
typedef void *onnxruntime_run(void *session, const void *options, const void *binding);

bool repeat_onnxrun(onnxrun_run *run, void *context, int count);
bool repeat_onnxruntime(onnxruntime_run *run, void *session, const void *options,
                        const void *binding, int count);

bool repeat_onnxrun(onnxrun_run *run, void *context, int count)
{
    for (int i = 0; i < count; i++) {
        if (run(context) != 0) {
            return false;
        }
    }
    return true;
}

bool repeat_onnxruntime(onnxruntime_run *run, void *session, const void *options,
                        const void *binding, int count)
{
    for (int i = 0; i < count; i++) {
        if (run(session, options, binding) != NULL) {
            return false;
        }
    }
    return true;
}
