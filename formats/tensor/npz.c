/* NumPy's .npz files: zip archives of .npy files, stored or deflated. A deflated array is held to
 * gzip_size_limit(). */
#include <string.h>

#include "base/error.h"
#include "formats/tensor/bundle.h"

static bool matches(const storage *bytes)
{
    /* An archive begins with its first member, or if it has none with its closing record. */
    return bytes->size >= 4 &&
           (memcmp(bytes->bytes, "PK\3\4", 4) == 0 || memcmp(bytes->bytes, "PK\5\6", 4) == 0);
}

#ifdef HAVE_LIBZIP

#include <zip.h>

#include "base/memory.h"
#include "base/os/shared_library.h"
#include "base/text.h"
#include "formats/gzip.h"
#include "formats/tensor/npy.h"

static const char extension[] = ".npy";

/* ---- libzip ---- */

/* It is loaded with the first archive. Linking it would bring OpenSSL into every process, at a cost
 * of over a millisecond and 2 MB. */
/* clang-format off */
#define LIBZIP_FUNCTIONS(X) \
    X(zip_source_buffer_create) X(zip_source_free) X(zip_open_from_source) X(zip_discard) X(zip_strerror) \
    X(zip_get_num_entries) X(zip_get_name) X(zip_stat_index) \
    X(zip_fopen_index) X(zip_fread) X(zip_fclose) X(zip_file_strerror) \
    X(zip_source_buffer_fragment) X(zip_file_add) X(zip_set_file_compression) X(zip_close) \
    X(zip_source_keep) X(zip_source_open) X(zip_source_read) X(zip_source_close)
/* clang-format on */

/* Debian 12 has the same interface under the older number. */
SHARED_LIBRARY(libzip, LIBZIP_FUNCTIONS, "libzip.so.5", "libzip.so.4");

static onr_status open_archive(const void *bytes, size_t size, int flags, zip_source_t **source,
                               zip_t **archive)
{
    onr_status status = library_require(&libzip_library, ".npz archives need libzip");
    if (status != ONR_OK) {
        return status;
    }
    *source = libzip.zip_source_buffer_create(bytes, size, 0, NULL);
    if (!*source) {
        return fail_memory();
    }
    *archive = libzip.zip_open_from_source(*source, flags, NULL);
    if (!*archive) {
        libzip.zip_source_free(*source);
        return fail(ONR_ERROR_FORMAT,
                    "the .npz archive is truncated or damaged: it has no valid list of contents");
    }
    return ONR_OK;
}

/* ---- Reading ---- */

static onr_status open_file(onr_bundle *bundle)
{
    zip_source_t *source = NULL;
    zip_t *archive = NULL;
    onr_status status =
        open_archive(bundle->file->bytes, bundle->file->size, ZIP_RDONLY, &source, &archive);
    bundle->reader = archive;
    const zip_int64_t count = archive ? libzip.zip_get_num_entries(archive, 0) : 0;
    for (zip_uint64_t index = 0; status == ONR_OK && (zip_int64_t)index < count; index++) {
        const char *member = libzip.zip_get_name(archive, index, ZIP_FL_ENC_RAW);
        const char *dot = member ? strrchr(member, '.') : NULL;
        if (dot && strcmp(dot, extension) == 0) {
            status = bundle_add(bundle, member, (size_t)(dot - member), &index, sizeof index);
        }
    }
    return status == ONR_OK && bundle->entries.count == 0
               ? fail(ONR_ERROR_FORMAT, "the zip archive holds no .npy arrays")
               : status;
}

static void close_file(onr_bundle *bundle)
{
    libzip.zip_discard(bundle->reader);
}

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

