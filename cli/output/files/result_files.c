#include "cli/output/files/result_files.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cli/file_guard.h"
#include "cli/folders.h"
#include "cli/input/files/audio.h"
#include "cli/input/reshaping.h"
#include "cli/output/display.h"
#include "cli/output/files/result_csv.h"
#include "cli/output/files/standard_output.h"
#include "cli/output/files/text_file.h"
#include "cli/unicode.h"

typedef struct output_file {
    const result_list *results; /* Those for this file. */
    const settings *asked;
    const onr_model *model;
    const char *path;
} output_file;

/* ---- The formats ---- */

static bool write_tensor(const output_file *d)
{
    return succeeded(onr_tensor_save(d->results->tensors[0], d->results->names[0], d->path));
}

const char *member_name(const char *name)
{
    name = printable(name);
    char *spelled = scratch_allocate(strlen(name) + 1, strlen("%XX"));
    char *end = spelled;
    for (const char *next = name; *next; next++) {
        const bool is_step = next[0] == '.' && (next[1] == '.' || (next > name && next[-1] == '.'));
        const bool is_root =
            (next == name && *next == '/') || (next == name + 1 && *next == ':' && next[1] == '/');
        const bool is_plain = !is_step && !is_root && *next != '\\';
        end += sprintf(end, is_plain ? "%c" : "%%%02X", (unsigned char)*next);
    }
    return spelled;
}

static bool write_bundle(const output_file *d)
{
    const bool is_zip = has_extension(d->path, ".npz");
    text_list names = {0};
    for (size_t index = 0; index < d->results->count; index++) {
        const char *own = d->results->names[index];
        const char *name = is_zip ? member_name(own) : as_utf8(own);
        while (text_list_has(&names, name)) {
            name = text_format("%s_%zu", name, index);
        }
        if (strcmp(name, own) != 0) {
            note("%s: output \"%s\" is called \"%s\" there", d->path, own, name);
        }
        text_list_add(&names, name);
    }
    return succeeded(onr_bundle_save(d->results->tensors, names.items, names.count, d->path));
}

static bool write_csv(const output_file *d)
{
    return result_csv_save(d->results, d->path);
}

static bool write_json(const output_file *d)
{
    json_t *whole = json_pack("{so}", "outputs", results_report(d->results, d->asked, INT64_MAX));
    if (d->results->files.count > 0) {
        json_object_set_new(whole, "files", report_texts(&d->results->files));
    }
    text_file file;
    report_write(whole, text_file_begin(&file));
    return text_file_save(&file, d->path);
}

/* Axes of 1 are dropped, and what is left must be frames, or channels and frames. */
static bool shape_as_audio(const onr_tensor *output, sizes *shape)
{
    const int64_t most_channels = 8;
    *shape = (sizes){2, {1, 1}};
    int long_axes = 0;
    for (int axis = 0; axis < onr_tensor_rank(output); axis++) {
        if (onr_tensor_shape(output)[axis] != 1) {
            *shape = (sizes){2, {shape->of[1], onr_tensor_shape(output)[axis]}};
            long_axes++;
        }
    }
    return onr_type_is_floating(onr_tensor_type(output)) && long_axes <= 2 &&
           shape->of[0] <= most_channels;
}

static bool write_audio(const output_file *d)
{
    const onr_tensor *output = d->results->tensors[0];
    sizes shape;
    if (!shape_as_audio(output, &shape)) {
        return refuse("output \"%s\" is %s, which is no waveform", d->results->names[0],
                      tensor_text(output));
    }
    onr_tensor *flat = NULL;
    onr_tensor *audio = NULL;
    const bool is_saved =
        reshaped_copy(output, 0, &shape, &flat) &&
        succeeded(onr_tensor_convert(flat, ONR_TYPE_FLOAT32, &audio)) &&
        succeeded(onr_audio_save(audio, wanted_sample_rate(d->asked, d->model), d->path));
    onr_tensor_release(audio);
    onr_tensor_release(flat);
    return is_saved;
}

