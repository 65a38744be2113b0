/* Runs a grid, one thread at a time. Each warp goes as far as it can before the next one starts,
 * which is the order that shows a missing barrier best.
 *
 * Threads run on fibers. A fiber whose thread ends goes on with the next thread of the warp, so a
 * switch is needed only at a barrier or a shuffle. Switches use the compiler's own setjmp, which
 * makes no system call and which neither fortification nor the sanitizers intercept. */
#include "tests/cuda/standins/standins.h"

#include <sys/mman.h>
#include <ucontext.h>

/* Other fibers run during a switch, so its callers may assume nothing from its body. */
#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif

enum {
    WARP = 32,
    STACK_SIZE = 256 << 10,
    STACK_GUARD = 64 << 10
};

typedef enum {
    UNSTARTED,
    READY,
    AT_BARRIER,
    AT_SHUFFLE,
    ENDED
} thread_state;

typedef struct {
    void *registers[5];
    bool entered;
} fiber;

typedef struct {
    thread_state state;
    int line;
    int distance;
    unsigned long long offered;
    unsigned long long received;
    fiber *home;
} thread;

static standin_machine machine;
static const standin_kernel *running_kernel;
static const void *running_parameter;
static bool backward;
static bool threads_synchronized;
static fiber scheduler;
static fiber fibers[MAX_THREADS];
static thread threads[MAX_THREADS];

static OPAQUE _Noreturn void jump_to(fiber *target)
{
    __builtin_longjmp(target->registers, 1);
}

static OPAQUE void switch_fiber(fiber *from, fiber *to)
{
    if (__builtin_setjmp(from->registers) == 0) {
        jump_to(to);
    }
}

static void run_unstarted_threads(fiber *self)
{
    unsigned index = machine.thread.x;
    unsigned warp = index / WARP;
    while (index / WARP == warp && index < machine.block_size.x &&
           threads[index].state == UNSTARTED) {
        machine.thread.x = index;
        threads[index].home = self;
        running_kernel->run(running_parameter);
        threads[index].state = ENDED;
        index = backward ? index - 1 : index + 1;
    }
}

static void fiber_main(void)
{
    fiber *self = &fibers[machine.thread.x];
    for (;;) {
        run_unstarted_threads(self);
        switch_fiber(self, &scheduler);
    }
}

static OPAQUE _Noreturn void enter_new_fiber(void)
{
    static ucontext_t context;
    char *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    REQUIRE(stack != MAP_FAILED && mprotect(stack, STACK_GUARD, PROT_NONE) == 0, "no stack");
    getcontext(&context);
    /* Stacks that all start at the same offset in a page would evict each other from the cache. */
    context.uc_stack.ss_size = STACK_SIZE - machine.thread.x % 64 * 320;
    context.uc_stack.ss_sp = stack;
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
    violation("cannot start a fiber");
}

static OPAQUE void start_fiber(fiber *target)
{
    target->entered = true;
    if (__builtin_setjmp(scheduler.registers) == 0) {
        enter_new_fiber();
    }
}

static void resume(unsigned index)
{
    fiber *target = threads[index].state == UNSTARTED ? &fibers[index] : threads[index].home;
    machine.thread.x = index;
    if (target->entered) {
        switch_fiber(&scheduler, target);
    } else {
        start_fiber(target);
    }
}

static void wait_at(thread_state state, int line)
{
    thread *self = &threads[machine.thread.x];
    self->state = state;
    self->line = line;
    threads_synchronized = true;
    switch_fiber(self->home, &scheduler);
}

static void barrier(int line)
{
    wait_at(AT_BARRIER, line);
}

static unsigned long long shuffle(unsigned mask, unsigned long long bits, int distance, int line)
{
    thread *self = &threads[machine.thread.x];
    REQUIRE(mask == 0xFFFFFFFFU, "the shuffle on line %d doesn't name all lanes", line);
    REQUIRE(distance >= 0 && distance < WARP, "the shuffle on line %d leaves the warp", line);
    self->offered = bits;
    self->distance = distance;
    wait_at(AT_SHUFFLE, line);
    return self->received;
}

