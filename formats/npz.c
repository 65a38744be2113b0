#include "formats/npz.h"

#include <string.h>

#include "base/error.h"

bool npz_matches(const storage *bytes)
{
    /* An archive begins with its first member, or if it has none with its closing record. */
    return bytes->size >= 4 &&
           (memcmp(bytes->bytes, "PK\3\4", 4) == 0 || memcmp(bytes->bytes, "PK\5\6", 4) == 0);
}

#ifdef HAVE_LIBZIP

#include <zip.h>

#include "base/memory.h"
#include "base/text.h"
#include "formats/gzip.h"
#include "formats/loaded_library.h"
#include "formats/npy.h"

enum {
    MOST_NAMES_LISTED = 20
};

static const char extension[] = ".npy";

/* ---- libzip ---- */

/* It is loaded with the first archive. Linking it would bring OpenSSL into every process, at a cost
 * of over a millisecond and 2 MB. */
/* clang-format off */
#define LIBZIP_FUNCTIONS(X) \
    X(zip_source_buffer_create) X(zip_source_free) X(zip_open_from_source) X(zip_discard) X(zip_strerror) \
    X(zip_get_num_entries) X(zip_get_name) X(zip_stat_index) \
    X(zip_fopen_index) X(zip_fread) X(zip_fclose) X(zip_file_strerror)
/* clang-format on */

/* Debian 12 has the same interface under the older number. */
LOADED_LIBRARY(libzip, LIBZIP_FUNCTIONS, "libzip.so.5", "libzip.so.4");

static onr_status open_archive(const storage *file, zip_t **archive)
{
    onr_status status = library_require(&libzip_library, ".npz archives need libzip");
    if (status != ONR_OK) {
        return status;
    }
    zip_source_t *source = libzip.zip_source_buffer_create(file->bytes, file->size, 0, NULL);
    if (!source) {
        return fail_memory();
    }
    *archive = libzip.zip_open_from_source(source, ZIP_RDONLY, NULL);
    if (!*archive) {
        libzip.zip_source_free(source);
        return fail(ONR_ERROR_FORMAT,
                    "the .npz archive is truncated or damaged: it has no sound list of contents");
    }
    return ONR_OK;
}

/* ---- Finding an array ---- */

/* Sets `name` to the member's, less its extension. False if it is not an array. */
static bool read_array_name(zip_t *archive, zip_uint64_t index, text *name)
{
    const char *member = libzip.zip_get_name(archive, index, ZIP_FL_ENC_RAW);
    const char *dot = member ? strrchr(member, '.') : NULL;
    if (!dot || strcmp(dot, extension) != 0) {
        return false;
    }
    text_clear(name);
    text_append(name, member, (size_t)(dot - member));
    return true;
}

static void list_name(text *names, size_t index, const char *name)
{
    if (index < MOST_NAMES_LISTED) {
        text_print(names, "%s", index ? ", " : "");
        text_quote(names, name);
    } else if (index == MOST_NAMES_LISTED) {
        text_print(names, ", ...");
    }
}

static onr_status fail_to_choose(const char *name, size_t array_count, const text *names)
{
    if (array_count == 0) {
        return fail(ONR_ERROR_FORMAT, "the zip archive holds no .npy arrays");
    }
    if (!name) {
        return fail(ONR_ERROR_ARGUMENT, "the archive holds %zu arrays, so one must be named: %s",
                    array_count, text_string(names));
    }
    return fail(ONR_ERROR_ARGUMENT, "the archive has no array \"%s\"; it has %s", name,
                text_string(names));
}

/* Of two arrays with one name the later counts, as in NumPy. `name` is left as the found one's. */
static onr_status find_array(zip_t *archive, const char *wanted, zip_uint64_t *found, text *name)
{
    text names = {0};
    size_t array_count = 0;
    bool is_found = false;
    zip_int64_t member_count = libzip.zip_get_num_entries(archive, 0);
    for (zip_uint64_t index = 0; (zip_int64_t)index < member_count; index++) {
        if (!read_array_name(archive, index, name)) {
            continue;
        }
        list_name(&names, array_count++, text_string(name));
        if (!wanted || strcmp(wanted, text_string(name)) == 0) {
            *found = index;
            is_found = true;
        }
    }
    bool is_chosen =
        is_found && (wanted || array_count == 1) && read_array_name(archive, *found, name);
    onr_status status = is_chosen ? ONR_OK : fail_to_choose(wanted, array_count, &names);
    text_free(&names);
    return name->has_failed ? fail_memory() : status;
}

