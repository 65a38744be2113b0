#include "generate/embedding.h"

#include <math.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/os/cpu.h"
#include "base/tensor/types.h"
#include "generate/recipe.h"

enum {
    USUAL_BATCH_SIZE = 32,
    /* On a CPU, a larger batch is no faster, and its activations leave the cache. */
    USUAL_BATCH_TOKENS = 1024,
    /* There, a further batch reads the weights again, which costs about as much as these tokens. */
    MOST_PADDING_TOKENS = 24
};

typedef struct queued_text {
    size_t index;
    int64_t length; /* In tokens. */
    size_t start;   /* Among the prepared bytes. */
    size_t size;
} queued_text;

typedef struct embedding_run {
    onr_text_model *model;
    size_t count;
    size_t filled;      /* Texts that have tokens. The vectors of the rest stay zero. */
    size_t batch_size;  /* Or 0. */
    queued_text *queue; /* The longest first, so that the first batch sizes the working memory. */
    text prepared;
    ARRAY(onr_string) batch;
    ARRAY(double) sums; /* A pooled vector, and then one token's. */
    onr_tensor *vectors;
} embedding_run;

/* ---- Pooling ---- */

/* `pooled` has room for two vectors. */
static void pool_row(const onr_tensor *output, int64_t row, int64_t length,
                     onr_text_pooling pooling, double *pooled)
{
    const int64_t width = output->shape[output->rank - 1];
    const int64_t positions = output->rank == 3 ? output->shape[1] : 1;
    const bool takes_maximum = pooling == ONR_TEXT_POOLING_MAX;
    double *token = pooled + width;
    for (int64_t i = 0; i < width; i++) {
        pooled[i] = takes_maximum ? -INFINITY : 0;
    }
    for (int64_t position = 0; position < length; position++) {
        const double weight = pooling_weight(pooling, position, length);
        if (weight == 0) {
            continue;
        }
        load_doubles(output->type, element_address(output, (row * positions + position) * width), 1,
                     width, token);
        for (int64_t i = 0; i < width; i++) {
            pooled[i] = takes_maximum ? fmax(pooled[i], token[i]) : pooled[i] + weight * token[i];
        }
    }
}

static void normalize(double *vector, int64_t width)
{
    double squares = 0;
    for (int64_t i = 0; i < width; i++) {
        squares += vector[i] * vector[i];
    }
    const double norm = fmax(sqrt(squares), 1e-12);
    for (int64_t i = 0; i < width; i++) {
        vector[i] /= norm;
    }
}

/* Checks a batch's output, and after the first makes room for the results. */
static onr_status admit_output(embedding_run *run, const token_batch *batch)
{
    const onr_context *context = run->model->context;
    const onr_tensor *output = context_output(context, 0);
    const bool is_pooled = run->model->facts.pooling == ONR_TEXT_POOLING_OUTPUT;
    if (output->rank != (is_pooled ? 2 : 3) || output->shape[0] != batch->row_count ||
        (!is_pooled && output->shape[1] != batch->width) ||
        (run->vectors && run->vectors->shape[1] != output->shape[output->rank - 1])) {
        return fail(ONR_ERROR_UNSUPPORTED, "output \"%s\" does not have a vector for each %s",
                    context_output_name(context, 0), is_pooled ? "text" : "token");
    }
    const int64_t sizes[] = {(int64_t)run->count, output->shape[output->rank - 1]};
    if (!array_reserve(&run->sums, 2 * (size_t)sizes[1] + 1)) {
        return fail_memory();
    }
    return run->vectors ? ONR_OK : onr_tensor_create(ONR_TYPE_FLOAT32, 2, sizes, &run->vectors);
}

/* ---- Batches ---- */

static onr_string prepared_text(const embedding_run *run, const queued_text *queued)
{
    return (onr_string){text_string(&run->prepared) + queued->start, queued->size};
}

static int compare_queued(const void *one, const void *other)
{
    const queued_text *a = one;
    const queued_text *b = other;
    if (a->length != b->length) {
        return a->length > b->length ? -1 : 1;
    }
    return (a->index > b->index) - (a->index < b->index);
}

/* The tokens are not kept: finding them again costs little beside the model. */
static onr_status queue_texts(embedding_run *run, const onr_string *texts)
{
    for (size_t i = 0; i < run->count; i++) {
        queued_text *queued = &run->queue[i];
        *queued = (queued_text){i, .start = run->prepared.bytes.count};
        recipe_prepare_text(run->model->config, texts[i], &run->prepared);
        if (run->prepared.has_failed) {
            return fail_memory();
        }
        queued->size = run->prepared.bytes.count - queued->start;
        const onr_string prepared = prepared_text(run, queued);
        token_batch alone = {0};
        const onr_status status = text_model_encode(run->model, &prepared, NULL, 1, &alone);
        if (status != ONR_OK) {
            return fail_within(status, "text %zu", i + 1);
        }
        queued->length = alone.rows->mask_end;
        run->filled += queued->length > 0;
    }
    qsort(run->queue, run->count, sizeof *run->queue, compare_queued);
    return run->filled > 0 ? ONR_OK : fail(ONR_ERROR_INPUT, "no text has any tokens");
}

