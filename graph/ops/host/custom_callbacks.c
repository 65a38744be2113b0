#include "graph/ops/host/custom_callbacks.h"

#include "base/arithmetic.h"
#include "base/stop.h"

enum {
    MAX_UNLISTED_OUTPUTS = 1024
};

/* What a callback is given. Its lists are in the host call's memory. */
typedef struct invocation {
    onr_custom_call given; /* First, so that the rest can be found from it. */
    const host_call *job;
    const onr_custom_operator *definition;
    const onr_tensor *next_operand;
    int64_t *answer; /* Of the shape function, and NULL in any other. */
} invocation;

static const invocation *invocation_of(const onr_custom_call *given)
{
    return (const invocation *)given;
}

/* ---- What callbacks call ---- */

onr_status custom_set_output(const onr_custom_call *given, size_t index, onr_type type, int rank,
                             const int64_t *sizes)
{
    int64_t *answer = invocation_of(given)->answer;
    if (!answer) {
        return fail(ONR_ERROR_ARGUMENT, "only a shape function can set an output's type and shape");
    }
    if (index >= given->output_count + MAX_UNLISTED_OUTPUTS) {
        return fail(ONR_ERROR_ARGUMENT, "output %zu is far past the node's last", index);
    }
    if (onr_type_size(type) == 0) {
        return fail(ONR_ERROR_UNSUPPORTED, "output %zu must be a tensor, not of the type %s", index,
                    onr_type_name(type));
    }
    const onr_status status = tensor_count_elements(rank, sizes, &(int64_t){0});
    if (status != ONR_OK) {
        return fail_within(status, "output %zu", index);
    }
    answer[0] = larger(answer[0], (int64_t)index + 1);
    if (index < given->output_count) {
        int64_t *declared = answer + declared_fields_of((int)index);
        declared[DECLARED_TYPE] = type;
        declared[DECLARED_RANK] = rank;
        for (int axis = 0; axis < rank; axis++) {
            declared[DECLARED_SIZES + axis] = sizes[axis];
        }
    }
    return ONR_OK;
}

static const char *first_attribute_name(const int64_t *integers)
{
    return (const char *)(integers + custom_input_fields(integers[CUSTOM_INPUT_COUNT]));
}

const char *custom_attribute_name(const onr_custom_call *given, size_t index)
{
    const int64_t *integers = invocation_of(given)->job->integers;
    if (index >= (size_t)integers[CUSTOM_ATTRIBUTE_COUNT]) {
        return NULL;
    }
    const char *name = first_attribute_name(integers);
    for (; index > 0; index--) {
        name += strlen(name) + 1;
    }
    return name;
}

const onr_tensor *custom_attribute(const onr_custom_call *given, const char *name)
{
    const host_call *job = invocation_of(given)->job;
    const char *next = first_attribute_name(job->integers);
    for (int i = 0; i < job->integers[CUSTOM_ATTRIBUTE_COUNT]; i++, next += strlen(next) + 1) {
        if (strcmp(next, name) == 0) {
            return &job->operands[i];
        }
    }
    return NULL;
}

/* ---- Invoking ---- */

static onr_tensor **allocate_list(const invocation *it, size_t count)
{
    return arena_allocate(it->job->memory, count, sizeof(onr_tensor *));
}

/* NULL if memory runs out. It moves *sizes past the input's. */
static const onr_tensor *input_without_data(const host_call *job, const int64_t *fields,
                                            const int64_t **sizes)
{
    onr_tensor *input = arena_allocate(job->memory, 1, sizeof *input);
    if (input) {
        atomic_init(&input->references, 1);
        input->type = (onr_type)fields[CUSTOM_INPUT_TYPE];
        input->count = 1;
        for (; input->rank < fields[CUSTOM_INPUT_RANK]; input->rank++) {
            input->shape[input->rank] = *(*sizes)++;
            input->count *= input->shape[input->rank];
        }
    }
    return input;
}

