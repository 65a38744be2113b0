#include "cli/commands/run_folder.h"

#include <string.h>

#include "cli/commands/run_batches.h"
#include "cli/input/files/audio.h"
#include "cli/input/files/images.h"
#include "cli/input/reshaping.h"
#include "cli/output/display.h"

/* Its array is made beforehand, since scratch is rewound after each file. */
typedef struct folder_run {
    const job *work;
    const settings *asked;
    const input_set *inputs;
    text_list files;
    bool is_audio; /* Otherwise they are images. */
    size_t batch_size;
    bool is_batch_fixed;

    const onr_tensor **waiting; /* Owned: the files of the next batch. */
    size_t waiting_count;
    batch_run batches;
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
    const bool is_valid =
        feed_batch(run, rows) && batches_run(&run->batches, rows, run->waiting_count, NULL);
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
        progress_clear(&run->batches.meter);
        failure_print();
        run->batches.skipped++;
        return true;
    }
    if (run->waiting_count > 0 && !are_alike(run->waiting[0], input.tensor) && !run_batch(run)) {
        slot_release(&input);
        return false;
    }
    run->batches.done.items[run->batches.done.count + run->waiting_count] = file;
    run->waiting[run->waiting_count++] = input.tensor;
    return run->waiting_count < run->batch_size || run_batch(run);
}

/* ---- The whole ---- */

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
    drop_waiting(run);
    return is_valid;
}

bool run_folder(const job *work, const settings *asked, input_set *inputs, const text_list *labels)
{
    folder_run run = {work, asked, inputs, inputs->files,
                      .batches = {work, asked, labels, inputs->files.count, .has_files = true}};
    run.is_audio = is_audio_file(run.files.items[0]);
    if (!choose_batch_size(&run)) {
        return false;
    }
    run.waiting = (const onr_tensor **)scratch_allocate(run.batch_size, sizeof(onr_tensor *));
    batches_start(&run.batches, file_noun(&run));
    const bool is_well = run_files(&run);
    return batches_finish(&run.batches, is_well, run.is_audio ? "audio" : "pictures") &&
           (run.batches.skipped == 0 ||
            refuse("%zu of the %s in %s could not be read", run.batches.skipped,
                   count_text((int64_t)run.files.count, file_noun(&run)), inputs->folder->path));
}