/* The second wait keeps each lane's registers as they are until all have read them. */
static void multiply(const char *form, float *sums, const unsigned *a, const unsigned *b, int line)
{
    static fragments warp[WARP];
    const unsigned lane = machine.thread.x % WARP;
    memcpy(warp[lane].a, a, sizeof warp->a);
    memcpy(warp[lane].b, b, sizeof warp->b);
    shuffle(0xFFFFFFFFU, 0, 0, line);
    multiply_fragments(form, warp, lane, sums);
    shuffle(0xFFFFFFFFU, 0, 0, line);
}

/* Releases a range of threads if they wait in this state. All must then wait at the same line. */
static bool release(unsigned start, unsigned count, thread_state state)
{
    unsigned waiter = start;
    while (waiter < start + count && threads[waiter].state != state) {
        waiter++;
    }
    if (waiter == start + count) {
        return false;
    }
    int line = threads[waiter].line;
    for (unsigned i = start; i < start + count; i++) {
        REQUIRE(threads[i].state == state && threads[i].line == line,
                "divergent %s: in block %u, thread %u waits on line %d but thread %u %s",
                state == AT_BARRIER ? "barrier" : "shuffle", machine.block.x, waiter, line, i,
                threads[i].state == ENDED ? "has ended" : "waits elsewhere");
        threads[i].state = READY;
    }
    return true;
}

static unsigned in_order(unsigned step, unsigned count)
{
    return backward ? count - 1 - step : step;
}

static void advance_warp(unsigned start)
{
    unsigned lanes = machine.block_size.x - start < WARP ? machine.block_size.x - start : WARP;
    for (;;) {
        for (unsigned step = 0; step < lanes; step++) {
            unsigned index = start + in_order(step, lanes);
            if (threads[index].state == UNSTARTED || threads[index].state == READY) {
                resume(index);
            }
        }
        if (!release(start, lanes, AT_SHUFFLE)) {
            return;
        }
        REQUIRE(lanes == WARP, "a shuffle in a warp of only %u threads", lanes);
        for (unsigned i = start; i < start + WARP; i++) {
            threads[i].received = threads[i ^ (unsigned)threads[i].distance].offered;
        }
    }
}

static void run_block(void)
{
    unsigned count = machine.block_size.x;
    unsigned warps = (count + WARP - 1) / WARP;
    for (unsigned i = 0; i < count; i++) {
        threads[i].state = UNSTARTED;
    }
    do {
        for (unsigned step = 0; step < warps; step++) {
            advance_warp(in_order(step, warps) * WARP);
        }
    } while (release(0, count, AT_BARRIER));
}

static bool wants_backward(void)
{
    const char *order = text_setting("STANDIN_THREAD_ORDER");
    if (!order || strcmp(order, "forward") == 0) {
        return false;
    }
    REQUIRE(strcmp(order, "backward") == 0, "STANDIN_THREAD_ORDER must be forward or backward");
    return true;
}

void run_grid(const standin_kernel *kernel, const void *parameter, unsigned blocks,
              unsigned block_size)
{
    machine = (standin_machine){.block_size = {block_size},
                                .grid_size = {blocks},
                                .barrier = barrier,
                                .shuffle = shuffle,
                                .multiply = multiply,
                                .widen_half = widen_half,
                                .narrow_half = narrow_half};
    *kernel->machine = &machine;
    running_kernel = kernel;
    running_parameter = parameter;
    backward = wants_backward();
    threads_synchronized = true;
    set_kernel_running(true);
    for (unsigned step = 0; step < blocks; step++) {
        /* Blocks whose threads never synchronize cannot use shared memory, and skip this cost. */
        if (threads_synchronized) {
            memset(kernel->shared_start, 0xFF, kernel->shared_end - kernel->shared_start);
        }
        threads_synchronized = false;
        machine.block.x = in_order(step, blocks);
        run_block();
    }
    set_kernel_running(false);
}
