#include "tests/kernels/fixture.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "kernels/backend.h"
#include "kernels/reference/reference.h"
#include "runtime/compile/plan.h"
#include "runtime/evaluate.h"

void fixture_open(fixture *f, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(f->name, sizeof f->name, format, arguments);
    va_end(arguments);
    f->seed = hash_bytes(0, f->name, strlen(f->name));
    f->count = 0;
    REQUIRE_OK(dim_table_create(&f->dims));
    REQUIRE_OK(graph_create(f->dims, &f->graph));
}

static double random_element(fixture *f, onr_type type)
{
    f->seed = f->seed * 6364136223846793005U + 1442695040888963407U;
    double fraction = (double)(f->seed >> 40) / (1 << 24);
    if (type == ONR_TYPE_BOOL) {
        return fraction < 0.5;
    }
    return type_is_integer(type) ? floor(fraction * 100) : 2 * fraction - 1;
}

/* `slack` bytes lie between its end and the guard page. */
static onr_tensor *random_tensor(fixture *f, onr_type type, const sizes *wanted, int64_t slack)
{
    REQUIRE(f->count < MAX_FIXTURE_TENSORS);
    int64_t count = 0;
    REQUIRE_OK(tensor_count_elements(wanted->rank, wanted->of, &count));
    const int64_t element_size = (int64_t)onr_type_size(type);
    const int64_t page = sysconf(_SC_PAGESIZE);
    const size_t size = (size_t)round_up(count * element_size + slack, page);
    char *start =
        mmap(NULL, size + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(start != MAP_FAILED && mprotect(start + size, page, PROT_NONE) == 0);
    char *data = start + size - slack - count * element_size;
    for (int64_t i = 0; i < count; i++) {
        double element = random_element(f, type);
        store_doubles(type, data + i * element_size, 1, 1, &element);
    }
    f->mappings[f->count].start = start;
    f->mappings[f->count].size = size + page;
    REQUIRE_OK(tensor_within(NULL, data, type, wanted->rank, wanted->of, &f->tensors[f->count]));
    return f->tensors[f->count++];
}

value fixture_typed_input(fixture *f, onr_type type, sizes wanted)
{
    random_tensor(f, type, &wanted, 0);
    const shape fixed = shape_from_sizes(f->graph, wanted.rank, wanted.of);
    return ir_input(f->graph, f->count - 1, type, &fixed);
}

value fixture_input(fixture *f, sizes wanted)
{
    return fixture_typed_input(f, ONR_TYPE_FLOAT32, wanted);
}

value fixture_image(fixture *f, sizes wanted)
{
    sizes stored = wanted;
    int64_t order[MAX_RANK] = {0, wanted.rank - 1};
    for (int axis = 1; axis < wanted.rank; axis++) {
        order[axis] = axis == 1 ? wanted.rank - 1 : axis - 1;
        stored.of[order[axis]] = wanted.of[axis];
    }
    return ir_permute(fixture_input(f, stored), order);
}

value fixture_batched_input(fixture *f, sizes wanted)
{
    random_tensor(f, ONR_TYPE_FLOAT32, &wanted, 0);
    shape open = shape_from_sizes(f->graph, wanted.rank, wanted.of);
    open.sizes[0] = dim_symbol(f->dims, "batch", wanted.of[0], true);
    return ir_input(f->graph, f->count - 1, ONR_TYPE_FLOAT32, &open);
}

value fixture_typed_weight(fixture *f, onr_type type, sizes wanted)
{
    return ir_constant(f->graph, random_tensor(f, type, &wanted, 1));
}

value fixture_weight(fixture *f, sizes wanted)
{
    return fixture_typed_weight(f, ONR_TYPE_FLOAT32, wanted);
}

float *fixture_floats(fixture *f)
{
    return f->tensors[f->count - 1]->data;
}

static onr_tensor *compute(const fixture *f, value result, const backend *with, pool *workers)
{
    const compiler how = {with, &reference_backend, .optimizes = with != &reference_backend};
    onr_tensor *computed = NULL;
    onr_status status =
        evaluate(&how, workers, (const onr_tensor *const *)f->tensors, &result, 1, &computed);
    CHECK_THAT(status == ONR_OK, "%s on %s: %s", f->name, with->name, onr_last_error());
    return status == ONR_OK ? computed : NULL;
}

static bool is_close(const fixture *f, double actual, double expected)
{
    if (!isfinite(expected) || !isfinite(actual)) {
        return actual == expected || (isnan(actual) && isnan(expected));
    }
    return fabs(actual - expected) <= f->absolute + f->relative * fabs(expected);
}

static void check_close(const fixture *f, const char *isa, const onr_tensor *actual,
                        const onr_tensor *expected)
{
    REQUIRE(actual->count == expected->count);
    int64_t i = 0;
    while (i < actual->count && is_close(f, tensor_double(actual, i), tensor_double(expected, i))) {
        i++;
    }
    const bool agrees = i == actual->count;
    CHECK_THAT(agrees, "%s on %s: element %lld is %.9g, not %.9g", f->name, isa, (long long)i,
               agrees ? 0 : tensor_double(actual, i), agrees ? 0 : tensor_double(expected, i));
}

/* Which of two NaNs an instruction passes on is the compiler's choice. */
static bool have_same_bits(const onr_tensor *a, const onr_tensor *b)
{
    const size_t size = onr_type_size(a->type);
    for (int64_t i = 0; i < a->count; i++) {
        if (memcmp((char *)a->data + i * size, (char *)b->data + i * size, size) != 0 &&
            !(isnan(tensor_double(a, i)) && isnan(tensor_double(b, i)))) {
            return false;
        }
    }
    return true;
}

static void check_threads(const fixture *f, value result, const backend *with,
                          const onr_tensor *alone)
{
    static const int counts[] = {2, 5};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        pool *workers = NULL;
        REQUIRE_OK(pool_create(counts[i], &workers));
        onr_tensor *shared = compute(f, result, with, workers);
        CHECK_THAT(shared && have_same_bits(shared, alone), "%s on %s: other bits on %d threads",
                   f->name, with->name, counts[i]);
        onr_tensor_release(shared);
        pool_release(workers);
    }
}

