/* Planar max and sum pools, and the indices of a max pool. A tile is a band of rows by a chunk of
 * columns, or several whole planes if they are small. */
#include "kernels/conv/geometry.h"
#include "kernels/conv/planar/loops.h"
#include "kernels/pointwise/loops.h"
#include "kernels/vision/loops.h"
#include "kernels/workspace.h"

enum {
    TILE_BYTES = 16384, /* Of its lines. */
    MOST_BAND_ROWS = 256
};

typedef struct planar_pool {
    window_geometry over;
    int64_t planes;
    int64_t rows; /* Of a plane of the result, over both outer axes. */
    int64_t tile_planes;
    int64_t tile_rows;
    int64_t tile_columns;

    /* Offsets in a workspace, and its size. */
    int64_t rows_at;
    int64_t lines_at;
    int64_t line_places_at;
    int64_t places_at;
    int64_t workspace_bytes;
} planar_pool;

static bool finds_places(const kernel_call *call)
{
    return call->node->is.op == OP_MAX_POOL_INDICES;
}

static size_t bind_planar_pool(const kernel_call *call)
{
    planar_pool *p = call->state;
    p->over = geometry_of_planes(call, &call->views[0], &call->views[1]);
    const geometry_axis *across = &p->over.axes[2];
    const size_t size = onr_type_size(call->views[1].type);
    const int64_t capacity = TILE_BYTES / (int64_t)size;
    p->planes = call->views->shape[0] * call->views->shape[1];
    p->rows = p->over.axes[0].output_size * p->over.axes[1].output_size;
    p->tile_columns = smaller(across->output_size, larger(capacity / across->stride, 1));
    const int64_t length = span_of(across, p->tile_columns);
    const int64_t lines = p->tile_columns < across->output_size ? 1 : larger(capacity / length, 1);
    p->tile_rows = smaller(p->rows, smaller(lines, MOST_BAND_ROWS));
    p->tile_planes = p->tile_rows < p->rows ? 1 : smaller(p->planes, lines / p->rows);

    const int64_t line_count = p->tile_planes * p->tile_rows;
    const int64_t line_bytes = line_count * length * (int64_t)size + LINE_SLACK_BYTES;
    int64_t *bytes = &p->workspace_bytes;
    p->rows_at = workspace_add(bytes, p->tile_rows, sizeof(pooled_row));
    p->lines_at = workspace_add(bytes, line_bytes, 1);
    if (finds_places(call)) {
        p->line_places_at = workspace_add(bytes, line_bytes, 1);
        p->places_at = workspace_add(bytes, line_count * p->tile_columns, size);
    }
    return workspace_total(call, p->workspace_bytes);
}

static void list_rows(const planar_pool *p, int64_t first, int64_t count, pooled_row *rows)
{
    const geometry_axis *axes = p->over.axes;
    int64_t z = first / axes[1].output_size;
    for (int64_t y = first % axes[1].output_size; count > 0; y = 0, z++) {
        const tap_range deep = geometry_taps(&axes[0], z);
        for (; y < axes[1].output_size && count > 0; y++, count--) {
            const tap_range down = geometry_taps(&axes[1], y);
            *rows++ = (pooled_row){deep.offset + down.offset, {deep.count, down.count}};
        }
    }
}

static void select_columns(const planar_pool *p, int64_t first, pool_job *job)
{
    const geometry_axis *across = &p->over.axes[2];
    const int64_t start = first * across->stride - across->pad;
    job->outputs = smaller(p->tile_columns, across->output_size - first);
    job->line_length = span_of(across, job->outputs);
    job->first_column = larger(start, 0);
    job->pad = job->first_column - start;
    job->columns = smaller(start + job->line_length, across->input_size) - job->first_column;
    job->has_pads = job->columns == job->line_length;
}

