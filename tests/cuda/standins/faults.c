/* Turns the signals that misuse raises into violations. Others go to their earlier handlers. */
#include "tests/cuda/standins/standins.h"

#include <pthread.h>
#include <signal.h>

static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
static struct sigaction earlier[COUNT(signals)];
static volatile sig_atomic_t kernel_running;
static pthread_t kernel_thread;

void set_kernel_running(bool running)
{
    kernel_thread = pthread_self();
    kernel_running = running;
}

static _Noreturn void report_kernel_fault(int number, void *address)
{
    REQUIRE(number != SIGFPE, "an integer division by zero, or one that overflows");
    REQUIRE(number != SIGILL && number != SIGTRAP,
            "a misaligned access, or an index outside an array of fixed size");
    violation("an access to %p, which is in no live allocation", address);
}

static void on_fault(int number, siginfo_t *details, void *context)
{
    (void)context;
    if (kernel_running && pthread_equal(kernel_thread, pthread_self())) {
        report_kernel_fault(number, details->si_addr);
    }
    if (number == SIGSEGV && is_device_address((uintptr_t)details->si_addr)) {
        blame("host");
        violation("host code touched device memory at %p", details->si_addr);
    }
    for (size_t i = 0; i < COUNT(signals); i++) {
        sigaction(signals[i], &earlier[i], NULL);
    }
    /* A real fault happens again on return. A signal that was sent has to be sent again. */
    if (details->si_code <= 0) {
        raise(number);
    }
}

void catch_faults(void)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < COUNT(signals); i++) {
        sigaction(signals[i], &action, &earlier[i]);
    }
}
