#include "cli/validate/manifest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cli/folders.h"
#include "cli/messages.h"
#include "cli/output/report.h"
#include "cli/validate/case_files.h"

enum {
    SUM_BYTES = 32,
    SUM_DIGITS = 2 * SUM_BYTES
};

/* ---- SHA-256 ---- */

#ifdef HAVE_NETTLE

#include <nettle/sha2.h>

#include "base/os/shared_library.h"

#define NETTLE_FUNCTIONS(X) X(nettle_sha256_init) X(nettle_sha256_update) X(nettle_sha256_digest)
SHARED_LIBRARY(nettle, NETTLE_FUNCTIONS, "libnettle.so.8");

static bool sum_stream(FILE *file, unsigned char sum[SUM_BYTES])
{
    if (!succeeded(library_require(&nettle_library, "checksums need Nettle"))) {
        return false;
    }
    struct sha256_ctx state;
    unsigned char block[1 << 16];
    nettle.nettle_sha256_init(&state);
    for (size_t size = 0; (size = fread(block, 1, sizeof block, file)) > 0;) {
        nettle.nettle_sha256_update(&state, size, block);
    }
    nettle.nettle_sha256_digest(&state, SUM_BYTES, sum);
    return !ferror(file) || refuse("cannot read it: %s", strerror(errno));
}

#else

static bool sum_stream(FILE *file, unsigned char sum[SUM_BYTES])
{
    (void)file;
    memset(sum, 0, SUM_BYTES);
    failure_set(ONR_ERROR_UNSUPPORTED,
                "this build was made without Nettle, so it has no checksums");
    return false;
}

#endif

static bool sum_file(const char *path, char digits[SUM_DIGITS + 1])
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return refuse("cannot read it: %s", strerror(errno));
    }
    unsigned char sum[SUM_BYTES];
    const bool is_summed = sum_stream(file, sum);
    (void)fclose(file);
    for (size_t index = 0; is_summed && index < SUM_BYTES; index++) {
        (void)snprintf(digits + 2 * index, 3, "%02x", sum[index]);
    }
    return is_summed;
}

/* ---- Entries ---- */

/* An entry lists a bare model, and an archive of it with its data. */
typedef struct listed_file {
    const char *path;
    const char *sum;
    const json_t *size;
} listed_file;

static listed_file file_of_entry(const json_t *entry, bool is_archive)
{
    const json_t *facts = json_object_get(entry, "metadata");
    const json_t *path = is_archive ? json_object_get(facts, "model_with_data_path")
                                    : json_object_get(entry, "model_path");
    const json_t *sum = json_object_get(facts, is_archive ? "model_with_data_sha" : "model_sha");
    return (listed_file){
        json_string_value(path), json_string_value(sum),
        json_object_get(facts, is_archive ? "model_with_data_bytes" : "model_bytes")};
}

static bool verify(const char *path, listed_file listed, const char *manifest)
{
    struct stat facts;
    char digits[SUM_DIGITS + 1];
    if (is_lfs_pointer(path)) {
        return refuse("%s is a Git LFS pointer; run `git lfs pull`", path);
    }
    if (json_is_integer(listed.size) && stat(path, &facts) == 0 &&
        facts.st_size != json_integer_value(listed.size)) {
        return refuse("%s has %lld bytes, but %s says %lld", path, (long long)facts.st_size,
                      manifest, (long long)json_integer_value(listed.size));
    }
    return !listed.sum || ((sum_file(path, digits) || refuse_within(path)) &&
                           (strcasecmp(digits, listed.sum) == 0 ||
                            refuse("%s has the SHA-256 checksum %s, but %s says %s", path, digits,
                                   manifest, listed.sum)));
}

/* Python's onnx.hub stores a download with its checksum before its name. */
static bool has_listed_name(const char *path, listed_file listed)
{
    return listed.path &&
           (strcmp(basename(path), basename(listed.path)) == 0 ||
            (listed.sum &&
             strcmp(basename(path), text_format("%s_%s", listed.sum, basename(listed.path))) == 0));
}

/* Sets the file's number: twice its entry's, plus one for an archive. A file that is not where the
 * manifest has it may be matched by its name, if no other has that. */
static bool find_entry(const json_t *entries, const char *manifest, const char *path,
                       bool may_match_by_name, size_t *found)
{
    size_t name_matches = 0;
    for (size_t number = 0; number < 2 * json_array_size(entries); number++) {
        const listed_file listed = file_of_entry(json_array_get(entries, number / 2), number % 2);
        if (!has_listed_name(path, listed)) {
            continue;
        }
        *found = number;
        name_matches++;
        if (is_same_file(path, path_join(folder_of(manifest), listed.path))) {
            return true;
        }
    }
    return may_match_by_name && name_matches == 1;
}

static bool check_entries(const json_t *entries, const char *manifest, const char *path,
                          bool is_given, bool *is_listed)
{
    size_t number = 0;
    *is_listed = find_entry(entries, manifest, path, is_given, &number);
    if (!*is_listed) {
        return true;
    }
    const json_t *entry = json_array_get(entries, number / 2);
    const listed_file bare = file_of_entry(entry, false);
    const char *beside = bare.path ? path_join(folder_of(path), basename(bare.path)) : "";
    /* A bare model has no data, so it is checked with its archive's case, if it has been fetched.
     */
    const bool has_bare = number % 2 && access(beside, F_OK) == 0 && !is_lfs_pointer(beside);
    return verify(path, file_of_entry(entry, number % 2), manifest) &&
           (!has_bare || verify(beside, bare, manifest));
}

/* ---- The manifest ---- */

static const char *find_above(const char *path)
{
    char *folder = realpath(folder_of(path), NULL);
    const char *found = NULL;
    for (char *end = folder ? strchr(folder, '\0') : NULL; end && !found;
         end = strrchr(folder, '/')) {
        *end = '\0';
        const char *candidate = text_format("%s/ONNX_HUB_MANIFEST.json", folder);
        found = access(candidate, F_OK) == 0 ? candidate : NULL;
    }
    free(folder);
    return found;
}

static bool load(const char *manifest, json_t **entries)
{
    char *text = NULL;
    return case_files_load_text(manifest, &text) &&
           ((report_parse(text, entries) &&
             (json_is_array(*entries) || refuse("it is not a list of models"))) ||
            refuse_within(manifest));
}

bool manifest_check_form(const char *given)
{
    json_t *entries = NULL;
    const bool is_valid = load(given, &entries);
    json_decref(entries);
    return is_valid;
}

const char *manifest_locate(const char *given, const char *path)
{
    return given ? given : find_above(path);
}

bool manifest_check(const char *given, const char *path, bool *is_listed)
{
    const char *manifest = manifest_locate(given, path);
    json_t *entries = NULL;
    *is_listed = false;
    const bool is_valid =
        !manifest || (load(manifest, &entries) &&
                      check_entries(entries, manifest, path, given != NULL, is_listed));
    json_decref(entries);
    if (is_valid && given && !*is_listed) {
        note("%s is not listed in %s, so it has no checksum", path, given);
    }
    return is_valid;
}
