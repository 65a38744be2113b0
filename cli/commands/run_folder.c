#include "cli/commands/run_folder.h"

#include <math.h>
#include <string.h>

#include "cli/input/files/audio.h"
#include "cli/input/files/images.h"
#include "cli/input/reshaping.h"
#include "cli/output/display.h"
#include "cli/output/files/result_files.h"
#include "cli/output/progress.h"
#include "cli/timing.h"

enum {
    DEFAULT_BATCH = 16
};

/* Its arrays are made beforehand, since scratch is rewound after each file. */
typedef struct folder_run {
    const job *work;
    const settings *asked;
    const input_set *inputs;
    const text_list *labels;
    text_list files;
    bool is_audio; /* Otherwise they are images. */
    size_t batch_size;
    bool is_batch_fixed;

    const onr_tensor **waiting; /* Owned: the files of the next batch. */
    size_t waiting_count;
    text_list done; /* The files that have run, and then room for those that are waiting. */
    size_t skipped;

    /* For -o, each output of each file that has run, owned: all of one output, then the next. */
    const onr_tensor **kept;
    json_t *reports;
    progress_meter meter;
    double batch_start_ms;
} folder_run;

static const char *file_noun(const folder_run *run)
{
    return run->is_audio ? "audio file" : "image";
}

/* ---- The size of a batch ---- */

/* Whether the model says that the first axis of each output is that of the files. */
static bool declares_batches(const folder_run *run, const onr_port *input)
{
    const onr_model *model = run->work->model;
    bool is_declared = run->asked->outputs.count == 0;
    for (size_t index = 0; index < onr_model_output_count(model); index++) {
        const onr_port *output = onr_model_output(model, index);
        is_declared = is_declared && onr_port_size(output, 0) < 0 &&
                      strcmp(onr_port_size_name(output, 0), onr_port_size_name(input, 0)) == 0;
    }
    for (size_t index = 0; index < run->inputs->ports.count; index++) {
        is_declared &= !run->inputs->ports.slots[index].tensor;
    }
    return is_declared;
}

static bool choose_batch_size(folder_run *run)
{
    const onr_port *port = run->inputs->folder->port;
    const dimension_list *known = &run->inputs->dimensions;
    int64_t fixed = onr_port_rank(port) < 0 ? -1 : dimensions_find(known, port, 0);
    const bool takes_batches =
        run->is_audio ? takes_audio_batches(port) : takes_image_batches(port, known);
    fixed = takes_batches ? fixed : 1;
    const int64_t asked = run->asked->batch;
    run->is_batch_fixed = fixed > 0;
    if (fixed > 0) {
        run->batch_size = (size_t)fixed;
        return !asked || asked == fixed ||
               refuse("--batch cannot change input \"%s\", which takes %s at a time",
                      onr_port_name(port), count_text(fixed, file_noun(run)));
    }
    const bool has_batches = onr_port_rank(port) > 0 && declares_batches(run, port);
    run->batch_size = asked ? (size_t)asked : has_batches ? DEFAULT_BATCH : 1;
    run->batch_size = run->batch_size < run->files.count ? run->batch_size : run->files.count;
    return true;
}

/* ---- One batch ---- */

static bool take_row(const result_list *batch, size_t index, size_t rows, size_t row,
                     const onr_tensor **part)
{
    const onr_tensor *output = batch->tensors[index];
    if (rows == 1) {
        *part = onr_tensor_retain(output);
        return true;
    }
    if (onr_tensor_rank(output) == 0 || onr_tensor_shape(output)[0] != (int64_t)rows) {
        return refuse("output \"%s\" is %s, which has no axis for a batch of %zu; add --batch 1",
                      batch->names[index], tensor_text(output), rows);
    }
    return row_copy(output, (int64_t)row, true, (onr_tensor **)part);
}

static void show_file(folder_run *run, const result_list *results, const char *file)
{
    const settings *asked = run->asked;
    if (asked->wants_json) {
        json_array_append_new(run->reports,
                              json_pack("{so so}", "file", report_text(file), "outputs",
                                        results_report(results, asked, MOST_REPORTED_VALUES)));
    } else if (!asked->output_path || asked->top) {
        progress_clear(&run->meter);
        results_print_for_file(results, asked, file);
    }
}

static bool emit_row(folder_run *run, const result_list *batch, size_t rows, size_t row)
{
    result_list one = *batch;
    one.tensors = (const onr_tensor **)scratch_allocate(batch->count, sizeof(onr_tensor *));
    bool is_valid = true;
    for (size_t index = 0; is_valid && index < batch->count; index++) {
        is_valid = take_row(batch, index, rows, row, &one.tensors[index]);
    }
    if (is_valid) {
        show_file(run, &one, run->done.items[run->done.count]);
    }
    for (size_t index = 0; index < batch->count; index++) {
        if (run->kept) {
            run->kept[index * run->files.count + run->done.count] = one.tensors[index];
        } else {
            onr_tensor_release((onr_tensor *)one.tensors[index]);
        }
    }
    run->done.count++;
    return is_valid;
}

static bool feed_batch(folder_run *run, size_t rows)
{
    /* The last file fills up a batch of a fixed size. */
    for (size_t row = run->waiting_count; row < rows; row++) {
        run->waiting[row] = run->waiting[row - 1];
    }
    onr_tensor *stack = NULL;
    const bool is_fed =
        (rows == 1 || stack_tensors(run->waiting, rows, &stack)) &&
        job_succeeded(run->work, onr_context_set_input(run->work->context,
                                                       onr_port_name(run->inputs->folder->port),
                                                       stack ? stack : run->waiting[0]));
    onr_tensor_release(stack);
    return is_fed;
}