/* Lists the inputs. False if memory runs out. */
static bool open_invocation(invocation *it, const host_call *job, bool has_data)
{
    const int64_t *integers = job->integers;
    *it = (invocation){.given = {.node = job->origin ? job->origin->name : "",
                                 .input_count = (size_t)integers[CUSTOM_INPUT_COUNT],
                                 .output_count = (size_t)integers[CUSTOM_OUTPUT_COUNT]},
                       .job = job,
                       .definition = custom_operator_of(integers),
                       .next_operand = job->operands + integers[CUSTOM_ATTRIBUTE_COUNT]};
    const onr_tensor **inputs = (const onr_tensor **)allocate_list(it, it->given.input_count);
    const int64_t *sizes = job->sizes;
    it->given.inputs = inputs;
    bool has_memory = inputs;
    for (int64_t i = 0; has_memory && i < integers[CUSTOM_INPUT_COUNT]; i++) {
        const int64_t *fields = integers + custom_input_fields(i);
        if (fields[CUSTOM_INPUT_TYPE] != ONR_TYPE_UNDEFINED) {
            inputs[i] = has_data ? it->next_operand++ : input_without_data(job, fields, &sizes);
            has_memory = inputs[i];
        }
    }
    return has_memory;
}

static onr_status invoke(const invocation *it, onr_custom_function *function, const char *name)
{
    (void)onr_set_error(ONR_OK, NULL);
    const stop_state suspended = stop_suspend();
    const onr_status status = function(it->definition->argument, &it->given);
    stop_resume(suspended);
    return status == ONR_OK || onr_last_error()[0]
               ? status
               : fail(status, "the custom operator's %s function failed, and gave no reason", name);
}

/* ---- Shapes ---- */

static size_t answer_bytes(const invocation *it)
{
    return (size_t)declared_fields_of((int)it->given.output_count) * sizeof(int64_t);
}

static onr_status ask_shapes(invocation it, int64_t *answer)
{
    memset(answer, 0, answer_bytes(&it));
    it.answer = answer;
    const onr_status status = invoke(&it, it.definition->shape, "shape");
    for (int i = 0; status == ONR_OK && (size_t)i < it.given.output_count; i++) {
        if (answer[declared_fields_of(i) + DECLARED_TYPE] == ONR_TYPE_UNDEFINED) {
            return fail(ONR_ERROR_FORMAT,
                        "it has an output %d, but the custom operator's shape function set none",
                        i);
        }
    }
    return status;
}

/* The latest answer, and then the sizes that it was for. No answer starts with zero. */
onr_status custom_prepare_shapes(const host_call *job, void **prepared)
{
    *prepared = memory_allocate((size_t)(job->result->count + job->size_count), sizeof(int64_t));
    return *prepared ? ONR_OK : fail_memory();
}

onr_status custom_run_shapes(const host_call *job)
{
    const bool has_data = custom_operator_of(job->integers)->shape_reads_data;
    int64_t *latest = job->prepared;
    int64_t *latest_sizes = latest + job->result->count;
    const size_t size_bytes = (size_t)job->size_count * sizeof(int64_t);
    if (has_data || latest[0] == 0 || memcmp(latest_sizes, job->sizes, size_bytes) != 0) {
        invocation it;
        const onr_status status =
            open_invocation(&it, job, has_data) ? ask_shapes(it, latest) : fail_memory();
        if (status != ONR_OK) {
            latest[0] = 0;
            return status;
        }
        memcpy(latest_sizes, job->sizes, size_bytes);
    }
    memcpy(job->result->data, latest, tensor_bytes(job->result));
    return ONR_OK;
}

/* A gradient check has changed the types that the shape function was asked about. */
static onr_status check_promotion(const invocation *it)
{
    int64_t *answer = host_allocate(it->job, answer_bytes(it), 1);
    onr_status status = answer ? ask_shapes(*it, answer) : fail_memory();
    for (int i = 0; status == ONR_OK && i < it->job->result_count; i++) {
        const int64_t *declared = answer + declared_fields_of(i);
        onr_tensor output = {.type = (onr_type)declared[DECLARED_TYPE],
                             .rank = (int)declared[DECLARED_RANK]};
        memcpy(output.shape, declared + DECLARED_SIZES, sizeof output.shape);
        if (!tensors_are_alike(&output, &it->job->result[i])) {
            status = fail(ONR_ERROR_UNSUPPORTED, "output %d stays %s, or changes its shape", i,
                          onr_type_name(output.type));
        }
    }
    if (status == ONR_OK || status == ONR_ERROR_MEMORY || status == ONR_ERROR_CANCELLED) {
        return status;
    }
    return fail_within(ONR_ERROR_UNSUPPORTED, "a gradient check computes in float64, so the custom "
                                              "operator must take and give that type too");
}

