/* When and where `train` keeps checkpoints, and the note that it adds to the library's. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/train/mpi.h"
#include "cli/train/run.h"
#include "cli/train/setup.h"
#include "cli/unicode.h"

const char *checkpoint_path(const training_settings *flags)
{
    const char *output = flags->output_path ? flags->output_path : flags->adapters_path;
    if (!flags->output_path && output && peft_folder_of(output) == output) {
        output = path_join(output, PEFT_TENSORS);
    }
    return flags->checkpoint_path ? flags->checkpoint_path : text_format("%s.checkpoint", output);
}

bool keeps_checkpoints(const training_settings *flags)
{
    return flags->checkpoint_path || flags->checkpoint_every || flags->resumes;
}

/* The flags that the library's checkpoint does not hold, and that a resumed run must repeat. */
static json_t *describe_flags(const settings *asked)
{
    const training_settings *flags = &asked->training;
    return json_pack(
        "{ss ss ss ss ss ss ss}", "--seed", text_format("%" PRId64, asked->seed), "--split",
        text_format("%g", flags->split), "--loss", flags->loss ? flags->loss : "cross-entropy",
        "--best-by", flags->best_by ? flags->best_by : "loss", "--output",
        asked->outputs.count ? printable(asked->outputs.items[0]) : "left out", "--class-weights",
        flags->class_weights ? printable(flags->class_weights) : "left out", "--add-loss",
        flags->added_losses.count ? printable(text_list_join(&flags->added_losses, " "))
                                  : "left out");
}

/* ---- Saving ---- */

static json_t *write_note(const training *run)
{
    const history *past = &run->past;
    const onr_early_stopping *stopping = &past->stopping;
    const metric_sums best = {1, stopping->best_loss, stopping->best_accuracy};
    return json_pack("{so sI so so so sI so sI}", "flags", describe_flags(run->asked),
                     "epochs_wanted", (json_int_t)past->epochs_wanted, "epoch",
                     metric_sums_store(&past->epoch), "trained", curve_store(&past->trained),
                     "held_out", curve_store(&past->validation), "best_step",
                     (json_int_t)stopping->best_step, "best", metric_sums_store(&best),
                     "epochs_since_best", (json_int_t)stopping->evaluations_since_best);
}

bool checkpoint_save(training *run, const char *path)
{
    json_t *written = write_note(run);
    char *printed = json_dumps(written, JSON_COMPACT);
    const bool is_saved = succeeded(onr_trainer_save_checkpoint(run->trainer, path, printed));
    free(printed);
    json_decref(written);
    run->checkpoint_step = is_saved ? run->last_step : run->checkpoint_step;
    return is_saved;
}

bool checkpoint_set_aside(const training_settings *flags)
{
    const char *path = checkpoint_path(flags);
    struct stat found;
    if (flags->resumes || stat(path, &found) != 0 || !S_ISREG(found.st_mode)) {
        return true;
    }
    const char *aside = text_format("%s.previous", path);
    if (rename(path, aside) != 0) {
        return refuse("cannot rename %s to %s: %s", path, aside, strerror(errno));
    }
    note("there is no --resume, so the earlier %s is now %s", path, aside);
    return true;
}

/* The usual folder may be full, gone or read-only. Returns where it is saved, or NULL. */
static const char *save_somewhere(training *run)
{
    const training_settings *flags = &run->asked->training;
    const char *usual = checkpoint_path(flags);
    if ((keeps_checkpoints(flags) || checkpoint_set_aside(flags)) && checkpoint_save(run, usual)) {
        return usual;
    }
    const char *temporary = getenv("TMPDIR");
    const char *const folders[] = {".", temporary && temporary[0] ? temporary : "/var/tmp"};
    for (size_t index = 0; index < COUNT_OF(folders); index++) {
        char *path = (char *)text_format("%s/onnxrun-XXXXXX.checkpoint", folders[index]);
        const int descriptor = mkstemps(path, (int)strlen(".checkpoint"));
        if (descriptor >= 0 && close(descriptor) == 0 && checkpoint_save(run, path)) {
            return path;
        }
        if (descriptor >= 0) {
            (void)unlink(path);
        }
    }
    return NULL;
}