void fixture_check_steps(const fixture *f, value result, const backend *with)
{
    const compiler how = {with, &reference_backend, .optimizes = true};
    weight_store store;
    weight_store_initialise(&store, NULL);
    computation whole;
    extraction links;
    plan *compiled = NULL;
    REQUIRE_OK(computation_extract(f->graph, &result, 1, NULL, NULL, &whole, &links));
    REQUIRE_OK(plan_compile(&how, &store, NULL, &whole, &compiled));
    CHECK_THAT((compiled->fallback_count > 0) == f->expects_fallback, "%s on %s: %zu fallbacks",
               f->name, with->name, compiled->fallback_count);
    bool is_there = !f->expected_kernel;
    for (size_t i = 0; !is_there && i < compiled->steps.count; i++) {
        is_there = strcmp(compiled->steps.items[i].kernel->name, f->expected_kernel) == 0;
    }
    CHECK_THAT(is_there, "%s on %s: no %s step", f->name, with->name, f->expected_kernel);
    size_t bytes = 0;
    for (size_t i = 0; i < compiled->weights.count; i++) {
        bytes += tensor_bytes(compiled->weights.items[i]->packed);
    }
    const bool differs = f->plain_packed_bytes > 0 && strcmp(with->name, "plain") == 0;
    const size_t expected = differs ? f->plain_packed_bytes : f->packed_bytes;
    CHECK_THAT(expected == 0 || bytes == expected, "%s on %s: %zu packed bytes", f->name,
               with->name, bytes);
    plan_free(compiled);
    extraction_free(&links);
    weight_store_finish(&store);
}

static void check_instruction_sets(const fixture *f, value result, const onr_tensor *expected)
{
    static const char *const names[] = {"avx512", "avx2", "neon", "plain"};
    static const char *const precisions[CPU_PRECISIONS] = {"f32", "bf16", "i16"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const backend *with = NULL;
        if (cpu_backend(names[i], &with) == ONR_ERROR_DEVICE ||
            (f->precision != PRECISION_F32 && !operand_format_for(with->kernels, f->precision))) {
            continue;
        }
        REQUIRE_OK(cpu_backend_at(precisions[f->precision], &with));
        onr_tensor *actual = compute(f, result, with, NULL);
        if (actual) {
            check_close(f, names[i], actual, expected);
            check_threads(f, result, with, actual);
            fixture_check_steps(f, result, with);
        }
        onr_tensor_release(actual);
    }
}

onr_tensor *(*fixture_device)(const fixture *f, value result);

static void check_device(const fixture *f, value result, const onr_tensor *expected)
{
    onr_tensor *actual = fixture_device(f, result);
    if (actual) {
        check_close(f, "the device", actual, expected);
    }
    onr_tensor_release(actual);
}

void fixture_check(fixture *f, value result)
{
    onr_tensor *expected = compute(f, f->oracle ? f->oracle : result, &reference_backend, NULL);
    if (expected && f->expects_zeros) {
        memset(expected->data, 0, tensor_bytes(expected));
    }
    if (expected) {
        (fixture_device ? check_device : check_instruction_sets)(f, result, expected);
    }
    onr_tensor_release(expected);
    fixture_close(f);
}

void fixture_close(fixture *f)
{
    graph_free(f->graph);
    dim_table_free(f->dims);
    for (int i = 0; i < f->count; i++) {
        onr_tensor_release(f->tensors[i]);
        munmap(f->mappings[i].start, f->mappings[i].size);
    }
}