static onr_status read_member(const onr_bundle *bundle, const void *place, onr_tensor **tensor)
{
    zip_t *archive = bundle->reader;
    const storage *file = bundle->file;
    const zip_uint64_t index = *(const zip_uint64_t *)place;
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

/* ---- Writing ---- */

/* libzip reads the encoded bytes only when the archive is closed. */
static onr_status add_member(zip_t *archive, const char *name, const npy_bytes *encoded)
{
    text member = {0};
    text_print(&member, "%s%s", name, extension);
    if (member.has_failed) {
        text_free(&member);
        return fail_memory();
    }
    const zip_buffer_fragment_t fragments[] = {
        {(zip_uint8_t *)encoded->header.bytes.items, encoded->header.bytes.count},
        {(zip_uint8_t *)encoded->data.bytes, encoded->data.size},
    };
    zip_source_t *source =
        libzip.zip_source_buffer_fragment(archive, fragments, encoded->data.size ? 2 : 1, 0);
    const zip_int64_t index =
        source ? libzip.zip_file_add(archive, text_string(&member), source, ZIP_FL_ENC_GUESS) : -1;
    text_free(&member);
    if (index < 0) {
        libzip.zip_source_free(source);
    }
    return index >= 0 && libzip.zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE,
                                                         0) == 0
               ? ONR_OK
               : fail(ONR_ERROR_MEMORY, "%s", libzip.zip_strerror(archive));
}

static onr_status drain(zip_source_t *source, text *out)
{
    if (libzip.zip_source_open(source) != 0) {
        return fail_memory();
    }
    char block[16384];
    zip_int64_t count = 0;
    while ((count = libzip.zip_source_read(source, block, sizeof block)) > 0) {
        text_append(out, block, (size_t)count);
    }
    (void)libzip.zip_source_close(source);
    return count < 0 || out->has_failed ? fail_memory() : ONR_OK;
}

static onr_status pack(const onr_tensor *const *tensors, const char *const *names, size_t count,
                       npy_bytes *encoded, text *out)
{
    zip_source_t *source = NULL;
    zip_t *archive = NULL;
    onr_status status = open_archive(NULL, 0, ZIP_TRUNCATE, &source, &archive);
    if (status != ONR_OK) {
        return status;
    }
    libzip.zip_source_keep(source);
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        status = npy_encode(tensors[i], &encoded[i]);
        status = status == ONR_OK ? add_member(archive, names[i], &encoded[i])
                                  : fail_within(status, "\"%s\"", names[i]);
    }
    if (status == ONR_OK && libzip.zip_close(archive) != 0) {
        status = fail(ONR_ERROR_MEMORY, "%s", libzip.zip_strerror(archive));
    }
    if (status == ONR_OK) {
        status = drain(source, out);
    } else {
        libzip.zip_discard(archive);
    }
    libzip.zip_source_free(source);
    return status;
}

static onr_status write_file(const onr_tensor *const *tensors, const char *const *names,
                             size_t count, const char *path)
{
    npy_bytes *encoded = memory_allocate(count, sizeof *encoded);
    text whole = {0};
    onr_status status = encoded ? pack(tensors, names, count, encoded, &whole) : fail_memory();
    status = status == ONR_OK
                 ? file_write(path, &(file_part){whole.bytes.items, .size = whole.bytes.count}, 1)
                 : fail_within(status, "cannot write %s", path);
    for (size_t i = 0; encoded && i < count; i++) {
        npy_bytes_free(&encoded[i]);
    }
    memory_free(encoded);
    text_free(&whole);
    return status;
}

const bundle_format npz_format = {matches, open_file, read_member, close_file, write_file};

#else

static onr_status open_file(onr_bundle *bundle)
{
    (void)bundle;
    return fail(ONR_ERROR_UNSUPPORTED,
                "this build has no .npz archives: it was made without libzip");
}

static onr_status write_file(const onr_tensor *const *tensors, const char *const *names,
                             size_t count, const char *path)
{
    (void)tensors;
    (void)names;
    (void)count;
    return fail(ONR_ERROR_UNSUPPORTED, "cannot write %s: this build was made without libzip", path);
}

const bundle_format npz_format = {matches, open_file, NULL, NULL, write_file};

#endif
