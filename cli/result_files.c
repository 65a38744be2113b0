#include "cli/result_files.h"

#include <string.h>
#include <unistd.h>

#include "cli/display.h"
#include "cli/draft.h"
#include "cli/folders.h"
#include "cli/reshaping.h"
#include "cli/result_sheet.h"
#include "cli/sounds.h"
#include "cli/unicode.h"

typedef struct delivery {
    const result_list *results; /* Those for this file. */
    const settings *asked;
    const onr_model *model;
    const char *path;
} delivery;

/* ---- The formats ---- */

static bool write_tensor(const delivery *d)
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

static bool has_text(const text_list *list, const char *text)
{
    bool is_there = false;
    for (size_t index = 0; index < list->count; index++) {
        is_there |= strcmp(list->items[index], text) == 0;
    }
    return is_there;
}

static bool write_bundle(const delivery *d)
{
    const bool is_zip = has_extension(d->path, ".npz");
    text_list names = {0};
    for (size_t index = 0; index < d->results->count; index++) {
        const char *own = d->results->names[index];
        const char *name = is_zip ? member_name(own) : as_utf8(own);
        while (has_text(&names, name)) {
            name = text_format("%s_%zu", name, index);
        }
        if (strcmp(name, own) != 0) {
            note("%s: output \"%s\" is called \"%s\" there", d->path, own, name);
        }
        text_list_add(&names, name);
    }
    return succeeded(onr_bundle_save(d->results->tensors, names.items, names.count, d->path));
}

static bool write_csv(const delivery *d)
{
    return result_sheet_save(d->results, d->path);
}

static bool write_json(const delivery *d)
{
    json_t *whole = json_pack("{so}", "outputs", results_report(d->results, d->asked, INT64_MAX));
    if (d->results->files.count > 0) {
        json_object_set_new(whole, "files", report_texts(&d->results->files));
    }
    draft file;
    report_write(whole, draft_begin(&file));
    return draft_save(&file, d->path);
}

/* Axes of 1 are dropped, and what is left must be frames, or channels and frames. */
static bool shape_as_sound(const onr_tensor *output, sizes *shape)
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

static bool write_wav(const delivery *d)
{
    const onr_tensor *output = d->results->tensors[0];
    sizes shape;
    if (!shape_as_sound(output, &shape)) {
        return refuse("output \"%s\" is %s, which is no waveform", d->results->names[0],
                      tensor_text(output));
    }
    onr_tensor *flat = NULL;
    onr_tensor *sound = NULL;
    const bool is_saved =
        reshaped_copy(output, 0, &shape, &flat) &&
        succeeded(onr_tensor_convert(flat, ONR_TYPE_FLOAT32, &sound)) &&
        succeeded(onr_audio_save(sound, wanted_sample_rate(d->asked, d->model), d->path));
    onr_tensor_release(sound);
    onr_tensor_release(flat);
    return is_saved;
}

typedef struct file_format {
    const char *name; /* Also its extension. */
    bool (*write)(const delivery *d);
    bool holds_many;
    bool splits_in_folder; /* There each output has a file of its own. */
    bool names_files;
} file_format;

static const file_format formats[] = {
    {"npy", write_tensor, .splits_in_folder = true},
    {"pb", write_tensor, .splits_in_folder = true},
    {"wav", write_wav, .splits_in_folder = true},
    {"csv", write_csv, .holds_many = true, .splits_in_folder = true, .names_files = true},
    {"json", write_json, .holds_many = true, .names_files = true},
    {"npz", write_bundle, .holds_many = true},
    {"safetensors", write_bundle, .holds_many = true},
};

/* ---- Where they go ---- */

/* NULL if -o names a folder. */
static const file_format *format_of_file(const settings *asked)
{
    for (size_t index = 0; index < COUNT_OF(formats); index++) {
        if (has_extension(asked->output_path, text_format(".%s", formats[index].name)) &&
            !is_folder(asked->output_path)) {
            return &formats[index];
        }
    }
    return NULL;
}

static const file_format *choose_format(const settings *asked)
{
    for (size_t index = 0; asked->output_format && index < COUNT_OF(formats); index++) {
        if (strcmp(asked->output_format, formats[index].name) == 0) {
            return &formats[index];
        }
    }
    return format_of_file(asked) ? format_of_file(asked) : formats;
}

bool results_check_target(const settings *asked, const job *work)
{
    const file_format *format = choose_format(asked);
    const size_t count = onr_context_output_count(work->context);
    if (format->write == write_wav && !wanted_sample_rate(asked, work->model)) {
        return refuse("a WAV file needs a rate, and the model states none; add --sample-rate");
    }
    if (!format_of_file(asked)) {
        return true;
    }
    if (format != format_of_file(asked)) {
        return refuse("--format %s contradicts the extension of %s", format->name,
                      asked->output_path);
    }
    if (count > 1 && !format->holds_many) {
        return refuse("%s can hold one output, and there are %zu; choose one with --output, or "
                      "write a folder or a .npz file",
                      asked->output_path, count);
    }
    return check_writable(asked->output_path);
}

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

static const char *numbered_path(const settings *asked, size_t index)
{
    return path_join(asked->output_path,
                     text_format("output_%zu.%s", index, choose_format(asked)->name));
}

static bool save_each(delivery d, text_list *paths)
{
    const result_list *all = d.results;
    for (size_t index = 0; index < all->count; index++) {
        const result_list one = {all->names + index, all->tensors + index, 1, all->labels,
                                 all->files};
        d.results = &one;
        d.path = numbered_path(d.asked, index);
        text_list_add(paths, d.path);
        if (!choose_format(d.asked)->write(&d)) {
            return false;
        }
    }
    if (access(numbered_path(d.asked, all->count), F_OK) == 0) {
        note("%s is left from an earlier run", numbered_path(d.asked, all->count));
    }
    return true;
}

static bool save_file_names(const text_list *files, const char *path)
{
    draft list;
    FILE *stream = draft_begin(&list);
    for (size_t index = 0; index < files->count; index++) {
        fprintf(stream, "%s\n", printable(files->items[index]));
    }
    return draft_save(&list, path);
}

bool results_save(const result_list *results, const settings *asked, const onr_model *model,
                  text_list *paths)
{
    const file_format *format = choose_format(asked);
    const char *folder = format_of_file(asked) ? NULL : asked->output_path;
    const delivery d = {results, asked, model,
                        folder ? path_join(folder, text_format("outputs.%s", format->name))
                               : asked->output_path};
    const bool is_split = folder && format->splits_in_folder;
    for (size_t index = 0; !is_split && index < results->count; index++) {
        text_list_add(paths, d.path);
    }
    return check_types(results, format) && (!folder || make_folder(folder)) &&
           (is_split ? save_each(d, paths) : format->write(&d)) &&
           (results->files.count == 0 || format->names_files ||
            save_file_names(&results->files, folder ? path_join(folder, "files.txt")
                                                    : text_format("%s.files.txt", d.path)));
}
