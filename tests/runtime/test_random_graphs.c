/* Random graphs on the CPU back end. */
#include "kernels/backend.h"
#include "tests/harness.h"
#include "tests/runtime/random_graphs.h"

TEST(random_graphs, one_cache_at_many_sizes_agrees_with_the_reference_kernels)
{
    const backend *tuned = NULL;
    REQUIRE_OK(cpu_backend("auto", &tuned));
    check_random_graphs(tuned, 200);
}