bool fail_with_checkpoint(training *run, bool saves)
{
    if (run->last_step == run->first_step || own_rank() != 0) {
        return false;
    }
    const training_settings *flags = &run->asked->training;
    const char *cause = failure_message();
    const char *usual = checkpoint_path(flags);
    const char *path = saves && run->checkpoint_step < run->last_step ? save_somewhere(run) : NULL;
    if (path && strcmp(path, usual) != 0) {
        return refuse("%s; add --checkpoint %s --resume to go on after step %" PRId64, cause, path,
                      run->checkpoint_step);
    }
    if (run->checkpoint_step > 0) {
        return refuse("%s; add --resume to go on after step %" PRId64 " from %s", cause,
                      run->checkpoint_step, usual);
    }
    return refuse("%s; no checkpoint could be saved", cause);
}

/* ---- Resuming ---- */

static bool check_flags(const settings *asked, const json_t *stored)
{
    json_t *given = describe_flags(asked);
    bool are_same = true;
    for (void *entry = json_object_iter(given); are_same && entry;
         entry = json_object_iter_next(given, entry)) {
        const char *flag = json_object_iter_key(entry);
        const char *before = json_string_value(json_object_get(stored, flag));
        const char *now = json_string_value(json_object_iter_value(entry));
        are_same = !before || strcmp(before, now) == 0 ||
                   refuse("it was made with %s %s, and this run has %s", flag, before, now);
    }
    json_decref(given);
    return are_same;
}

static int64_t count_at(const json_t *object, const char *key)
{
    const json_int_t count = json_integer_value(json_object_get(object, key));
    return count > 0 ? count : 0;
}

/* The metric and the patience stay as this run's flags have them. */
static void read_best(onr_early_stopping *stopping, const json_t *stored)
{
    const metric_sums best = metric_sums_restore(json_object_get(stored, "best"));
    stopping->best_step = count_at(stored, "best_step");
    stopping->has_best = stopping->best_step > 0;
    stopping->best_loss = best.loss;
    stopping->best_accuracy = best.accuracy;
    stopping->evaluations_since_best = count_at(stored, "epochs_since_best");
}

/* A checkpoint from the C API has a note of its own, or none, and then the history starts here. */
static bool read_note(training *run, const char *text)
{
    history *past = &run->past;
    json_t *stored = json_loads(text, 0, NULL);
    past->epochs_wanted = count_at(stored, "epochs_wanted");
    past->epoch = metric_sums_restore(json_object_get(stored, "epoch"));
    read_best(&past->stopping, stored);
    curve_restore(&past->trained, json_object_get(stored, "trained"));
    curve_restore(&past->validation, json_object_get(stored, "held_out"));
    const bool is_valid = check_flags(run->asked, json_object_get(stored, "flags"));
    json_decref(stored);
    return is_valid;
}

bool checkpoint_resume(training *run)
{
    if (!run->asked->training.resumes) {
        return true;
    }
    const char *path = checkpoint_path(&run->asked->training);
    if (access(path, F_OK) != 0 && errno == ENOENT) {
        note("there is no %s yet, so training starts from the beginning", path);
        return true;
    }
    char *stored = NULL;
    const bool is_read = succeeded(onr_trainer_load_checkpoint(run->trainer, path, &stored)) &&
                         (read_note(run, stored) || refuse_within(path));
    onr_text_release(stored);
    if (is_read) {
        run->first_step = onr_trainer_progress(run->trainer)->step;
        run->last_step = run->checkpoint_step = run->first_step;
        note("resuming from %s after step %" PRId64, path, run->first_step);
    }
    return is_read;
}
