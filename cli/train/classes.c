#include "cli/train/classes.h"

#include <stdlib.h>
#include <string.h>

#include "cli/folders.h"
#include "cli/input/files/columns.h"
#include "cli/input/files/images.h"
#include "cli/messages.h"
#include "cli/unicode.h"

static bool add_class_folder(const char *path, const char *name, text_list *images,
                             text_list *labels)
{
    if (!list_files_below(path, is_image, images)) {
        return false;
    }
    if (images->count == labels->count) {
        return refuse("%s has no images, so it cannot be a class", path);
    }
    while (labels->count < images->count) {
        text_list_add(labels, name);
    }
    return true;
}

bool list_class_folders(const char *folder, text_list *images, text_list *labels)
{
    text_list names = {0};
    bool is_valid = list_folder(folder, &names);
    for (size_t index = 0; is_valid && index < names.count; index++) {
        const char *name = names.items[index];
        const char *path = path_join(folder, name);
        /* macOS adds that folder to a zip archive. */
        if (is_folder(path) && strcmp(name, "__MACOSX") != 0) {
            is_valid = add_class_folder(path, name, images, labels);
        } else if (!is_folder(path) && is_image(path)) {
            return refuse(
                "%s is in no class's subfolder; move it, or give the labels with --target", path);
        }
    }
    return is_valid && (images->count > 0 || refuse("%s has no subfolders of images", folder));
}

void compose_names(text_list *names)
{
    const text_list given = *names;
    *names = (text_list){0};
    for (size_t index = 0; index < given.count; index++) {
        text_list_add(names, composed_text(given.items[index]));
    }
}

typedef struct numbered_name {
    const char *name;
    int64_t number;
} numbered_name;

static int compare_names(const void *first, const void *second)
{
    return strverscmp(((const numbered_name *)first)->name, ((const numbered_name *)second)->name);
}

static numbered_name *sort_names(const text_list *names)
{
    numbered_name *sorted = scratch_allocate(names->count, sizeof *sorted);
    for (size_t index = 0; index < names->count; index++) {
        sorted[index] = (numbered_name){names->items[index], (int64_t)index};
    }
    qsort(sorted, names->count, sizeof *sorted, compare_names);
    return sorted;
}

static const numbered_name *find_name(const numbered_name *sorted, size_t count, const char *name)
{
    return bsearch(&(numbered_name){.name = name}, sorted, count, sizeof *sorted, compare_names);
}

text_list classes_among(const text_list *labels, const text_list *known)
{
    const numbered_name *sorted = sort_names(labels);
    const numbered_name *sorted_known = sort_names(known);
    text_list classes = {0};
    bool are_known = true;
    for (size_t index = 0; index < labels->count; index++) {
        if (index == 0 || strcmp(sorted[index].name, sorted[index - 1].name) != 0) {
            text_list_add(&classes, sorted[index].name);
            are_known &= find_name(sorted_known, known->count, sorted[index].name) != NULL;
        }
    }
    return are_known ? *known : classes;
}

static bool check_name(const char *name, size_t index)
{
    if (!name[0]) {
        return refuse("sample %zu has no class", index + 1);
    }
    return (is_utf8(name) && !strpbrk(name, "\r\n")) ||
           refuse("the class \"%s\" is not one line of UTF-8", name);
}

bool number_labels(const text_list *labels, const text_list *classes, onr_tensor **numbers)
{
    if (!succeeded(
            onr_tensor_create(ONR_TYPE_INT64, 1, &(int64_t){(int64_t)labels->count}, numbers))) {
        return false;
    }
    const numbered_name *sorted = sort_names(classes);
    int64_t *elements = onr_tensor_mutable_data(*numbers);
    for (size_t index = 0; index < labels->count; index++) {
        const char *label = labels->items[index];
        const numbered_name *found = find_name(sorted, classes->count, label);
        if (!check_name(label, index)) {
            return false;
        }
        if (!found) {
            return refuse("\"%s\" is not among the %s%s", label, classes_text(classes),
                          suggest(label, classes));
        }
        elements[index] = found->number;
    }
    return true;
}

const char *classes_text(const text_list *classes)
{
    return text_format("%zu class%s (%s)", classes->count, classes->count == 1 ? "" : "es",
                       names_text(classes));
}
