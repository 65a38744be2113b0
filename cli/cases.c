#include "cli/cases.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/folders.h"
#include "cli/messages.h"

/* A folder being searched, and those around it, which a link may lead back to. */
typedef struct search {
    const char *folder;
    const char *name; /* "" at the top. */
    struct stat identity;
    const struct search *outer;
} search;

static const char *folder_name(const char *folder)
{
    const char *name = basename(folder);
    if (name[0] && name[0] != '.') {
        return name;
    }
    char *resolved = realpath(folder, NULL);
    name = text_format("%s", resolved ? basename(resolved) : folder);
    free(resolved);
    return name;
}

static bool is_standard_name(const char *file)
{
    return strcmp(file, "model.onnx") == 0 || strcmp(file, "model.onnx.gz") == 0;
}

static void add_case(case_list *cases, const search *place, const char *file)
{
    const char *name = place->name[0] ? place->name : folder_name(place->folder);
    cases->items = scratch_extend(cases->items, cases->count, sizeof *cases->items);
    cases->items[cases->count++] = (test_case){
        .name = is_standard_name(file) ? name : path_join(place->name, file),
        .folder = place->folder,
        .model_path = path_join(place->folder, file),
    };
}

static bool is_data_set(const char *name)
{
    return is_numbered(name, "test_data_set_", "");
}

/* model.onnx if it is there, since other files beside it are usually derived from it. */
static void add_models(case_list *cases, const search *place, const text_list *names)
{
    text_list models = {0};
    bool has_data = false;
    for (size_t index = 0; index < names->count; index++) {
        const char *name = names->items[index];
        has_data = has_data || is_data_set(name);
        if ((fnmatch("*.onnx", name, 0) != 0 && fnmatch("*.onnx.gz", name, 0) != 0) ||
            is_folder(path_join(place->folder, name))) {
            continue;
        }
        if (is_standard_name(name)) {
            add_case(cases, place, name);
            return;
        }
        text_list_add(&models, name);
    }
    if (has_data && models.count == 0) {
        text_list_add(&models, "model.onnx");
    }
    for (size_t index = 0; index < models.count; index++) {
        add_case(cases, place, models.items[index]);
    }
}

static bool leads_back(const search *place)
{
    for (const search *outer = place->outer; outer; outer = outer->outer) {
        if (outer->identity.st_dev == place->identity.st_dev &&
            outer->identity.st_ino == place->identity.st_ino) {
            return true;
        }
    }
    return false;
}

static bool search_folder(case_list *cases, const search *place)
{
    text_list names = {0};
    if (!list_folder(place->folder, &names)) {
        return false;
    }
    add_models(cases, place, &names);
    for (size_t index = 0; index < names.count; index++) {
        const char *name = names.items[index];
        search inner = {.folder = path_join(place->folder, name),
                        .name = path_join(place->name, name),
                        .outer = place};
        if (!is_data_set(name) && stat(inner.folder, &inner.identity) == 0 &&
            S_ISDIR(inner.identity.st_mode) && !leads_back(&inner) &&
            !search_folder(cases, &inner)) {
            return false;
        }
    }
    return true;
}

bool cases_find(const char *path, case_list *cases)
{
    search top = {.folder = path, .name = ""};
    if (stat(path, &top.identity) != 0) {
        return refuse("cannot read %s: %s", path, strerror(errno));
    }
    if (!S_ISDIR(top.identity.st_mode)) {
        const char *file = basename(path);
        int length = (int)(file - path);
        top.folder = length ? text_format("%.*s", length > 1 ? length - 1 : 1, path) : ".";
        add_case(cases, &top, file);
        return true;
    }
    size_t earlier = cases->count;
    return search_folder(cases, &top) &&
           (cases->count > earlier ||
            refuse("%s has no cases; a case is a folder with model.onnx and test_data_set_0",
                   path));
}
