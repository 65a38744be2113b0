/* All three directions work on the patches of one group of one image: a matrix with a row for
 * each output position, and a column for each input channel and tap. */
#include "tests/cuda/standins/convolution.h"

typedef struct {
    int64_t channels;
    int64_t filters;
    int64_t inputs;
    int64_t taps;
    int64_t outputs;
    /* For each output position and tap, the input position, or -1 in the padding. */
    int64_t *sources;
    double *patches;
} group_plan;

static int64_t spatial_size(const view *tensor)
{
    return element_count(tensor) / tensor->sizes[0] / tensor->sizes[1];
}

static int64_t source_of(const convolution *task, int64_t output, int64_t tap)
{
    const window *geometry = &task->geometry;
    int64_t source = 0;
    int64_t stride = 1;
    for (int axis = task->tensors[ROLE_X].rank - 3; axis >= 0; axis--) {
        int64_t inputs = task->tensors[ROLE_X].sizes[axis + 2];
        int64_t taps = task->tensors[ROLE_W].sizes[axis + 2];
        int64_t outputs = task->tensors[ROLE_Y].sizes[axis + 2];
        int64_t step = geometry->flipped ? taps - 1 - tap % taps : tap % taps;
        int64_t at = output % outputs * geometry->strides[axis] + step * geometry->dilations[axis] -
                     geometry->padding[axis];
        if (at < 0 || at >= inputs) {
            return -1;
        }
        source += at * stride;
        stride *= inputs;
        output /= outputs;
        tap /= taps;
    }
    return source;
}

static group_plan plan_groups(const convolution *task, int64_t groups)
{
    group_plan plan = {.channels = task->tensors[ROLE_W].sizes[1],
                       .filters = task->tensors[ROLE_W].sizes[0] / groups,
                       .inputs = spatial_size(&task->tensors[ROLE_X]),
                       .taps = spatial_size(&task->tensors[ROLE_W]),
                       .outputs = spatial_size(&task->tensors[ROLE_Y])};
    plan.sources = zeroed(plan.outputs * plan.taps * sizeof *plan.sources);
    plan.patches = zeroed(plan.outputs * plan.channels * plan.taps * sizeof *plan.patches);
    for (int64_t i = 0; i < plan.outputs * plan.taps; i++) {
        plan.sources[i] = source_of(task, i / plan.taps, i % plan.taps);
    }
    return plan;
}

/* Fills the patches from x, or else adds them to x and clears them. */
static void move_patches(const group_plan *plan, double *x, bool into_x)
{
    double *patch = plan->patches;
    for (int64_t output = 0; output < plan->outputs; output++) {
        const int64_t *sources = plan->sources + output * plan->taps;
        for (int64_t channel = 0; channel < plan->channels; channel++) {
            double *plane = x + channel * plan->inputs;
            for (int64_t tap = 0; tap < plan->taps; tap++, patch++) {
                if (into_x && sources[tap] >= 0) {
                    plane[sources[tap]] += *patch;
                }
                *patch = into_x || sources[tap] < 0 ? 0 : plane[sources[tap]];
            }
        }
    }
}

static void add_scaled(double *restrict sums, double scale, const double *restrict terms,
                       int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        sums[i] += scale * terms[i];
    }
}

static void run_group(const group_plan *plan, role result, double *x, double *w, double *y)
{
    int64_t depth = plan->channels * plan->taps;
    if (result != ROLE_X) {
        move_patches(plan, x, false);
    }
    for (int64_t filter = 0; filter < plan->filters; filter++) {
        double *weights = w + filter * depth;
        for (int64_t output = 0; output < plan->outputs; output++, y++) {
            double *patch = plan->patches + output * depth;
            if (result == ROLE_Y) {
                *y = dot(weights, patch, depth);
            } else if (result == ROLE_X) {
                add_scaled(patch, *y, weights, depth);
            } else {
                add_scaled(weights, *y, patch, depth);
            }
        }
    }
    if (result == ROLE_X) {
        move_patches(plan, x, true);
    }
}

void run_convolution(void *queued)
{
    const convolution *task = queued;
    const view *tensors = task->tensors;
    poison_workspace(task->workspace, task->workspace_size);
    double *values[ROLES];
    for (role i = 0; i < ROLES; i++) {
        values[i] = i == task->result ? zeroed(element_count(&tensors[i]) * sizeof(double))
                                      : gather(&tensors[i], task->as_tf32);
    }
    int64_t groups = tensors[ROLE_X].sizes[1] / tensors[ROLE_W].sizes[1];
    group_plan plan = plan_groups(task, groups);
    for (int64_t i = 0; i < tensors[ROLE_X].sizes[0] * groups; i++) {
        run_group(&plan, task->result, values[ROLE_X] + i * plan.channels * plan.inputs,
                  values[ROLE_W] + i % groups * plan.filters * plan.channels * plan.taps,
                  values[ROLE_Y] + i * plan.filters * plan.outputs);
    }
    const view *result = &tensors[task->result];
    const fused_epilogue after = {task->addend_count > 0 ? &task->addends[0] : NULL,
                                  task->addend_count > 1 ? &task->addends[1] : NULL,
                                  .has_relu = task->has_relu};
    blend(result, task->alpha, values[task->result], task->beta, result, &after);
    free(plan.patches);
    free(plan.sources);
    for (role i = 0; i < ROLES; i++) {
        free(values[i]);
    }
}
