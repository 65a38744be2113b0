/* Making a tensor an output stops any fusion across it. So there are two searches. The first asks
 * for many tensors at once, in order, and finds a fault in one node's kernel. If that finds
 * nothing, the second asks for one at a time, which leaves all before it fused, and bisects. */
#include "diagnose/divergence.h"

#include <string.h>

#include "base/table.h"
#include "base/tensor/tensor.h"
#include "diagnose/comparison.h"
#include "engine/context.h"

enum {
    /* Bounds the memory, at the cost of a run for each group. */
    TENSORS_AT_ONCE = 128
};

typedef enum output_state {
    OUTPUT_SKIPPED, /* It has no expected value, or does not lead to the wrong output. */
    OUTPUT_PENDING,
    OUTPUT_AGREES,
    OUTPUT_DIFFERS
} output_state;

typedef struct node_output {
    const char *name; /* First, for table_find_name(). */
    const onr_node *node;
    output_state state;
    text mismatch;
    bool is_suspect;
} node_output;

typedef struct search {
    const divergence_request *asked;
    ARRAY(node_output) outputs; /* In the order of the nodes. */
    table by_name;
    node_output *wrong; /* Known to differ. NULL if there is none that a node makes. */
} search;

/* ---- The graph ---- */

static onr_status list_outputs(search *s)
{
    const onr_node *nodes = NULL;
    size_t count = 0;
    onr_status status = onnx_model_nodes(s->asked->context->model->source, &nodes, &count);
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        for (size_t k = 0; k < nodes[i].output_count; k++) {
            const node_output output = {.name = nodes[i].outputs[k], .node = &nodes[i]};
            if (output.name[0] && !array_push(&s->outputs, output)) {
                return fail_memory();
            }
        }
    }
    for (size_t i = 0; status == ONR_OK && i < s->outputs.count; i++) {
        status = table_insert_named(&s->by_name, &s->outputs.items[i]) ? ONR_OK : fail_memory();
    }
    return status;
}

/* NULL for an input or a weight. */
static node_output *find_output(const search *s, const char *name)
{
    return s->outputs.items ? table_find_name(&s->by_name, name) : NULL;
}

static void mark_inputs(const search *s, const onr_node *consumer)
{
    for (size_t i = 0; i < consumer->input_count; i++) {
        node_output *source = find_output(s, consumer->inputs[i]);
        if (source && source->state != OUTPUT_AGREES) {
            source->is_suspect = true;
        }
    }
}

/* Marks what leads to `last`, without going through a tensor that agrees. */
static void mark_suspects(const search *s, const node_output *last)
{
    for (size_t i = 0; i < s->outputs.count; i++) {
        s->outputs.items[i].is_suspect = false;
    }
    mark_inputs(s, last->node);
    for (size_t i = (size_t)(last - s->outputs.items); i-- > 0;) {
        if (s->outputs.items[i].is_suspect) {
            mark_inputs(s, s->outputs.items[i].node);
        }
    }
}

static bool reference_has(const search *s, const node_output *output)
{
    return onnx_model_has_tensor(s->asked->reference->model->source, output->name);
}

/* Forgets all results, and leaves pending what can be compared. */
static void reset_states(const search *s)
{
    const divergence_request *asked = s->asked;
    for (size_t i = 0; i < s->outputs.count; i++) {
        s->outputs.items[i].state = OUTPUT_SKIPPED;
    }
    for (size_t i = 0; i < asked->stored_count; i++) {
        node_output *stored = find_output(s, asked->stored_names[i]);
        if (stored) {
            stored->state = OUTPUT_PENDING;
        }
    }
    if (!asked->reference || !s->wrong) {
        return;
    }
    /* A node that no output needs never ran, and may not be able to. */
    mark_suspects(s, s->wrong);
    s->wrong->is_suspect = true;
    for (node_output *output = s->outputs.items; output <= s->wrong; output++) {
        if (output->is_suspect && reference_has(s, output)) {
            output->state = OUTPUT_PENDING;
        }
    }
}