static pool_job start_job(const kernel_call *call, char *workspace)
{
    const planar_pool *p = call->state;
    const geometry_axis *axes = p->over.axes;
    pool_job job = {call->node->is.op == OP_SUM_POOL ? POOL_SUM : POOL_MAXIMUM,
                    .area = axes[0].input_size * axes[1].input_size * axes[2].input_size,
                    .rows = (pooled_row *)(workspace + p->rows_at),
                    .lines = workspace + p->lines_at,
                    .line_places = workspace + p->line_places_at,
                    .taps = axes[2].taps,
                    .stride = axes[2].stride,
                    .dilation = axes[2].dilation};
    job.kind = finds_places(call) ? POOL_PLACE : job.kind;
    for (int axis = 0; axis < 2; axis++) {
        const bool has_step = axes[axis].dilation < axes[axis].input_size;
        job.steps[axis] = has_step ? axes[axis].dilation * axes[axis].input_stride : 0;
    }
    return job;
}

/* A tile with more than one line has whole rows, so its part of the result is contiguous. */
static void pool_tile(const kernel_call *call, pool_job *job, int64_t place, char *workspace)
{
    const planar_pool *p = call->state;
    const simd *isa = isa_of(call);
    const planar_loops *loops = isa->vision->planar;
    const onr_type type = call->views[1].type;
    void *result = address_of(call->views->data, call->views->type, place);
    job->output = finds_places(call) ? workspace + p->places_at : result;
    (type == ONR_TYPE_FLOAT32   ? loops->pool_float32
     : type == ONR_TYPE_FLOAT64 ? loops->pool_float64
                                : loops->pool_uint8)(job);
    if (finds_places(call)) {
        isa->elements->convert(type == ONR_TYPE_FLOAT32 ? ONR_TYPE_INT32 : ONR_TYPE_INT64,
                               job->output, 1, ONR_TYPE_INT64, result, 1,
                               job->planes * job->row_count * job->outputs);
    }
}

static void pool_tiles(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const planar_pool *p = call->state;
    const int64_t width = p->over.axes[2].output_size;
    const int64_t chunks = divide_up(width, p->tile_columns);
    const int64_t bands = divide_up(p->rows, p->tile_rows);
    char *workspace = (char *)call->scratch + worker * p->workspace_bytes;
    pool_job job = start_job(call, workspace);
    for (int64_t index = first; index < end; index++) {
        const int64_t column = index % chunks * p->tile_columns;
        const int64_t row = index / chunks % bands * p->tile_rows;
        const int64_t plane = index / chunks / bands * p->tile_planes;
        if (index == first || chunks > 1) {
            select_columns(p, column, &job);
        }
        job.row_count = smaller(p->tile_rows, p->rows - row);
        if (index == first || bands > 1) {
            list_rows(p, row, job.row_count, (pooled_row *)(workspace + p->rows_at));
        }
        job.planes = smaller(p->tile_planes, p->planes - plane);
        job.input = address_of(call->views[1].data, call->views[1].type, plane * job.area);
        pool_tile(call, &job, (plane * p->rows + row) * width + column, workspace);
        job.has_pads |= job.row_count == p->tile_rows;
    }
}

static onr_status run_planar_pool(const kernel_call *call)
{
    const planar_pool *p = call->state;
    const int64_t tiles = divide_up(p->over.axes[2].output_size, p->tile_columns) *
                          divide_up(p->rows, p->tile_rows) * divide_up(p->planes, p->tile_planes);
    const int64_t elements = view_count(&call->views[0]) + view_count(&call->views[1]);
    const int64_t taps = smaller(p->over.axes[1].taps + p->over.axes[2].taps, MAX_PAD);
    run_ranges(call->workers, tiles, elements / tiles * taps / 2, pool_tiles, (void *)call);
    return ONR_OK;
}

static const kernel planar_pool_kernel = {"planar_pool", sizeof(planar_pool), bind_planar_pool,
                                          .run = run_planar_pool};

void lower_planar_pool(const simd *isa, lowering *l, const group *fused)
{
    const axis_order order = order_row_major();
    lower_planar_step(isa, l, fused->result, &order, &planar_pool_kernel);
}
