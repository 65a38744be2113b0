/* NonMaxSuppression. Each class of each image is a task. Its candidates wait in a heap, so those
 * that the limit leaves out are never sorted, and each is tested against a block of chosen boxes at
 * a time. IoU is computed in float32, which decides the cases at the threshold. */
#include <math.h>

#include "base/arithmetic.h"
#include "base/stop.h"
#include "graph/ops/host/call.h"
#include "onnx/trace/call.h"
#include "runtime/trace/trace.h"

/* ---- Boxes ---- */

enum {
    BLOCK_BOXES = 8,
    SMALLEST_SHARED_JOB = 1 << 14 /* Fewer scores than this are not worth waking a thread. */
};

typedef struct box {
    float low[2];
    float high[2];
    float area;
} box;

/* A box of zeros, as the unused ones are, suppresses nothing. */
typedef struct box_block {
    float low[2][BLOCK_BOXES];
    float high[2][BLOCK_BOXES];
    float area[BLOCK_BOXES];
} box_block;

static float least(float a, float b)
{
    return a < b ? a : b;
}

static float greatest(float a, float b)
{
    return a > b ? a : b;
}

static box read_box(const float *numbers, bool is_centred)
{
    box read;
    for (int axis = 0; axis < 2; axis++) {
        const float first = numbers[axis];
        const float second = numbers[2 + axis];
        read.low[axis] = is_centred ? first - second / 2 : least(first, second);
        read.high[axis] = is_centred ? first + second / 2 : greatest(first, second);
    }
    read.area = (read.high[0] - read.low[0]) * (read.high[1] - read.low[1]);
    return read;
}

static void append_box(box_block *blocks, int64_t count, box added)
{
    box_block *last = &blocks[count / BLOCK_BOXES];
    const int64_t place = count % BLOCK_BOXES;
    if (place == 0) {
        *last = (box_block){0};
    }
    for (int axis = 0; axis < 2; axis++) {
        last->low[axis][place] = added.low[axis];
        last->high[axis][place] = added.high[axis];
    }
    last->area[place] = added.area;
}

/* It has no branch, so that the compiler vectorizes it. */
static bool block_suppresses(const box_block *chosen, box next, float threshold)
{
    int suppresses = 0;
    for (int i = 0; i < BLOCK_BOXES; i++) {
        const float height =
            least(chosen->high[0][i], next.high[0]) - greatest(chosen->low[0][i], next.low[0]);
        const float width =
            least(chosen->high[1][i], next.high[1]) - greatest(chosen->low[1][i], next.low[1]);
        const float intersection = height * width;
        const float iou = intersection / (chosen->area[i] + next.area - intersection);
        suppresses |= (height > 0) & (width > 0) & (iou > threshold);
    }
    return suppresses;
}

static bool is_suppressed(const box_block *blocks, int64_t count, box next, float threshold)
{
    for (int64_t i = 0; i * BLOCK_BOXES < count; i++) {
        if (block_suppresses(&blocks[i], next, threshold)) {
            return true;
        }
    }
    return false;
}

/* ---- Candidates, in a heap whose root is the best ---- */

typedef struct candidate {
    float score;
    int64_t index;
} candidate;

static bool is_better(candidate a, candidate b)
{
    return a.score > b.score || (a.score == b.score && a.index < b.index);
}

static void sift_down(candidate *heap, int64_t count, int64_t parent)
{
    const candidate moved = heap[parent];
    while (2 * parent + 1 < count) {
        const int64_t left = 2 * parent + 1;
        const int64_t better = left + (left + 1 < count && is_better(heap[left + 1], heap[left]));
        if (!is_better(heap[better], moved)) {
            break;
        }
        heap[parent] = heap[better];
        parent = better;
    }
    heap[parent] = moved;
}

/* Returns their count. With no threshold, a NaN is a candidate and comes last. */
static int64_t heap_candidates(const float *scores, int64_t box_count, const float *threshold,
                               candidate *heap)
{
    int64_t count = 0;
    for (int64_t i = 0; i < box_count; i++) {
        if (!threshold || scores[i] > *threshold) {
            heap[count++] = (candidate){isnan(scores[i]) ? -INFINITY : scores[i], i};
        }
    }
    for (int64_t parent = count / 2 - 1; parent >= 0; parent--) {
        sift_down(heap, count, parent);
    }
    return count;
}

/* ---- The host function ---- */

enum {
    OPERAND_BOXES,
    OPERAND_SCORES,
    OPERAND_OVERLAP,
    OPERAND_LOWEST_SCORE /* It may be left out. */
};

typedef struct suppression {
    const float *boxes;
    const float *scores;
    const float *lowest_score;
    float most_overlap;
    bool is_centred;
    int64_t class_count;
    int64_t box_count;
    int64_t limit;

    /* For each worker. */
    candidate *heaps;
    box_block *blocks;

    /* For each task: room for `limit` row-major positions in the scores, and how many it chose. */
    int64_t *positions;
    int64_t *counts;
} suppression;

static void suppress_class(void *argument, int64_t task, int worker)
{
    const suppression *job = argument;
    const float *boxes = job->boxes + task / job->class_count * job->box_count * 4;
    candidate *heap = job->heaps + worker * job->box_count;
    box_block *blocks = job->blocks + worker * divide_up(job->limit, BLOCK_BOXES);
    int64_t waiting = heap_candidates(job->scores + task * job->box_count, job->box_count,
                                      job->lowest_score, heap);
    int64_t count = 0;
    while (waiting > 0 && count < job->limit) {
        const box next = read_box(boxes + heap->index * 4, job->is_centred);
        if (!is_suppressed(blocks, count, next, job->most_overlap)) {
            append_box(blocks, count, next);
            job->positions[task * job->limit + count++] = task * job->box_count + heap->index;
        }
        heap[0] = heap[--waiting];
        sift_down(heap, waiting, 0);
    }
    job->counts[task] = count;
}