typedef struct file_format {
    const char *name; /* Also its extension. */
    bool (*write)(const output_file *d);
    bool holds_many;
    bool splits_in_folder; /* There each output has a file of its own. */
    bool is_text;          /* Then it also names the file behind each row. */
} file_format;

static const file_format formats[] = {
    {"npy", write_tensor, .splits_in_folder = true},
    {"pb", write_tensor, .splits_in_folder = true},
    {"wav", write_audio, .splits_in_folder = true},
    {"flac", write_audio, .splits_in_folder = true},
    {"ogg", write_audio, .splits_in_folder = true},
    {"opus", write_audio, .splits_in_folder = true},
    {"mp3", write_audio, .splits_in_folder = true},
    {"csv", write_csv, .holds_many = true, .splits_in_folder = true, .is_text = true},
    {"json", write_json, .holds_many = true, .is_text = true},
    {"npz", write_bundle, .holds_many = true},
    {"safetensors", write_bundle, .holds_many = true},
};

/* ---- Where they go ---- */

/* NULL if there is no such format. */
static const file_format *find_format(const char *name)
{
    for (size_t index = 0; index < COUNT_OF(formats); index++) {
        if (strcasecmp(name, formats[index].name) == 0) {
            return &formats[index];
        }
    }
    return NULL;
}

/* NULL if -o names a folder or standard output. */
static const file_format *format_of_file(const settings *asked)
{
    const char *dot = strrchr(asked->output_path, '.');
    return dot && !is_folder(asked->output_path) ? find_format(dot + 1) : NULL;
}

static bool writes_folder(const settings *asked)
{
    return !format_of_file(asked) && !names_standard_output(asked->output_path);
}

static const file_format *choose_format(const settings *asked)
{
    const char *name = asked->output_format;
    name = name || !names_standard_output(asked->output_path) ? name : "csv";
    const file_format *chosen = name ? find_format(name) : format_of_file(asked);
    return chosen ? chosen : formats;
}

static bool is_split(const settings *asked)
{
    return writes_folder(asked) && choose_format(asked)->splits_in_folder;
}

static const char *path_of_output(const settings *asked, size_t index)
{
    if (!writes_folder(asked)) {
        return asked->output_path;
    }
    const char *stem = is_split(asked) ? text_format("output_%zu", index) : "outputs";
    return path_join(asked->output_path, text_format("%s.%s", stem, choose_format(asked)->name));
}

/* Where the names of a folder's files go, or NULL if they need no file of their own. */
static const char *path_of_file_list(const settings *asked)
{
    if (choose_format(asked)->is_text || names_standard_output(asked->output_path)) {
        return NULL;
    }
    return writes_folder(asked) ? path_join(asked->output_path, "files.txt")
                                : text_format("%s.files.txt", asked->output_path);
}

/* ---- Before the run ---- */

static bool check_audio_target(const settings *asked, const job *work, bool runs_folder)
{
    if (runs_folder) {
        return refuse("an audio file holds one waveform, and -i is a folder; run each file by "
                      "itself, or choose another format");
    }
    return wanted_sample_rate(asked, work->model) ||
           refuse("an audio file needs a rate, and the model states none; add --sample-rate");
}

static bool check_single_target(const settings *asked, size_t count)
{
    const file_format *format = choose_format(asked);
    const bool is_standard = names_standard_output(asked->output_path);
    if (!is_standard && format != format_of_file(asked)) {
        return refuse("--format %s contradicts the extension of %s", format->name,
                      asked->output_path);
    }
    if (count > 1 && !format->holds_many) {
        return refuse("%s can hold one output, and there are %zu; choose one with --output, or "
                      "write a folder or a .npz file",
                      is_standard ? format->name : asked->output_path, count);
    }
    return is_standard ? format->is_text || standard_output_check_binary(format->name)
                       : check_writable(asked->output_path);
}

