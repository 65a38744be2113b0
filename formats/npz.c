#include "formats/npz.h"

#include <string.h>

#include "base/error.h"

bool npz_matches(const storage *bytes)
{
    /* An archive begins with its first member, or if it has none with its closing record. */
    return bytes->size >= 4 &&
           (memcmp(bytes->bytes, "PK\3\4", 4) == 0 || memcmp(bytes->bytes, "PK\5\6", 4) == 0);
}

#ifdef HAVE_MINIZIP

#include <unzip.h>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/gzip.h"
#include "formats/npy.h"

enum {
    NAME_SIZE = 1024,
    MOST_NAMES_LISTED = 20,
    ENCRYPTED_FLAG = 1,
    METHOD_STORED = 0,
    /* minizip counts in 32 bits. */
    LARGEST_STEP = 1 << 30
};

static const char extension[] = ".npy";

/* ---- The archive's bytes, as the file that minizip reads ---- */

typedef struct cursor {
    const storage *file;
    size_t position;
} cursor;

static void *open_cursor(void *source, const void *path, int mode)
{
    (void)path;
    (void)mode;
    return source;
}

static uLong read_cursor(void *unused, void *source, void *target, uLong size)
{
    (void)unused;
    cursor *at = source;
    size_t rest = at->file->size - at->position;
    size_t count = size < rest ? size : rest;
    memcpy(target, at->file->bytes + at->position, count);
    at->position += count;
    return count;
}

static ZPOS64_T tell_cursor(void *unused, void *source)
{
    (void)unused;
    return ((cursor *)source)->position;
}

static long seek_cursor(void *unused, void *source, ZPOS64_T offset, int origin)
{
    (void)unused;
    cursor *at = source;
    size_t base = origin == ZLIB_FILEFUNC_SEEK_END ? at->file->size : 0;
    base = origin == ZLIB_FILEFUNC_SEEK_CUR ? at->position : base;
    if (offset > at->file->size - base) {
        return -1;
    }
    at->position = base + offset;
    return 0;
}

/* Memory needs no closing, and has no errors to report. */
static int succeed(void *unused, void *source)
{
    (void)unused;
    (void)source;
    return 0;
}

/* ---- Finding an array ---- */

typedef struct member {
    unz_file_info64 facts;
    unz64_file_pos place;
    char name[NAME_SIZE]; /* Without the extension. */
    bool is_array;
} member;

static onr_status fail_for_damage(const char *part)
{
    return fail(ONR_ERROR_FORMAT, "the .npz archive is damaged: %s", part);
}

