/* The linker puts these in place of the functions that they wrap. */
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "kernels/gemm/epilogue.h"
#include "kernels/nn/loops.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
group_lowering __real_lower_softmax, __wrap_lower_softmax;
__typeof__(epilogue_finish) __real_epilogue_finish, __wrap_epilogue_finish;
__typeof__(onr_context_run) __real_onr_context_run, __wrap_onr_context_run;
__typeof__(setitimer) __real_setitimer, __wrap_setitimer;

static const nn_loops *correct_loops;

static void wrong_softmax_rows(const lines_job *job)
{
    correct_loops->softmax_rows(job);
    for (int64_t row = 0; job->op == OP_LOG_SOFTMAX && row < job->count; row++) {
        job->output[row * job->stride + job->length - 1] += 0.05F;
    }
}

/* A wrong kernel. */
void __wrap_lower_softmax(const simd *isa, lowering *l, const group *fused)
{
    static nn_loops wrong_loops;
    static simd wrong_isa;
    correct_loops = isa->nn;
    wrong_loops = *isa->nn;
    wrong_loops.softmax_rows = wrong_softmax_rows;
    wrong_isa = *isa;
    wrong_isa.nn = &wrong_loops;
    __real_lower_softmax(&wrong_isa, l, fused);
}

/* A Relu that is wrong only when it is fused with a matmul. */
finish __wrap_epilogue_finish(const kernel_call *call, int64_t row, int64_t column)
{
    finish last = __real_epilogue_finish(call, row, column);
    last.low += 0.25F;
    return last;
}

/* Time stands still for --timeout but in a hang, so no other case meets it on a slow machine. */
static struct itimerval timeout;

int __wrap_setitimer(__itimer_which_t which, const struct itimerval *delay, struct itimerval *old)
{
    (void)which;
    (void)old;
    timeout = *delay;
    return 0;
}

/* A model asks for these by the name of its first output. */
onr_status __wrap_onr_context_run(onr_context *context)
{
    const char *fault = onr_context_output_name(context, 0);
    if (strcmp(fault, "crash") == 0) {
        (void)signal(SIGSEGV, SIG_DFL);
        (void)raise(SIGSEGV);
    }
    while (strcmp(fault, "hang") == 0) {
        (void)__real_setitimer(ITIMER_REAL, &timeout, NULL);
        (void)pause();
    }
    return __real_onr_context_run(context);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