static void drop_waiting(folder_run *run)
{
    while (run->waiting_count > 0) {
        onr_tensor_release((onr_tensor *)run->waiting[--run->waiting_count]);
    }
}

static bool run_batch(folder_run *run)
{
    const size_t rows = run->is_batch_fixed ? run->batch_size : run->waiting_count;
    result_list batch;
    bool is_valid = feed_batch(run, rows) &&
                    job_succeeded(run->work, onr_context_run(run->work->context)) &&
                    results_gather(run->work->context, run->asked, run->labels, &batch);
    for (size_t row = 0; is_valid && row < run->waiting_count; row++) {
        is_valid = emit_row(run, &batch, rows, row);
    }
    (void)fflush(stdout);
    if (is_valid) {
        progress_update(&run->meter, &(onr_progress){
                                         .step = (int64_t)(run->done.count + run->skipped),
                                         .total_steps = (int64_t)run->files.count,
                                         .samples = (int64_t)run->waiting_count,
                                         .loss = NAN,
                                         .accuracy = NAN,
                                         .seconds = (now_ms() - run->batch_start_ms) / 1e3,
                                     });
    }
    run->batch_start_ms = now_ms();
    drop_waiting(run);
    return is_valid;
}

static bool read_file(const folder_run *run, slot *input)
{
    return run->is_audio ? audio_read(input, run->asked, run->work->model)
                         : image_input_read(input, &run->asked->images, &run->inputs->dimensions);
}

static bool add_file(folder_run *run, const char *file)
{
    const slot *folder = run->inputs->folder;
    slot input = {.port = folder->port, .path = file, .prepared = folder->prepared};
    if (!read_file(run, &input)) {
        /* That is a fault of the flags or the model, and not of this file. */
        if (failure_status() == ONR_ERROR_INPUT) {
            return false;
        }
        progress_clear(&run->meter);
        failure_print();
        run->skipped++;
        return true;
    }
    if (run->waiting_count > 0 && !are_alike(run->waiting[0], input.tensor) && !run_batch(run)) {
        slot_release(&input);
        return false;
    }
    run->done.items[run->done.count + run->waiting_count] = file;
    run->waiting[run->waiting_count++] = input.tensor;
    return run->waiting_count < run->batch_size || run_batch(run);
}

/* ---- The whole ---- */

/* Outputs that differ in shape become a sequence. */
static bool join_rows(const onr_tensor *const *rows, size_t count, onr_tensor **joined)
{
    bool are_all_alike = true;
    for (size_t row = 0; row < count; row++) {
        are_all_alike &= are_alike(rows[0], rows[row]);
    }
    return are_all_alike ? stack_tensors(rows, count, joined)
                         : succeeded(onr_container_create(ONR_TYPE_SEQUENCE, rows, count, joined));
}

static bool save_kept(const folder_run *run)
{
    result_list whole;
    text_list paths = {0};
    bool is_valid = results_gather(run->work->context, run->asked, run->labels, &whole);
    for (size_t index = 0; index < whole.count; index++) {
        onr_tensor *joined = NULL;
        is_valid =
            is_valid && join_rows(run->kept + index * run->files.count, run->done.count, &joined);
        whole.tensors[index] = joined;
    }
    whole.files = run->done;
    is_valid = is_valid && results_save(&whole, run->asked, run->work->model, &paths);
    for (size_t index = 0; index < whole.count; index++) {
        onr_tensor_release((onr_tensor *)whole.tensors[index]);
    }
    return is_valid;
}

static bool run_files(folder_run *run)
{
    bool is_valid = true;
    for (size_t index = 0; is_valid && index < run->files.count; index++) {
        const arena_mark mark = scratch_mark();
        is_valid = add_file(run, run->files.items[index]);
        if (is_valid) {
            scratch_rewind(mark);
        }
    }
    is_valid = is_valid && (run->waiting_count == 0 || run_batch(run));
    progress_clear(&run->meter);
    drop_waiting(run);
    return is_valid && (!run->kept || run->done.count == 0 || save_kept(run));
}

bool run_folder(const job *work, const settings *asked, input_set *inputs, const text_list *labels)
{
    const char *folder = inputs->folder->path;
    folder_run run = {work, asked, inputs, labels, inputs->files, .batch_start_ms = now_ms()};
    run.is_audio = is_audio_file(run.files.items[0]);
    if (!choose_batch_size(&run)) {
        return false;
    }
    const size_t kept_count =
        asked->output_path ? run.files.count * onr_context_output_count(work->context) : 0;
    run.kept =
        kept_count ? (const onr_tensor **)scratch_allocate(kept_count, sizeof(onr_tensor *)) : NULL;
    run.waiting = (const onr_tensor **)scratch_allocate(run.batch_size, sizeof(onr_tensor *));
    run.done.items = (const char **)scratch_allocate(run.files.count, sizeof(char *));
    run.meter = progress_start(file_noun(&run), asked->is_quiet);
    run.reports = json_array();
    const bool is_done = run_files(&run);
    for (size_t index = 0; index < kept_count; index++) {
        onr_tensor_release((onr_tensor *)run.kept[index]);
    }
    if (!is_done) {
        json_decref(run.reports);
        return false;
    }
    job_finish_output(work, asked,
                      json_pack("{so}", run.is_audio ? "audio" : "pictures", run.reports));
    return run.skipped == 0 ||
           refuse("%zu of the %s in %s could not be read", run.skipped,
                  count_text((int64_t)run.files.count, file_noun(&run)), folder);
}
