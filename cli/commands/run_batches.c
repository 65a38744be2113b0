#include "cli/commands/run_batches.h"

#include <math.h>

#include "cli/input/reshaping.h"
#include "cli/output/display.h"
#include "cli/output/files/result_files.h"
#include "cli/timing.h"

static size_t kept_count(const batch_run *run)
{
    return run->asked->output_path ? run->total * onr_context_output_count(run->work->context) : 0;
}

void batches_start(batch_run *run, const char *noun)
{
    if (kept_count(run) > 0) {
        run->kept = (const onr_tensor **)scratch_allocate(kept_count(run), sizeof(onr_tensor *));
    }
    run->done.items = (const char **)scratch_allocate(run->total, sizeof(char *));
    run->meter = progress_start(noun, run->asked->is_quiet);
    run->reports = json_array();
    run->batch_start_ms = now_ms();
}

/* ---- One batch ---- */

/* A `length` that is not negative leaves out the padding beyond it. */
static bool take_row(const result_list *batch, size_t index, size_t rows, size_t row,
                     int64_t length, const onr_tensor **part)
{
    const onr_tensor *output = batch->tensors[index];
    if (rows == 1) {
        *part = onr_tensor_retain(output);
        return true;
    }
    sizes shape = {.rank = onr_tensor_rank(output)};
    if (shape.rank == 0 || onr_tensor_shape(output)[0] != (int64_t)rows) {
        return refuse("output \"%s\" is %s, which has no axis for a batch of %zu; add --batch 1",
                      batch->names[index], tensor_text(output), rows);
    }
    if (length < 0 || shape.rank < 2 || length >= onr_tensor_shape(output)[1]) {
        return row_copy(output, (int64_t)row, true, (onr_tensor **)part);
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.of[axis] = axis == 0 ? 1 : axis == 1 ? length : onr_tensor_shape(output)[axis];
    }
    return reshaped_copy(output, onr_tensor_count(output) / (int64_t)rows * (int64_t)row, &shape,
                         (onr_tensor **)part);
}

static void show_sample(batch_run *run, const result_list *results, const char *name)
{
    const settings *asked = run->asked;
    if (asked->wants_json) {
        json_array_append_new(run->reports,
                              json_pack("{so so}", run->has_files ? "file" : "text",
                                        report_text(name), "outputs",
                                        results_report(results, asked, MOST_REPORTED_VALUES)));
    } else if (!asked->output_path || asked->top) {
        progress_clear(&run->meter);
        results_print_for_file(results, asked, name);
    }
}

static bool emit_row(batch_run *run, const result_list *batch, size_t rows, size_t row,
                     const int64_t *lengths)
{
    result_list one = *batch;
    one.tensors = (const onr_tensor **)scratch_allocate(batch->count, sizeof(onr_tensor *));
    bool is_valid = true;
    for (size_t index = 0; is_valid && index < batch->count; index++) {
        const int64_t length = lengths && run->has_length[index] ? lengths[row] : -1;
        is_valid = take_row(batch, index, rows, row, length, &one.tensors[index]);
    }
    if (is_valid) {
        show_sample(run, &one, run->done.items[run->done.count]);
    }
    for (size_t index = 0; index < batch->count; index++) {
        if (run->kept) {
            run->kept[index * run->total + run->done.count] = one.tensors[index];
        } else {
            onr_tensor_release((onr_tensor *)one.tensors[index]);
        }
    }
    run->done.count++;
    return is_valid;
}

bool batches_run(batch_run *run, size_t rows, size_t count, const int64_t *lengths)
{
    result_list batch;
    bool is_valid = job_succeeded(run->work, onr_context_run(run->work->context)) &&
                    results_gather(run->work->context, run->asked, run->labels, &batch);
    for (size_t row = 0; is_valid && row < count; row++) {
        is_valid = emit_row(run, &batch, rows, row, lengths);
    }
    (void)fflush(stdout);
    if (is_valid) {
        progress_update(&run->meter, &(onr_progress){
                                         .step = (int64_t)(run->done.count + run->skipped),
                                         .total_steps = (int64_t)run->total,
                                         .samples = (int64_t)count,
                                         .loss = NAN,
                                         .accuracy = NAN,
                                         .seconds = (now_ms() - run->batch_start_ms) / 1e3,
                                     });
    }
    run->batch_start_ms = now_ms();
    return is_valid;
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

static bool save_kept(const batch_run *run)
{
    result_list whole;
    text_list paths = {0};
    bool is_valid = results_gather(run->work->context, run->asked, run->labels, &whole);
    for (size_t index = 0; index < whole.count; index++) {
        onr_tensor *joined = NULL;
        is_valid = is_valid && join_rows(run->kept + index * run->total, run->done.count, &joined);
        whole.tensors[index] = joined;
    }
    whole.files = run->has_files ? run->done : (text_list){0};
    is_valid = is_valid && results_save(&whole, run->asked, run->work->model, &paths);
    for (size_t index = 0; index < whole.count; index++) {
        onr_tensor_release((onr_tensor *)whole.tensors[index]);
    }
    return is_valid;
}

bool batches_finish(batch_run *run, bool is_well, const char *key)
{
    progress_clear(&run->meter);
    is_well = is_well && (!run->kept || run->done.count == 0 || save_kept(run));
    for (size_t index = 0; run->kept && index < kept_count(run); index++) {
        onr_tensor_release((onr_tensor *)run->kept[index]);
    }
    if (is_well) {
        job_finish_output(run->work, run->asked, json_pack("{so}", key, run->reports));
    } else {
        json_decref(run->reports);
    }
    return is_well;
}