/* ---- Reading it ---- */

static onr_status fail_for_damage(const char *cause)
{
    return fail(ONR_ERROR_FORMAT, "the .npz archive is damaged: %s", cause);
}

static onr_status check_member(const zip_stat_t *facts, const storage *file)
{
    if (facts->encryption_method != ZIP_EM_NONE) {
        return fail(ONR_ERROR_UNSUPPORTED, "it is encrypted; unpack it with unzip");
    }
    bool is_stored = facts->comp_method == ZIP_CM_STORE;
    if (!is_stored && facts->comp_method != ZIP_CM_DEFLATE) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "it is compressed by method %d, and only NumPy's deflate can be read",
                    facts->comp_method);
    }
    if ((is_stored ? facts->size : facts->comp_size) > file->size) {
        return fail_for_damage("the array runs past the end of the file");
    }
    if (!is_stored && facts->size > gzip_size_limit(facts->comp_size)) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "it inflates past the limit of %zu MiB for its compressed size; if you trust "
                    "it, save it with numpy.savez, or unpack it with unzip",
                    gzip_size_limit(facts->comp_size) >> 20);
    }
    return ONR_OK;
}

static onr_status unpack(zip_file_t *member, const storage *file, storage *plain)
{
    const size_t step = (size_t)16 << 20;
    size_t done = 0;
    zip_int64_t count = 1;
    while (count > 0 && done < plain->size) {
        size_t rest = plain->size - done;
        count = libzip.zip_fread(member, plain->bytes + done, rest < step ? rest : step);
        done += count > 0 ? (size_t)count : 0;
        /* Or else a large array would be resident twice. */
        storage_drop_pages(file, file->bytes, file->size);
    }
    /* The checksum is compared only on reading past the end. */
    char extra = 0;
    count = count > 0 ? libzip.zip_fread(member, &extra, 1) : count;
    if (count < 0) {
        return fail_for_damage(libzip.zip_file_strerror(member));
    }
    return count == 0 && done == plain->size
               ? ONR_OK
               : fail_for_damage("the array is not of the size that the list of contents says");
}

static onr_status read_member(zip_t *archive, zip_uint64_t index, const storage *file,
                              onr_tensor **tensor)
{
    zip_stat_t facts;
    if (libzip.zip_stat_index(archive, index, 0, &facts) != 0) {
        return fail_for_damage(libzip.zip_strerror(archive));
    }
    onr_status status = check_member(&facts, file);
    if (status != ONR_OK) {
        return status;
    }
    zip_file_t *member = libzip.zip_fopen_index(archive, index, 0);
    if (!member) {
        return fail_for_damage(libzip.zip_strerror(archive));
    }
    storage *plain = NULL;
    status = storage_create(facts.size, &plain);
    status = status == ONR_OK ? unpack(member, file, plain) : status;
    status = status == ONR_OK ? npy_read(plain, tensor) : status;
    storage_release(plain);
    (void)libzip.zip_fclose(member);
    return status;
}

static onr_status give_name(const char *name, onr_tensor **tensor)
{
    (*tensor)->name = memory_copy_string(name);
    if ((*tensor)->name) {
        return ONR_OK;
    }
    onr_tensor_release(*tensor);
    *tensor = NULL;
    return fail_memory();
}

onr_status npz_read(const storage *bytes, const char *name, onr_tensor **tensor)
{
    *tensor = NULL;
    zip_t *archive = NULL;
    onr_status status = open_archive(bytes, &archive);
    if (status != ONR_OK) {
        return status;
    }
    zip_uint64_t index = 0;
    text found = {0};
    status = find_array(archive, name, &index, &found);
    if (status == ONR_OK) {
        status = read_member(archive, index, bytes, tensor);
        status = status == ONR_OK ? give_name(text_string(&found), tensor)
                                  : fail_within(status, "array \"%s\"", text_string(&found));
    }
    text_free(&found);
    libzip.zip_discard(archive);
    return status;
}

#else

onr_status npz_read(const storage *bytes, const char *name, onr_tensor **tensor)
{
    (void)bytes;
    (void)name;
    *tensor = NULL;
    return fail(ONR_ERROR_UNSUPPORTED,
                "this build cannot read .npz archives: it was made without libzip");
}

#endif
