#include "tests/kernels/scene.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "kernels/backend.h"
#include "kernels/gemm/bf16/bf16.h"
#include "kernels/reference/reference.h"
#include "runtime/compile/plan.h"
#include "runtime/evaluate.h"

void scene_open(scene *s, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(s->name, sizeof s->name, format, arguments);
    va_end(arguments);
    s->seed = hash_bytes(0, s->name, strlen(s->name));
    s->count = 0;
    REQUIRE_OK(dim_table_create(&s->dims));
    REQUIRE_OK(graph_create(s->dims, &s->graph));
}

static double random_element(scene *s, onr_type type)
{
    s->seed = s->seed * 6364136223846793005U + 1442695040888963407U;
    double fraction = (double)(s->seed >> 40) / (1 << 24);
    if (type == ONR_TYPE_BOOL) {
        return fraction < 0.5;
    }
    return type_is_integer(type) ? floor(fraction * 100) : 2 * fraction - 1;
}

/* `slack` bytes lie between its end and the forbidden page. */
static onr_tensor *random_tensor(scene *s, onr_type type, const sizes *wanted, int64_t slack)
{
    REQUIRE(s->count < MAX_SCENE_TENSORS);
    int64_t count = 0;
    REQUIRE_OK(tensor_count_elements(wanted->rank, wanted->of, &count));
    const int64_t element_size = (int64_t)onr_type_size(type);
    const int64_t page = sysconf(_SC_PAGESIZE);
    const size_t room = (size_t)round_up(count * element_size + slack, page);
    char *start =
        mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(start != MAP_FAILED && mprotect(start + room, page, PROT_NONE) == 0);
    char *data = start + room - slack - count * element_size;
    for (int64_t i = 0; i < count; i++) {
        double element = random_element(s, type);
        store_reals(type, data + i * element_size, 1, 1, &element);
    }
    s->mappings[s->count].start = start;
    s->mappings[s->count].size = room + page;
    REQUIRE_OK(tensor_within(NULL, data, type, wanted->rank, wanted->of, &s->tensors[s->count]));
    return s->tensors[s->count++];
}

value scene_typed_input(scene *s, onr_type type, sizes wanted)
{
    random_tensor(s, type, &wanted, 0);
    const shape fixed = shape_from_sizes(s->graph, wanted.rank, wanted.of);
    return ir_input(s->graph, s->count - 1, type, &fixed);
}

value scene_input(scene *s, sizes wanted)
{
    return scene_typed_input(s, ONR_TYPE_FLOAT32, wanted);
}

value scene_image(scene *s, sizes wanted)
{
    sizes stored = wanted;
    int64_t order[MAX_RANK] = {0, wanted.rank - 1};
    for (int axis = 1; axis < wanted.rank; axis++) {
        order[axis] = axis == 1 ? wanted.rank - 1 : axis - 1;
        stored.of[order[axis]] = wanted.of[axis];
    }
    return ir_permute(scene_input(s, stored), order);
}

value scene_batched_input(scene *s, sizes wanted)
{
    random_tensor(s, ONR_TYPE_FLOAT32, &wanted, 0);
    shape open = shape_from_sizes(s->graph, wanted.rank, wanted.of);
    open.sizes[0] = dim_symbol(s->dims, "batch", wanted.of[0], true);
    return ir_input(s->graph, s->count - 1, ONR_TYPE_FLOAT32, &open);
}

value scene_weight(scene *s, sizes wanted)
{
    return ir_constant(s->graph, random_tensor(s, ONR_TYPE_FLOAT32, &wanted, 1));
}

float *scene_floats(scene *s)
{
    return s->tensors[s->count - 1]->data;
}

static onr_tensor *compute(const scene *s, value result, const backend *with, pool *workers)
{
    const compiler how = {with, &reference_backend, .optimizes = with != &reference_backend};
    onr_tensor *computed = NULL;
    onr_status status =
        evaluate(&how, workers, (const onr_tensor *const *)s->tensors, &result, 1, &computed);
    CHECK_THAT(status == ONR_OK, "%s on %s: %s", s->name, with->name, onr_last_error());
    return status == ONR_OK ? computed : NULL;
}

static bool is_close(const scene *s, double actual, double expected)
{
    if (!isfinite(expected) || !isfinite(actual)) {
        return actual == expected || (isnan(actual) && isnan(expected));
    }
    return fabs(actual - expected) <= s->absolute + s->relative * fabs(expected);
}