/* ---- Computing ---- */

/* Each output's place for the text of onr_tensor_set_string(), kept from run to run. */
typedef struct output_texts {
    int count;
    storage items[];
} output_texts;

onr_status custom_prepare_compute(const host_call *job, void **prepared)
{
    output_texts *texts =
        memory_allocate(1, sizeof *texts + (size_t)job->result_count * sizeof(storage));
    *prepared = texts;
    if (!texts) {
        return fail_memory();
    }
    for (; texts->count < job->result_count; texts->count++) {
        atomic_init(&texts->items[texts->count].references, 1);
    }
    return ONR_OK;
}

void custom_release_compute(void *prepared)
{
    output_texts *texts = prepared;
    for (int i = 0; i < texts->count; i++) {
        memory_free(texts->items[i].text.bytes);
    }
    memory_free(texts);
}

static void clear(const onr_tensor *tensor)
{
    if (tensor->count > 0) {
        memset(tensor->data, 0, tensor_bytes(tensor));
    }
}

/* Lists tensors that follow one another. False if memory runs out. */
static bool list_outputs(invocation *it, const onr_tensor *first)
{
    onr_tensor **outputs = allocate_list(it, it->given.output_count);
    for (size_t i = 0; outputs && i < it->given.output_count; i++) {
        outputs[i] = (onr_tensor *)&first[i];
    }
    it->given.outputs = outputs;
    return outputs;
}

onr_status custom_run_compute(const host_call *job)
{
    invocation it;
    onr_status status = open_invocation(&it, job, true) ? ONR_OK : fail_memory();
    if (status == ONR_OK && job->integers[CUSTOM_IS_PROMOTED]) {
        status = check_promotion(&it);
    }
    if (status != ONR_OK || !list_outputs(&it, job->result)) {
        return status == ONR_OK ? fail_memory() : status;
    }
    output_texts *texts = job->prepared;
    for (int i = 0; i < job->result_count; i++) {
        if (job->result[i].type == ONR_TYPE_STRING) {
            clear(&job->result[i]);
            texts->items[i].text.used = 0;
            it.given.outputs[i]->storage = &texts->items[i];
        }
    }
    return invoke(&it, it.definition->compute, "compute");
}

/* ---- Derivatives ---- */

/* Gives each floating-point one of `tensors` the next of `derivatives`. NULL if memory runs out. */
static onr_tensor *const *list_derivatives(const invocation *it, const onr_tensor *const *tensors,
                                           size_t count, const onr_tensor *derivatives)
{
    onr_tensor **list = allocate_list(it, count);
    for (size_t i = 0; list && i < count; i++) {
        if (onr_type_is_floating(onr_tensor_type(tensors[i]))) {
            list[i] = (onr_tensor *)derivatives++;
        }
    }
    return list;
}

static onr_status run_derivative(const host_call *job, bool is_reverse)
{
    invocation it;
    if (!open_invocation(&it, job, true) || !list_outputs(&it, it.next_operand)) {
        return fail_memory();
    }
    onr_custom_call *given = &it.given;
    const onr_tensor *seeds = it.next_operand + given->output_count;
    given->input_derivatives =
        list_derivatives(&it, given->inputs, given->input_count, is_reverse ? job->result : seeds);
    given->output_derivatives =
        list_derivatives(&it, (const onr_tensor *const *)given->outputs, given->output_count,
                         is_reverse ? seeds : job->result);
    if (!given->input_derivatives || !given->output_derivatives) {
        return fail_memory();
    }
    for (int i = 0; i < job->result_count; i++) {
        clear(&job->result[i]);
    }
    return is_reverse ? invoke(&it, it.definition->vjp, "vjp")
                      : invoke(&it, it.definition->jvp, "jvp");
}

onr_status custom_run_jvp(const host_call *job)
{
    return run_derivative(job, false);
}

onr_status custom_run_vjp(const host_call *job)
{
    return run_derivative(job, true);
}
