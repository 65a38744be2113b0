/* Checking derivatives against finite differences. */
#include "diagnose/gradient_check.h"
#include "api/arguments.h"

onr_status onr_lazy_check_gradients(const onr_lazy *y, const onr_lazy *const *variables,
                                    size_t count, onr_check_mode mode,
                                    const onr_gradient_report **report)
{
    if (report) {
        *report = NULL;
    }
    if (!report || (!variables && count > 0)) {
        return fail_for_null_argument();
    }
    if (mode != ONR_CHECK_FAST && mode != ONR_CHECK_FULL) {
        return fail(ONR_ERROR_ARGUMENT, "unknown mode of checking %d", (int)mode);
    }
    onr_status status = gradient_check(y, variables, count, mode);
    *report = status == ONR_OK ? &y->owner->report : NULL;
    return status;
}