static void check_close(const scene *s, const char *isa, const onr_tensor *actual,
                        const onr_tensor *expected)
{
    REQUIRE(actual->count == expected->count);
    int64_t i = 0;
    while (i < actual->count && is_close(s, tensor_real(actual, i), tensor_real(expected, i))) {
        i++;
    }
    const bool agrees = i == actual->count;
    CHECK_THAT(agrees, "%s on %s: element %lld is %.9g, not %.9g", s->name, isa, (long long)i,
               agrees ? 0 : tensor_real(actual, i), agrees ? 0 : tensor_real(expected, i));
}

/* Which of two NaNs an instruction passes on is the compiler's choice. */
static bool have_same_bits(const onr_tensor *a, const onr_tensor *b)
{
    const size_t size = onr_type_size(a->type);
    for (int64_t i = 0; i < a->count; i++) {
        if (memcmp((char *)a->data + i * size, (char *)b->data + i * size, size) != 0 &&
            !(isnan(tensor_real(a, i)) && isnan(tensor_real(b, i)))) {
            return false;
        }
    }
    return true;
}

static void check_threads(const scene *s, value result, const backend *with,
                          const onr_tensor *alone)
{
    static const int counts[] = {2, 5};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        pool *workers = NULL;
        REQUIRE_OK(pool_create(counts[i], &workers));
        onr_tensor *shared = compute(s, result, with, workers);
        CHECK_THAT(shared && have_same_bits(shared, alone), "%s on %s: other bits on %d threads",
                   s->name, with->name, counts[i]);
        onr_tensor_release(shared);
        pool_free(workers);
    }
}

static void check_steps(const scene *s, value result, const backend *with)
{
    const compiler how = {with, &reference_backend, .optimizes = true};
    weight_store store;
    weight_store_initialise(&store, NULL);
    computation whole;
    extraction links;
    plan *compiled = NULL;
    REQUIRE_OK(computation_extract(s->graph, &result, 1, NULL, NULL, &whole, &links));
    REQUIRE_OK(plan_compile(&how, &store, NULL, &whole, &compiled));
    CHECK_THAT((compiled->fallback_count > 0) == s->expects_fallback, "%s on %s: %zu fallbacks",
               s->name, with->name, compiled->fallback_count);
    bool is_there = !s->expected_kernel;
    for (size_t i = 0; !is_there && i < compiled->steps.count; i++) {
        is_there = strcmp(compiled->steps.items[i].kernel->name, s->expected_kernel) == 0;
    }
    CHECK_THAT(is_there, "%s on %s: no %s step", s->name, with->name, s->expected_kernel);
    plan_free(compiled);
    extraction_free(&links);
    weight_store_finish(&store);
}

static void check_instruction_sets(const scene *s, value result, const onr_tensor *expected)
{
    static const char *const names[] = {"avx512", "avx2", "neon", "plain"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const backend *with = NULL;
        if (cpu_backend(names[i], &with) == ONR_ERROR_DEVICE ||
            (s->is_bf16 && !bf16_loops_for(with->kernels))) {
            continue;
        }
        REQUIRE_OK(cpu_backend_at(s->is_bf16 ? "bf16" : "f32", &with));
        onr_tensor *actual = compute(s, result, with, NULL);
        if (actual) {
            check_close(s, names[i], actual, expected);
            check_threads(s, result, with, actual);
            check_steps(s, result, with);
        }
        onr_tensor_release(actual);
    }
}

onr_tensor *(*scene_device)(const scene *s, value result);

static void check_device(const scene *s, value result, const onr_tensor *expected)
{
    onr_tensor *actual = scene_device(s, result);
    if (actual) {
        check_close(s, "the device", actual, expected);
    }
    onr_tensor_release(actual);
}

void scene_check(scene *s, value result)
{
    onr_tensor *expected = compute(s, s->oracle ? s->oracle : result, &reference_backend, NULL);
    if (expected && s->expects_zeros) {
        memset(expected->data, 0, tensor_bytes(expected));
    }
    if (expected) {
        (scene_device ? check_device : check_instruction_sets)(s, result, expected);
    }
    onr_tensor_release(expected);
    graph_free(s->graph);
    dim_table_free(s->dims);
    for (int i = 0; i < s->count; i++) {
        onr_tensor_release(s->tensors[i]);
        munmap(s->mappings[i].start, s->mappings[i].size);
    }
}