/* Closes the gaps between the tasks' positions, and returns their total. */
static int64_t join_positions(const suppression *job, int64_t task_count)
{
    int64_t total = 0;
    for (int64_t task = 0; task < task_count; task++) {
        memmove(job->positions + total, job->positions + task * job->limit,
                (size_t)job->counts[task] * sizeof(int64_t));
        total += job->counts[task];
    }
    return total;
}

/* The result is the count of chosen boxes, and then their positions. */
static onr_status suppress(const host_call *given)
{
    const onr_tensor *scores = &given->operands[OPERAND_SCORES];
    const bool has_lowest_score = given->operand_count > OPERAND_LOWEST_SCORE;
    int64_t *result = memset(given->result->data, 0, tensor_bytes(given->result));
    suppression job = {
        .boxes = given->operands[OPERAND_BOXES].data,
        .scores = scores->data,
        .lowest_score = has_lowest_score ? given->operands[OPERAND_LOWEST_SCORE].data : NULL,
        .most_overlap = *(const float *)given->operands[OPERAND_OVERLAP].data,
        .is_centred = given->integers[0],
        .class_count = scores->shape[1],
        .box_count = scores->shape[2],
        .limit = given->sizes[0],
        .positions = result + 1,
    };
    if (!(job.most_overlap >= 0 && job.most_overlap <= 1)) {
        return fail(ONR_ERROR_INPUT, "iou_threshold must lie between 0 and 1, but is %g",
                    (double)job.most_overlap);
    }
    if (given->result->count == 1) {
        return ONR_OK;
    }
    const int64_t task_count = scores->shape[0] * job.class_count;
    pool *workers = task_count > 1 && scores->count >= SMALLEST_SHARED_JOB ? given->workers : NULL;
    const int64_t threads = pool_size(workers);
    job.heaps = host_allocate(given, (size_t)(threads * job.box_count), sizeof(candidate));
    job.blocks = host_allocate(given, (size_t)(threads * divide_up(job.limit, BLOCK_BOXES)),
                               sizeof(box_block));
    job.counts = host_allocate(given, (size_t)task_count, sizeof(int64_t));
    if (!job.heaps || !job.blocks || !job.counts) {
        return fail_memory();
    }
    pool_run(workers, task_count, suppress_class, &job);
    const onr_status status = stop_check();
    if (status == ONR_OK) {
        result[0] = join_positions(&job, task_count);
    }
    return status;
}

static const host_function suppressor = {"non_max_suppression", .run = suppress};

/* ---- The operator ---- */

static bool check_boxes(value boxes, value scores)
{
    if (!require_rank(boxes, "the boxes", 3, 3) || !require_rank(scores, "the scores", 3, 3)) {
        return false;
    }
    if (!dim_is(boxes->shape.sizes[2], 4) ||
        !dim_equal(boxes->shape.sizes[0], scores->shape.sizes[0]) ||
        !dim_equal(boxes->shape.sizes[1], scores->shape.sizes[2])) {
        graph_fail(
            boxes->graph,
            "the boxes %s and the scores %s must be [batch,boxes,4] and [batch,classes,boxes]",
            shape_text(&boxes->shape).characters, shape_text(&scores->shape).characters);
    }
    return !graph_has_failed(boxes->graph);
}

static value as_threshold(value x)
{
    return ir_cast(as_scalar(x), ONR_TYPE_FLOAT32);
}

static value non_max_suppression(const call *c)
{
    graph *g = c->graph;
    value scores = input(c, 1);
    if (!check_boxes(input(c, 0), scores)) {
        return &g->invalid;
    }
    dim zero = constant_size(c, 0);
    dim wanted = input(c, 2) ? size_of_scalar(c, input(c, 2)) : zero;
    dim limit = dim_minimum(dim_maximum(wanted, zero), scores->shape.sizes[2]);
    dim room = dim_multiply(shape_product(g, &scores->shape, 0, 2), limit);
    const shape padded = shape_from_dims(g, 1, &(dim){dim_plus(room, 1)});
    const value operands[] = {
        [OPERAND_BOXES] = ir_cast(input(c, 0), ONR_TYPE_FLOAT32),
        [OPERAND_SCORES] = ir_cast(scores, ONR_TYPE_FLOAT32),
        [OPERAND_OVERLAP] =
            input(c, 3) ? as_threshold(input(c, 3)) : ir_number(g, ONR_TYPE_FLOAT32, 0),
        [OPERAND_LOWEST_SCORE] = input(c, 4) ? as_threshold(input(c, 4)) : NULL,
    };
    value found = ir_host_call(
        g, &(host_request){&suppressor, ONR_TYPE_INT64, &padded, .operands = operands,
                           .operand_count = OPERAND_LOWEST_SCORE + (input(c, 4) != NULL),
                           HOST_INTEGERS(flag_attribute(c, "center_point_box", false)),
                           HOST_SIZES(limit)});
    value positions = ir_slice(found, 0, g->dims->one, trace_force_count(c->trace, found), 1);
    return ir_transpose(ir_coordinates(positions, &scores->shape));
}

const operator_row detection_operators[] = {
    {OPERATOR("NonMaxSuppression", 10, FLOATING, 2, 5, non_max_suppression), NO_DERIVATIVE,
     ATTRIBUTES(INT("center_point_box"))},
    {0},
};
