/* Saving a model.
 *
 * Two files cannot be replaced in one step, and any model in the folder may name a data file. So
 * external data goes to a name that is free, and no old data file is ever changed or removed.
 * Renaming the model into place is then the only step that alters what was there. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "onnx/rewrite.h"

static onr_status check_tensors(const onnx_model *model, const onr_tensor *const *tensors)
{
    for (size_t i = 0; tensors && i < model->weights.count; i++) {
        const onr_tensor *old = model->weights.items[i].tensor;
        const onr_tensor *given = tensors[i];
        if (given &&
            (given->type != old->type || given->rank != old->rank ||
             memcmp(given->shape, old->shape, (size_t)old->rank * sizeof *old->shape) != 0)) {
            return fail(ONR_ERROR_ARGUMENT, "the new value of \"%.200s\" has another type or shape",
                        model->weights.items[i].name);
        }
    }
    return ONR_OK;
}

/* The first of PATH.data, PATH.1.data, PATH.2.data, ... that does not exist. */
static onr_status name_data_file(const char *path, text *name)
{
    text_print(name, "%s.data", path);
    struct stat facts;
    for (size_t serial = 1; !name->has_failed && lstat(text_string(name), &facts) == 0; serial++) {
        text_clear(name);
        text_print(name, "%s.%zu.data", path, serial);
    }
    return name->has_failed ? fail_memory() : ONR_OK;
}

/* Creating it empty makes sure that no other writer has taken the name meanwhile. It is no more
 * readable than the model that is being replaced. */
static onr_status claim_data_file(const char *path, const char *data_path)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        return fail(ONR_ERROR_FILE,
                    "cannot write %s: a model with external data needs a regular file", path);
    }
    mode_t mode = exists ? (old.st_mode & 0666) | 0600 : 0666;
    int descriptor = open(data_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0) {
        return fail(ONR_ERROR_FILE, "cannot write %s: %s", data_path, strerror(errno));
    }
    (void)close(descriptor);
    return ONR_OK;
}

static onr_status write_list(const char *path, const part_list *list)
{
    return file_write(path, list->parts.items, list->parts.count);
}

static onr_status write_files(const rewritten_model *layout, const char *path,
                              const char *data_path)
{
    if (layout->data.parts.count == 0) {
        return write_list(path, &layout->model);
    }
    onr_status status = claim_data_file(path, data_path);
    if (status != ONR_OK) {
        return status;
    }
    status = write_list(data_path, &layout->data);
    if (status == ONR_OK) {
        status = write_list(path, &layout->model);
    }
    if (status != ONR_OK) {
        (void)unlink(data_path);
    }
    return status;
}

onr_status onnx_model_save(const onnx_model *model, const onr_tensor *const *tensors,
                           onr_metadata entry, const char *path)
{
    text data_path = {0};
    rewritten_model layout = {0};
    onr_status status = check_tensors(model, tensors);
    if (status == ONR_OK) {
        status = name_data_file(path, &data_path);
    }
    if (status == ONR_OK) {
        const char *slash = strrchr(text_string(&data_path), '/');
        status = rewrite_model(model, tensors, entry, slash ? slash + 1 : text_string(&data_path),
                               &layout);
    }
    status = status == ONR_OK ? write_files(&layout, path, text_string(&data_path))
                              : fail_within(status, "cannot write %s", path);
    rewritten_model_free(&layout);
    text_free(&data_path);
    return status;
}
