#include "train/gradient_stream.h"

#include <math.h>
#include <stdlib.h>

#include "base/table.h"

/* ---- The order ---- */

typedef struct streamed_weight {
    const char *name;
    size_t index;
    size_t first_reader; /* 0 for a vector, and for a subgraph's weight. */
} streamed_weight;

static int compare_weights(const void *one, const void *other)
{
    const streamed_weight *a = one;
    const streamed_weight *b = other;
    if (a->first_reader != b->first_reader) {
        return a->first_reader > b->first_reader ? -1 : 1;
    }
    return (a->index > b->index) - (a->index < b->index);
}

static onr_status order_weights(const parameter_set *set, streamed_weight *weights)
{
    const onr_node *nodes = NULL;
    size_t count = 0;
    table by_name = {0};
    onr_status status = onnx_model_nodes(set->model, &nodes, &count);
    for (size_t i = 0; status == ONR_OK && i < set->count; i++) {
        weights[i] = (streamed_weight){set->items[i].weight->name, i, .first_reader = 0};
        if (!table_find_name(&by_name, weights[i].name) &&
            !table_insert_named(&by_name, &weights[i])) {
            status = fail_memory();
        }
    }
    while (status == ONR_OK && count-- > 0) {
        for (size_t i = 0; i < nodes[count].input_count; i++) {
            streamed_weight *read = table_find_name(&by_name, nodes[count].inputs[i]);
            /* Biases weigh little, and two with one gradient are complete only at the very end. */
            if (read && set->items[read->index].weight->tensor->rank > 1) {
                read->first_reader = count;
            }
        }
    }
    table_free(&by_name);
    qsort(weights, set->count, sizeof *weights, compare_weights);
    return status;
}

onr_status stream_prepare(gradient_stream *stream, rank_group *ranks, parameter_set *set)
{
    stream->ranks = ranks;
    stream->set = set;
    onr_status status = bucket_begin(ranks, set->count);
    if (status == ONR_OK && !stream->weights) {
        stream->weights = memory_allocate(set->count, sizeof *stream->weights);
        stream->gradients = (const float **)memory_allocate(set->count, sizeof(float *));
        status = stream->weights && stream->gradients ? order_weights(set, stream->weights)
                                                      : fail_memory();
        if (status != ONR_OK) {
            stream_free(stream);
        }
    }
    return status;
}

void stream_free(gradient_stream *stream)
{
    memory_free(stream->weights);
    memory_free((void *)stream->gradients);
    *stream = (gradient_stream){0};
}

/* ---- The second thread ---- */

static const float *await_gradient(gradient_stream *stream, size_t weight)
{
    pthread_mutex_lock(&stream->lock);
    while (!stream->gradients[weight] && !stream->has_ended) {
        pthread_cond_wait(&stream->changed, &stream->lock);
    }
    const float *gradient = stream->gradients[weight];
    pthread_mutex_unlock(&stream->lock);
    return gradient;
}

/* Returns whether the gradient is finite. */
static bool accumulate(const parameter *p, const float *gradient, float share)
{
    float *sums = p->state[STATE_ACCUMULATOR]->data;
    const int64_t count = p->state[STATE_ACCUMULATOR]->count;
    const bool has_sum = p->has_sum;
    bool is_finite = true;
    for (int64_t i = 0; i < count; i++) {
        const float term = gradient ? gradient[i] : 0;
        is_finite &= isfinite(term);
        sums[i] = (has_sum ? sums[i] : 0) + share * term;
    }
    return is_finite;
}

static void *reduce_all(void *argument)
{
    gradient_stream *stream = argument;
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < stream->set->count; i++) {
        const size_t weight = stream->weights[i].index;
        const parameter *p = &stream->set->items[weight];
        if (p->state[STATE_ACCUMULATOR]) {
            stream->are_finite &= accumulate(p, await_gradient(stream, weight), stream->share);
            status = bucket_add(stream->ranks, p->state[STATE_ACCUMULATOR]);
        }
    }
    stream->has_failed = status != ONR_OK || bucket_flush(stream->ranks) != ONR_OK;
    return NULL;
}

/* ---- The trainer's thread ---- */

static void hear_output(void *argument, size_t output, onr_type type, const void *elements)
{
    gradient_stream *stream = argument;
    if (output >= stream->first_output && type == ONR_TYPE_FLOAT32) {
        pthread_mutex_lock(&stream->lock);
        stream->gradients[output - stream->first_output] = elements;
        stream->has_begun = true;
        pthread_cond_signal(&stream->changed);
        pthread_mutex_unlock(&stream->lock);
    }
}

void stream_start(gradient_stream *stream, size_t first_output, double share)
{
    for (size_t i = 0; i < stream->set->count; i++) {
        stream->gradients[i] = NULL;
    }
    stream->listener = (output_listener){hear_output, stream};
    stream->first_output = first_output;
    stream->share = (float)share;
    stream->has_begun = stream->has_ended = false;
    stream->are_finite = true;
    pthread_mutex_init(&stream->lock, NULL);
    pthread_cond_init(&stream->changed, NULL);
    stream->has_thread = thread_start(&stream->thread, reduce_all, stream);
}

onr_status stream_finish(gradient_stream *stream, const session *finished)
{
    pthread_mutex_lock(&stream->lock);
    for (size_t i = 0; finished && i < stream->set->count; i++) {
        const onr_tensor *result = session_result(finished, stream->first_output + i);
        stream->gradients[i] = result->type == ONR_TYPE_FLOAT32 ? result->data : NULL;
    }
    stream->has_ended = true;
    pthread_cond_signal(&stream->changed);
    pthread_mutex_unlock(&stream->lock);
    if (stream->has_thread) {
        pthread_join(stream->thread, NULL);
    } else {
        (void)reduce_all(stream);
    }
    pthread_cond_destroy(&stream->changed);
    pthread_mutex_destroy(&stream->lock);
    return stream->has_failed ? fail(ONR_ERROR_DEVICE, "the sum over the ranks failed") : ONR_OK;
}