/* ---- Comparing ---- */

static onr_status compute(onr_context *context, const char *const *names, size_t count)
{
    const onr_status status = context_select_outputs(context, names, count);
    return status == ONR_OK ? context_run(context) : status;
}

/* Sets a reference, which is the caller's to release. */
static onr_status read_expected(const divergence_request *asked, size_t index, const char *name,
                                onr_tensor **expected)
{
    if (asked->reference) {
        *expected = onr_tensor_retain(context_output(asked->reference, index));
        return ONR_OK;
    }
    /* A reader cannot set a message, but any call of its that fails replaces this one. */
    error_set("the reader gave no value for \"%s\"", name);
    const onr_status status = asked->reader(asked->argument, name, expected);
    if (status == ONR_OK && !*expected) {
        return fail(ONR_ERROR_ARGUMENT, "the reader gave no value for \"%s\"", name);
    }
    return status;
}

/* `index` is its place among the outputs of the latest run. */
static onr_status compare_output(const divergence_request *asked, size_t index, node_output *output)
{
    const onr_tensor *actual = context_output(asked->context, index);
    onr_tensor *expected = NULL;
    onr_status status = read_expected(asked, index, output->name, &expected);
    status = status == ONR_OK ? tensor_require_host(actual) : status;
    status = status == ONR_OK ? tensor_require_host(expected) : status;
    if (status == ONR_OK) {
        text mismatch = {0};
        output->state = OUTPUT_AGREES;
        if (find_mismatch(actual, expected, asked->allowed, &mismatch)) {
            text_free(&output->mismatch);
            output->mismatch = mismatch;
            output->state = OUTPUT_DIFFERS;
        }
        status = mismatch.has_failed ? fail_memory() : ONR_OK;
    }
    onr_tensor_release(expected);
    return status;
}

static onr_status compare_named(const search *s, const char *const *names, size_t count)
{
    const divergence_request *asked = s->asked;
    onr_status status = compute(asked->context, names, count);
    if (status == ONR_OK && asked->reference) {
        status = compute(asked->reference, names, count);
    }
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        status = compare_output(asked, i, find_output(s, names[i]));
    }
    return status;
}

static onr_status compare_pending_from(const search *s, size_t first)
{
    const char *names[TENSORS_AT_ONCE];
    size_t count = 0;
    for (size_t i = first; i < s->outputs.count && count < TENSORS_AT_ONCE; i++) {
        if (s->outputs.items[i].state == OUTPUT_PENDING) {
            names[count++] = s->outputs.items[i].name;
        }
    }
    return compare_named(s, names, count);
}

/* Compares the model's own outputs in one run, so that they are computed as they usually are. */
static onr_status find_wrong_output(search *s)
{
    const onnx_summary *summary = s->asked->context->model->summary;
    ARRAY(const char *) names = {0};
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < summary->output_count; i++) {
        const node_output *output = find_output(s, summary->outputs[i].name);
        if (output && reference_has(s, output) && !array_push(&names, output->name)) {
            status = fail_memory();
        }
    }
    if (status == ONR_OK && names.count == 0) {
        status = fail(ONR_ERROR_ARGUMENT,
                      "the reference has none of the outputs that the model's nodes compute");
    }
    status = status == ONR_OK ? compare_named(s, names.items, names.count) : status;
    for (size_t i = 0; status == ONR_OK && !s->wrong && i < names.count; i++) {
        node_output *output = find_output(s, names.items[i]);
        s->wrong = output->state == OUTPUT_DIFFERS ? output : NULL;
    }
    array_free(&names);
    return status;
}

/* ---- The two searches ---- */

static onr_status scan(const search *s, node_output **first)
{
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && !*first && i < s->outputs.count; i++) {
        node_output *output = &s->outputs.items[i];
        status = output->state == OUTPUT_PENDING ? compare_pending_from(s, i) : ONR_OK;
        *first = output->state == OUTPUT_DIFFERS ? output : NULL;
    }
    return status;
}

