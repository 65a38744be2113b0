#include "tests/graph/workbench.h"

#include <math.h>

static dim_table *open_dims;
static graph *open_graph;
static int64_t input_count;

graph *workbench_open(void)
{
    graph_free(open_graph);
    dim_table_free(open_dims);
    REQUIRE_OK(dim_table_create(&open_dims));
    REQUIRE_OK(graph_create(open_dims, &open_graph));
    input_count = 0;
    return open_graph;
}

dim size_symbol(graph *g, const char *name, int64_t present)
{
    return dim_symbol(g->dims, name, present, true);
}

value input_of_dims(graph *g, int rank, const dim *sizes)
{
    shape s = shape_from_dims(g, rank, sizes);
    return ir_input(g, input_count++, ONR_TYPE_FLOAT32, &s);
}

value input_of_sizes(graph *g, int rank, const int64_t *sizes)
{
    return input_of_dims(g, rank, shape_from_sizes(g, rank, sizes).sizes);
}

onr_tensor *patterned_tensor(int rank, const int64_t *sizes, double phase)
{
    onr_tensor *tensor = NULL;
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_FLOAT32, rank, sizes, &tensor));
    for (int64_t i = 0; i < tensor->count; i++) {
        ((float *)tensor->data)[i] = (float)sin(phase + 0.7 * (double)i);
    }
    return tensor;
}

value patterned_weight(graph *g, int rank, const int64_t *sizes, double phase)
{
    onr_tensor *tensor = patterned_tensor(rank, sizes, phase);
    value weight = ir_constant(g, tensor);
    onr_tensor_release(tensor);
    return weight;
}