static bool describe_member(unzFile archive, member *entry)
{
    memset(entry, 0, sizeof *entry);
    if (unzGetCurrentFileInfo64(archive, &entry->facts, entry->name, NAME_SIZE - 1, NULL, 0, NULL,
                                0) != UNZ_OK ||
        unzGetFilePos64(archive, &entry->place) != UNZ_OK) {
        return false;
    }
    char *dot = strrchr(entry->name, '.');
    entry->is_array = dot && strcmp(dot, extension) == 0;
    if (entry->is_array) {
        *dot = '\0';
    }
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

/* Of two arrays with one name the later counts, as in NumPy. */
static onr_status find_array(unzFile archive, const char *name, member *found)
{
    text names = {0};
    size_t array_count = 0;
    unz_global_info64 totals = {0};
    bool is_sound = unzGetGlobalInfo64(archive, &totals) == UNZ_OK;
    for (ZPOS64_T index = 0; is_sound && index < totals.number_entry; index++) {
        member entry;
        is_sound = (index ? unzGoToNextFile(archive) : unzGoToFirstFile(archive)) == UNZ_OK &&
                   describe_member(archive, &entry);
        if (is_sound && entry.is_array) {
            list_name(&names, array_count++, entry.name);
            if (!name || strcmp(name, entry.name) == 0) {
                *found = entry;
            }
        }
    }
    onr_status status = ONR_OK;
    if (!is_sound) {
        status = fail_for_damage("its list of contents cannot be read");
    } else if (!found->is_array || (!name && array_count > 1)) {
        status = fail_to_choose(name, array_count, &names);
    }
    text_free(&names);
    return status;
}

/* ---- Reading it ---- */

static onr_status check_sum(const member *entry, const unsigned char *bytes, size_t size)
{
    return crc32_z(0, bytes, size) == entry->facts.crc
               ? ONR_OK
               : fail_for_damage("the array's checksum is wrong");
}

static onr_status read_stored(unzFile archive, const member *entry, storage *file,
                              onr_tensor **tensor)
{
    ZPOS64_T start = unzGetCurrentFileZStreamPos64(archive);
    ZPOS64_T size = entry->facts.uncompressed_size;
    if (start > file->size || size > file->size - start) {
        return fail_for_damage("the array runs past the end of the file");
    }
    onr_status status = check_sum(entry, file->bytes + start, size);
    return status == ONR_OK ? npy_read_part(file, start, size, tensor) : status;
}

static onr_status read_deflated(unzFile archive, const member *entry, const storage *file,
                                onr_tensor **tensor)
{
    if (entry->facts.compressed_size > file->size) {
        return fail_for_damage("the array runs past the end of the file");
    }
    size_t limit = gzip_size_limit(entry->facts.compressed_size);
    if (entry->facts.uncompressed_size > limit) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "it inflates past the limit of %zu MiB for its compressed size; if you trust "
                    "it, save it with numpy.savez, or unpack it with unzip",
                    limit >> 20);
    }
    storage *plain = NULL;
    onr_status status = storage_create(entry->facts.uncompressed_size, &plain);
    for (size_t done = 0; status == ONR_OK && done < plain->size;) {
        unsigned wanted = (unsigned)smaller((int64_t)(plain->size - done), LARGEST_STEP);
        int count = unzReadCurrentFile(archive, plain->bytes + done, wanted);
        if (count <= 0) {
            status = count == Z_MEM_ERROR ? fail_memory()
                                          : fail_for_damage("the array cannot be inflated");
        }
        done += (size_t)larger(count, 0);
    }
    if (status == ONR_OK && unzCloseCurrentFile(archive) != UNZ_OK) {
        status = fail_for_damage("the array's checksum is wrong");
    }
    if (status == ONR_OK) {
        status = npy_read(plain, tensor);
    }
    storage_release(plain);
    return status;
}

static onr_status read_member(unzFile archive, const member *entry, storage *file,
                              onr_tensor **tensor)
{
    uLong method = entry->facts.compression_method;
    if (entry->facts.flag & ENCRYPTED_FLAG) {
        return fail(ONR_ERROR_UNSUPPORTED, "it is encrypted; unpack it with unzip");
    }
    if (method != METHOD_STORED && method != Z_DEFLATED) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "it is compressed by method %lu, and only NumPy's deflate can be read", method);
    }
    if (unzGoToFilePos64(archive, &entry->place) != UNZ_OK ||
        unzOpenCurrentFile(archive) != UNZ_OK) {
        return fail_for_damage("the array is not where the list of contents says");
    }
    return method == METHOD_STORED ? read_stored(archive, entry, file, tensor)
                                   : read_deflated(archive, entry, file, tensor);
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

onr_status npz_read(storage *bytes, const char *name, onr_tensor **tensor)
{
    *tensor = NULL;
    cursor at = {.file = bytes};
    zlib_filefunc64_def functions = {
        .zopen64_file = open_cursor,
        .zread_file = read_cursor,
        .ztell64_file = tell_cursor,
        .zseek64_file = seek_cursor,
        .zclose_file = succeed,
        .zerror_file = succeed,
        .opaque = &at,
    };
    if (bytes->size >= 4 && bytes->bytes[2] == '\5') {
        return fail_to_choose(name, 0, NULL);
    }
    unzFile archive = unzOpen2_64("", &functions);
    if (!archive) {
        return fail(ONR_ERROR_FORMAT,
                    "the .npz archive is truncated or damaged: it has no list of contents");
    }
    member entry = {0};
    onr_status status = find_array(archive, name, &entry);
    if (status == ONR_OK) {
        status = read_member(archive, &entry, bytes, tensor);
        status = status == ONR_OK ? give_name(entry.name, tensor)
                                  : fail_within(status, "array \"%s\"", entry.name);
    }
    (void)unzClose(archive);
    return status;
}

#else

onr_status npz_read(storage *bytes, const char *name, onr_tensor **tensor)
{
    (void)bytes;
    (void)name;
    *tensor = NULL;
    return fail(ONR_ERROR_UNSUPPORTED,
                "this build cannot read .npz archives: it was made without minizip");
}

#endif