/* The middle one of the pending tensors that lead to `last`, or NULL. */
static node_output *choose_suspect(const search *s, const node_output *last)
{
    mark_suspects(s, last);
    size_t count = 0;
    for (const node_output *output = s->outputs.items; output < last; output++) {
        count += output->is_suspect && output->state == OUTPUT_PENDING;
    }
    size_t left = count / 2;
    for (node_output *output = s->outputs.items; output < last; output++) {
        if (output->is_suspect && output->state == OUTPUT_PENDING && left-- == 0) {
            return output;
        }
    }
    return NULL;
}

static onr_status bisect(const search *s, node_output **first)
{
    onr_status status = ONR_OK;
    for (node_output *suspect = NULL; status == ONR_OK && (suspect = choose_suspect(s, *first));) {
        status = compare_named(s, &suspect->name, 1);
        *first = suspect->state == OUTPUT_DIFFERS ? suspect : *first;
    }
    return status;
}

static size_t count_unchecked(const search *s, const node_output *first)
{
    mark_suspects(s, first);
    size_t count = 0;
    const onr_node *counted = NULL;
    for (const node_output *output = s->outputs.items; output < first; output++) {
        count += output->is_suspect && output->node != counted;
        counted = output->is_suspect ? output->node : counted;
    }
    return count;
}

static onr_status create_report(const search *s, const node_output *first, bool is_fused,
                                onr_divergence **divergence)
{
    const size_t size = first->mismatch.bytes.count + 1;
    onr_divergence *made = memory_allocate(1, sizeof *made + size);
    if (!made) {
        return fail_memory();
    }
    *made = (onr_divergence){.node = first->node,
                             .tensor = first->name,
                             .mismatch = memcpy(made + 1, text_string(&first->mismatch), size),
                             .is_fused = is_fused,
                             .unchecked_count = count_unchecked(s, first)};
    *divergence = made;
    return ONR_OK;
}

static onr_status scan_then_bisect(const search *s, onr_divergence **divergence)
{
    node_output *first = NULL;
    bool is_fused = false;
    reset_states(s);
    onr_status status = scan(s, &first);
    if (status == ONR_OK && !first && s->wrong) {
        const bool agreed_unfused = s->wrong->state == OUTPUT_AGREES;
        reset_states(s);
        first = s->wrong;
        status = bisect(s, &first);
        is_fused = agreed_unfused || first != s->wrong;
    }
    return status == ONR_OK && first ? create_report(s, first, is_fused, divergence) : status;
}

/* ---- The whole ---- */

static void search_close(search *s)
{
    /* A context always has the memory for its model's own outputs, so these cannot fail. */
    (void)context_select_outputs(s->asked->context, NULL, 0);
    if (s->asked->reference) {
        (void)context_select_outputs(s->asked->reference, NULL, 0);
    }
    for (size_t i = 0; i < s->outputs.count; i++) {
        text_free(&s->outputs.items[i].mismatch);
    }
    array_free(&s->outputs);
    table_free(&s->by_name);
}

/* A search is many runs, each of which may be short. */
static void mark_series(const divergence_request *asked, void (*mark)(stop_signal *))
{
    mark(&asked->context->session->stop);
    if (asked->reference) {
        mark(&asked->reference->session->stop);
    }
}

onr_status divergence_find(const divergence_request *asked, onr_divergence **divergence)
{
    search s = {.asked = asked};
    mark_series(asked, stop_begin_series);
    onr_status status = list_outputs(&s);
    if (status == ONR_OK && asked->wrong_output) {
        s.wrong = find_output(&s, asked->wrong_output);
    } else if (status == ONR_OK && asked->reference) {
        status = find_wrong_output(&s);
    }
    status = status == ONR_OK ? scan_then_bisect(&s, divergence) : status;
    mark_series(asked, stop_end_series);
    search_close(&s);
    return status;
}