/* In tokens, for a batch. */
static int64_t most_padding(const embedding_run *run)
{
    const onr_text_model *m = run->model;
    if (!m->facts.can_pad) {
        return 0;
    }
    const bool is_fixed =
        run->batch_size > 0 || m->inputs.fixed_rows > 0 || m->inputs.fixed_width > 0;
    return is_fixed || m->context->session->mirrors.accelerator ? INT64_MAX : MOST_PADDING_TOKENS;
}

static size_t next_batch_size(const embedding_run *run, size_t first)
{
    const onr_text_model *m = run->model;
    const int64_t longest = run->queue[first].length;
    size_t most = (size_t)smaller(USUAL_BATCH_SIZE, divide_up(USUAL_BATCH_TOKENS, longest));
    most = run->batch_size > 0 ? run->batch_size : most;
    most = m->inputs.fixed_rows > 0 ? (size_t)m->inputs.fixed_rows : most;
    size_t size = 1;
    for (int64_t padding = 0; size < most && first + size < run->filled; size++) {
        padding += longest - run->queue[first + size].length;
        if (padding > most_padding(run)) {
            break;
        }
    }
    return size;
}

static onr_status embed_batch(embedding_run *run, const queued_text *texts, size_t count)
{
    onr_text_model *m = run->model;
    if (!array_reserve(&run->batch, count)) {
        return fail_memory();
    }
    for (size_t i = 0; i < count; i++) {
        run->batch.items[i] = prepared_text(run, &texts[i]);
    }
    token_batch batch = {0};
    onr_status status = text_model_encode(m, run->batch.items, NULL, count, &batch);
    status = status == ONR_OK ? text_inputs_feed(&m->inputs, &batch, m->context) : status;
    status = status == ONR_OK ? context_run(m->context) : status;
    status = status == ONR_OK ? admit_output(run, &batch) : status;
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        const int64_t width = run->vectors->shape[1];
        pool_row(context_output(m->context, 0), (int64_t)i, texts[i].length, m->facts.pooling,
                 run->sums.items);
        if (m->facts.normalizes) {
            normalize(run->sums.items, width);
        }
        store_doubles(ONR_TYPE_FLOAT32,
                      element_address(run->vectors, (int64_t)texts[i].index * width), 1, width,
                      run->sums.items);
    }
    return status;
}

static onr_status embed_queue(embedding_run *run, onr_step_callback *callback, void *argument)
{
    onr_progress progress = {
        .total_steps = (int64_t)run->filled, .loss = NAN, .accuracy = NAN, .f1 = NAN};
    onr_status status = ONR_OK;
    run->model->facts.truncated_count = 0;
    stop_begin_series(&run->model->context->session->stop);
    while (status == ONR_OK && progress.step < progress.total_steps) {
        const double start = cpu_clock();
        const size_t size = next_batch_size(run, (size_t)progress.step);
        status = embed_batch(run, run->queue + progress.step, size);
        progress.samples = (int64_t)size;
        progress.step += progress.samples;
        progress.seconds = cpu_clock() - start;
        if (status == ONR_OK && callback && !callback(argument, &progress)) {
            status = fail(ONR_ERROR_CANCELLED, "the callback ended the embedding");
        }
    }
    stop_end_series(&run->model->context->session->stop);
    return status;
}

static onr_status select_output(onr_text_model *m)
{
    const bool is_pooled = m->facts.pooling == ONR_TEXT_POOLING_OUTPUT;
    const onr_port *output = find_embedding_output(m->model->summary, m->facts.pooling);
    if (!output) {
        return fail(ONR_ERROR_UNSUPPORTED, "the model has no output with a vector for each %s",
                    is_pooled ? "text" : "token, other than logits");
    }
    onr_status status = text_inputs_check_known(&m->inputs);
    if (status == ONR_OK && !is_pooled && !m->has_chosen_pooling) {
        status = recipe_check(m->config);
    }
    status = status == ONR_OK && !m->context ? context_create(m->model, &m->context) : status;
    return status == ONR_OK ? context_select_outputs(m->context, &output->name, 1) : status;
}

onr_status text_model_embed(onr_text_model *m, const onr_string *texts, size_t count,
                            size_t batch_size, onr_step_callback *callback, void *argument,
                            onr_tensor **vectors)
{
    if (count == 0) {
        return fail(ONR_ERROR_INPUT, "there are no texts");
    }
    embedding_run run = {m, count, .batch_size = batch_size,
                         .queue = memory_allocate(count, sizeof(queued_text))};
    onr_status status = run.queue ? select_output(m) : fail_memory();
    status = status == ONR_OK ? queue_texts(&run, texts) : status;
    status = status == ONR_OK ? embed_queue(&run, callback, argument) : status;
    *vectors = status == ONR_OK ? onr_tensor_retain(run.vectors) : NULL;
    onr_tensor_release(run.vectors);
    array_free(&run.sums);
    array_free(&run.batch);
    text_free(&run.prepared);
    memory_free(run.queue);
    return status;
}
