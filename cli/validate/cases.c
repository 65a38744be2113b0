#include "cli/validate/cases.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/folders.h"
#include "cli/job.h"
#include "cli/validate/archive.h"
#include "cli/validate/case_files.h"

typedef struct search {
    folder_trail trail;
    const char *name; /* "" at the top. */
    bool is_in_archive;
    int depth;
} search;

size_t model_extension_length(const char *name)
{
    if (has_extension(name, ".onnx.gz")) {
        return strlen(".onnx.gz");
    }
    return has_extension(name, ".onnx") ? strlen(".onnx") : 0;
}

static bool is_data_set(const char *name)
{
    return is_numbered(name, "test_data_set_", "") || is_numbered(name, "test_data_", ".npz");
}

bool list_data_sets(const char *folder, text_list *paths)
{
    return case_files_list_numbered(folder, "test_data_set_", "", paths) &&
           case_files_list_numbered(folder, "test_data_", ".npz", paths);
}

/* ---- One folder ---- */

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

static void add_case(case_list *cases, const search *place, const char *file)
{
    const char *folder = place->trail.folder;
    const bool is_standard = strcmp(file, "model.onnx") == 0 || strcmp(file, "model.onnx.gz") == 0;
    const char *name = place->name[0] ? place->name : folder_name(folder);
    cases->items = scratch_extend(cases->items, cases->count, sizeof *cases->items);
    cases->items[cases->count++] = (test_case){
        .name = is_standard ? name : path_join(place->name, file),
        .folder = folder,
        .path = path_join(folder, file),
        .is_archive = archive_extension_length(file) > 0,
    };
}

/* The ONNX Model Zoo keeps each model twice: bare, and in an archive with its data. */
static bool has_archive_beside(const text_list *names, const char *model)
{
    const size_t stem = strlen(model) - model_extension_length(model);
    for (size_t index = 0; index < names->count; index++) {
        const char *name = names->items[index];
        const size_t extension = archive_extension_length(name);
        if (extension > 0 && strlen(name) == stem + extension && strncmp(name, model, stem) == 0) {
            return true;
        }
    }
    return false;
}

static void add_files(case_list *cases, const search *place, const text_list *names)
{
    bool has_data = false;
    for (size_t index = 0; index < names->count; index++) {
        has_data |= is_data_set(names->items[index]);
    }
    bool has_model = false;
    for (size_t index = 0; index < names->count; index++) {
        const char *name = names->items[index];
        const bool is_model =
            model_extension_length(name) > 0 && (has_data || !has_archive_beside(names, name));
        const bool is_archive = !place->is_in_archive && archive_extension_length(name) > 0;
        if ((is_model || is_archive) &&
            !case_files_has_folder(path_join(place->trail.folder, name))) {
            add_case(cases, place, name);
            has_model |= is_model;
        }
    }
    if (has_data && !has_model) {
        add_case(cases, place, "model.onnx");
    }
}

/* ---- Searching ---- */

/* What some programs leave when they pack or unpack: copies of the names, with other contents. */
static bool is_packing_artifact(const char *name)
{
    return strcmp(name, "__MACOSX") == 0 || strncmp(name, "PaxHeader", strlen("PaxHeader")) == 0;
}

static bool search_folder(case_list *cases, search *place)
{
    const int deepest = 200;
    const char *folder = place->trail.folder;
    text_list names = {0};
    if (place->depth > deepest) {
        return refuse("folders are nested more than %d deep", deepest);
    }
    bool is_valid = is_link_cycle(&place->trail) || case_files_list(folder, &names);
    add_files(cases, place, &names);
    for (size_t index = 0; is_valid && index < names.count; index++) {
        const char *name = names.items[index];
        search inner = {{.folder = path_join(folder, name), .outer = &place->trail},
                        path_join(place->name, name),
                        place->is_in_archive,
                        place->depth + 1};
        is_valid = is_data_set(name) || is_packing_artifact(name) ||
                   !case_files_has_folder(inner.trail.folder) || search_folder(cases, &inner);
    }
    return is_valid;
}

static void add_named_file(const char *path, case_list *cases)
{
    const char *folder = names_builtin(path) ? "" : folder_of(path);
    add_case(cases, &(search){{.folder = folder}, .name = ""}, basename(path));
}

bool cases_find(const char *path, case_list *cases)
{
    if (!names_builtin(path) && access(path, F_OK) != 0) {
        return refuse("cannot read %s: %s", path, strerror(errno));
    }
    if (!is_folder(path)) {
        add_named_file(path, cases);
        return true;
    }
    const size_t earlier = cases->count;
    return search_folder(cases, &(search){{.folder = path}, .name = ""}) &&
           (cases->count > earlier ||
            refuse("%s has no cases; a case is a folder with model.onnx and test_data_set_0, or an "
                   "archive of one",
                   path));
}

bool cases_find_in_archive(const test_case *archive, case_list *cases)
{
    return search_folder(cases, &(search){{.folder = archive->path}, archive->name, true, 0});
}

/* ---- Choosing by name ---- */

static bool matches_part(const char *pattern, const char *part)
{
    const size_t extension = model_extension_length(part) + archive_extension_length(part);
    const char *stem = text_format("%.*s", (int)(strlen(part) - extension), part);
    return fnmatch(pattern, part, 0) == 0 || fnmatch(pattern, stem, 0) == 0 ||
           fnmatch(text_format("test_%s", pattern), stem, 0) == 0;
}

bool is_chosen(const char *name, const text_list *patterns)
{
    bool is_matched = patterns->count == 0;
    for (size_t index = 0; !is_matched && index < patterns->count; index++) {
        const char *pattern = patterns->items[index];
        is_matched = strcmp(pattern, name) == 0 || fnmatch(pattern, name, FNM_LEADING_DIR) == 0;
        for (char *rest = text_format("%s", name); !is_matched && rest;) {
            is_matched = matches_part(pattern, strsep(&rest, "/"));
        }
    }
    return is_matched;
}