static bool guard_implied_paths(const settings *asked, const job *work, size_t output_count,
                                bool runs_folder)
{
    text_list paths = {0};
    const size_t count = is_split(asked) ? output_count : 1;
    for (size_t index = 0; writes_folder(asked) && index < count; index++) {
        text_list_add(&paths, path_of_output(asked, index));
    }
    if (runs_folder && path_of_file_list(asked)) {
        text_list_add(&paths, path_of_file_list(asked));
    }
    return guard_more_outputs("-o", &paths) && job_guard_data(work);
}

bool results_check_format(const settings *asked)
{
    return asked->output_path || !asked->output_format ||
           refuse("--format is for the files that -o DIR writes, and there is no -o");
}

bool wants_summaries(const settings *asked)
{
    return !asked->output_path || asked->top ||
           (!asked->is_quiet && !names_standard_output(asked->output_path));
}

bool results_check_target(const settings *asked, const job *work, size_t output_count,
                          bool runs_folder)
{
    return (choose_format(asked)->write != write_audio ||
            check_audio_target(asked, work, runs_folder)) &&
           (writes_folder(asked) || check_single_target(asked, output_count)) &&
           guard_implied_paths(asked, work, output_count, runs_folder);
}

/* ---- After it ---- */

static bool check_types(const result_list *results, const file_format *format)
{
    for (size_t index = 0; index < results->count; index++) {
        const onr_type type = onr_tensor_type(results->tensors[index]);
        /* NumPy has none of the types from bfloat16 on. */
        const bool lacks_type = strncmp(format->name, "np", 2) == 0
                                    ? type >= ONR_TYPE_BFLOAT16
                                    : format->write == write_bundle && onr_type_is_container(type);
        if (lacks_type) {
            return refuse("output \"%s\" is %s, which .%s cannot hold; add --format pb or json",
                          results->names[index], onr_type_name(type), format->name);
        }
    }
    return true;
}

static bool save_each(output_file d)
{
    const result_list *all = d.results;
    for (size_t index = 0; index < all->count; index++) {
        const result_list one = {all->names + index, all->tensors + index, 1, all->labels,
                                 all->files};
        d.results = &one;
        d.path = path_of_output(d.asked, index);
        if (!choose_format(d.asked)->write(&d)) {
            return false;
        }
    }
    if (access(path_of_output(d.asked, all->count), F_OK) == 0) {
        note("%s is left from an earlier run", path_of_output(d.asked, all->count));
    }
    return true;
}

static bool save_file_names(const text_list *files, const char *path)
{
    text_file list;
    FILE *stream = text_file_begin(&list);
    for (size_t index = 0; index < files->count; index++) {
        fprintf(stream, "%s\n", printable(files->items[index]));
    }
    return text_file_save(&list, path);
}

static bool save_at(const void *contents, const char *path)
{
    output_file d = *(const output_file *)contents;
    d.path = path;
    return choose_format(d.asked)->write(&d);
}

static bool save_to_standard_output(const output_file *d)
{
    const file_format *format = choose_format(d->asked);
    if (!d->asked->output_format && !result_csv_can_hold(d->results)) {
        note("the outputs make no table, so they are written as JSON");
        return write_json(d);
    }
    return format->is_text ? format->write(d) : standard_output_save(save_at, d, format->name);
}

bool results_save(const result_list *results, const settings *asked, const onr_model *model,
                  text_list *paths)
{
    const file_format *format = choose_format(asked);
    const output_file d = {results, asked, model, path_of_output(asked, 0)};
    for (size_t index = 0; index < results->count; index++) {
        text_list_add(paths, path_of_output(asked, index));
    }
    if (!check_types(results, format)) {
        return false;
    }
    if (names_standard_output(d.path)) {
        return save_to_standard_output(&d);
    }
    return (!writes_folder(asked) || make_folder(asked->output_path)) &&
           (is_split(asked) ? save_each(d) : format->write(&d)) &&
           (results->files.count == 0 || !path_of_file_list(asked) ||
            save_file_names(&results->files, path_of_file_list(asked)));
}
