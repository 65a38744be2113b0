#include "cli/commands/run_text.h"

#include "cli/commands/run_batches.h"
#include "cli/output/display.h"

/* The path of the slots that are filled here, which is compared by address. */
static const char from_text[] = "the text";

static bool fill_slots(const text_input *text, const job *work, size_t first, size_t count,
                       port_list *ports, int64_t *lengths)
{
    onr_tensor **tensors = (onr_tensor **)scratch_allocate(ports->count, sizeof *tensors);
    for (size_t index = 0; index < ports->count; index++) {
        tensors[index] = ports->slots[index].path == from_text ? NULL : ports->slots[index].tensor;
    }
    const onr_string *pairs = text->read.pairs ? text->read.pairs + first : NULL;
    if (!job_succeeded(work, onr_text_model_make_inputs(text->model, text->read.texts + first,
                                                        pairs, count, tensors, lengths))) {
        return false;
    }
    for (size_t index = 0; index < ports->count; index++) {
        slot *input = &ports->slots[index];
        if (tensors[index] != input->tensor) {
            onr_tensor_release(input->tensor);
            input->tensor = tensors[index];
            input->path = from_text;
        }
    }
    return true;
}

bool text_input_open(text_input *text, const job *work, const settings *asked, input_set *inputs)
{
    const text_settings *flags = &asked->text;
    if (!gives_text(asked)) {
        return (!flags->pair && !flags->max_length && !flags->tokenizer_path) ||
               refuse("--text-pair, --max-length and --tokenizer are for --text or --text-file");
    }
    text->is_many = flags->path || flags->texts.count > 1;
    if (text->is_many && (inputs->folder || asked->case_folder)) {
        return refuse("%s goes with one --text, and not with many",
                      inputs->folder ? "a folder of inputs" : "--save-case");
    }
    if (!texts_read(asked, &text->read) || !text_model_open(work, asked, &text->model)) {
        return false;
    }
    const onr_text_model_facts *facts = onr_text_model_get_facts(text->model);
    const char *tokens = onr_port_name(facts->tokens);
    if (ports_find(&inputs->ports, tokens)->path) {
        return refuse("input \"%s\" is given twice: as text, and by another flag", tokens);
    }
    const bool is_filled = fill_slots(text, work, 0, 1, &inputs->ports, NULL);
    note_truncation(text->model, is_filled && !text->is_many ? facts->truncated_count : 0);
    return is_filled;
}

/* ---- Many texts ---- */

static bool is_token_axis(const onr_port *output, int axis, const onr_port *tokens)
{
    const char *name = onr_port_size_name(tokens, 1);
    return axis == 1 && name[0] && onr_port_size(output, 1) < 0 &&
           strcmp(onr_port_size_name(output, 1), name) == 0;
}

/* NULL for an intermediate tensor. */
static const onr_port *find_output(const job *work, size_t index)
{
    const char *name = onr_context_output_name(work->context, index);
    const onr_port *output = onr_model_output(work->model, 0);
    for (size_t next = 1; output && strcmp(onr_port_name(output), name) != 0; next++) {
        output = onr_model_output(work->model, next);
    }
    return output;
}

/* Whether a batch gives each text what it would get alone: the padding must be masked, and the
 * model must declare where it lies in each output. */
static bool can_batch(const job *work, const text_input *text, const port_list *ports,
                      bool *has_length)
{
    const onr_text_model_facts *facts = onr_text_model_get_facts(text->model);
    bool can = facts->can_pad;
    for (size_t index = 0; index < onr_context_output_count(work->context); index++) {
        const onr_port *output = find_output(work, index);
        can &= onr_port_size(output, 0) < 0;
        has_length[index] = is_token_axis(output, 1, facts->tokens);
        for (int axis = 1; axis < onr_port_rank(output); axis++) {
            can &= onr_port_size(output, axis) >= 0 || is_token_axis(output, axis, facts->tokens);
        }
    }
    for (size_t index = 0; index < ports->count; index++) {
        can &= !ports->slots[index].tensor || ports->slots[index].path == from_text;
    }
    return can;
}

static bool run_batch(batch_run *run, const text_input *text, port_list *ports, size_t most)
{
    const size_t first = run->done.count;
    const size_t count = most < run->total - first ? most : run->total - first;
    const int64_t fixed = onr_port_size(onr_text_model_get_facts(text->model)->tokens, 0);
    int64_t *lengths = scratch_allocate(count, sizeof *lengths);
    for (size_t index = first; index < first + count; index++) {
        run->done.items[index] = text->read.texts[index].bytes;
    }
    return fill_slots(text, run->work, first, count, ports, lengths) &&
           inputs_feed(ports, run->work) &&
           batches_run(run, fixed > 0 ? (size_t)fixed : count, count, lengths);
}

bool run_texts(const job *work, const settings *asked, const text_input *text, input_set *inputs,
               const text_list *labels)
{
    const onr_text_model_facts *facts = onr_text_model_get_facts(text->model);
    bool *has_length = scratch_allocate(onr_context_output_count(work->context), sizeof(bool));
    const bool takes_batches = can_batch(work, text, &inputs->ports, has_length);
    const int64_t fixed = onr_port_size(facts->tokens, 0);
    const int64_t wanted = asked->batch ? asked->batch : DEFAULT_BATCH;
    const int64_t most = fixed > 0 && facts->can_pad ? fixed : takes_batches ? wanted : 1;
    if (asked->batch && asked->batch != most) {
        note("running %s at a time, as the model needs", count_text(most, "text"));
    }
    batch_run run = {work, asked, labels, text->read.count, .has_length = has_length};
    batches_start(&run, "text");
    bool is_well = true;
    int64_t truncated = 0;
    while (is_well && run.done.count < run.total) {
        const arena_mark mark = scratch_mark();
        is_well = run_batch(&run, text, &inputs->ports, (size_t)most);
        truncated += facts->truncated_count;
        if (is_well) {
            scratch_rewind(mark);
        }
    }
    progress_clear(&run.meter);
    note_truncation(text->model, truncated);
    return batches_finish(&run, is_well, "texts");
}
