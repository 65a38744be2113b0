#include "cli/validate/archive.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "cli/folders.h"
#include "cli/messages.h"

size_t archive_extension_length(const char *name)
{
    static const char *const extensions[] = {".tar.gz", ".tgz",     ".tar", ".tar.bz2",
                                             ".tar.xz", ".tar.zst", ".zip"};
    for (size_t index = 0; index < COUNT_OF(extensions); index++) {
        if (has_extension(name, extensions[index])) {
            return strlen(extensions[index]);
        }
    }
    return 0;
}

/* ---- The list ---- */

static const char *simplify_name(const char *name)
{
    text_list steps = {0};
    for (char *rest = text_format("%s", name); rest;) {
        const char *step = strsep(&rest, "/");
        if (strcmp(step, "..") == 0) {
            steps.count -= steps.count > 0;
        } else if (step[0] && strcmp(step, ".") != 0) {
            text_list_add(&steps, step);
        }
    }
    return text_list_join(&steps, "/");
}

const member *members_seek(const member_list *members, const char *name)
{
    size_t low = 0;
    for (size_t high = members->count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (strcmp(members->items[middle].name, name) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return members->items + low;
}

const member *members_find(const member_list *members, const char *name)
{
    const int most_links = 8;
    name = simplify_name(name);
    for (int links = 0; links < most_links; links++) {
        const member *found = members_seek(members, name);
        if (found == members->items + members->count || strcmp(found->name, name) != 0) {
            return NULL;
        }
        if (!found->link) {
            return found;
        }
        name = found->link;
    }
    return NULL;
}

void members_release(member_list *members)
{
    for (size_t index = 0; index < members->count; index++) {
        free(members->items[index].bytes);
    }
    *members = (member_list){0};
}

#ifdef HAVE_LIBARCHIVE

#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include "base/os/shared_library.h"

/* clang-format off */
#define LIBARCHIVE_FUNCTIONS(X) \
    X(archive_read_new) X(archive_read_free) X(archive_read_open) X(archive_error_string) \
    X(archive_read_support_format_tar) X(archive_read_support_format_zip) \
    X(archive_read_support_filter_bzip2) X(archive_read_support_filter_xz) \
    X(archive_read_support_filter_zstd) X(archive_read_next_header) X(archive_read_data) \
    X(archive_entry_pathname) X(archive_entry_pathname_utf8) X(archive_entry_filetype) \
    X(archive_entry_hardlink) X(archive_entry_symlink)
/* clang-format on */
SHARED_LIBRARY(libarchive, LIBARCHIVE_FUNCTIONS, "libarchive.so.13");

enum {
    BLOCK_SIZE = 1 << 16,
    /* What a member costs beyond its bytes and its name. */
    MEMBER_OVERHEAD = 512
};

/* zlib takes off any gzip, because libarchive does not compare its checksum. */
typedef struct reader {
    gzFile file;
    struct archive *archive;
    size_t limit; /* On all that is kept. */
    size_t used;
    char block[BLOCK_SIZE];
} reader;

static la_ssize_t read_block(struct archive *archive, void *argument, const void **block)
{
    (void)archive;
    reader *from = argument;
    *block = from->block;
    return gzread(from->file, from->block, sizeof from->block);
}

static bool refuse_damage(const reader *from)
{
    int code = Z_OK;
    (void)gzerror(from->file, &code);
    const char *cause = libarchive.archive_error_string(from->archive);
    if (code != Z_OK) {
        cause = code == Z_BUF_ERROR ? "it is truncated" : "its gzip data or checksum is wrong";
    }
    return refuse("the archive is damaged: %s", cause ? cause : "it cannot be read");
}

static bool count_against_limit(reader *from, size_t size)
{
    from->used += size;
    if (from->used > from->limit) {
        failure_set(ONR_ERROR_UNSUPPORTED,
                    "the archive unpacks past the limit of %zu MiB for its size; if you trust it, "
                    "unpack it and validate the folder",
                    from->limit >> 20);
    }
    return from->used <= from->limit;
}

/* The size that a header states is not trusted. */
static bool read_contents(reader *from, member *file)
{
    size_t capacity = 0;
    for (la_ssize_t count = 1; count > 0; file->size += (size_t)count) {
        if (file->size == capacity) {
            capacity = capacity + capacity / 2 + MEMBER_OVERHEAD;
            char *larger = realloc(file->bytes, capacity);
            if (!larger) {
                exit_for_memory();
            }
            file->bytes = larger;
        }
        const size_t room = capacity - file->size;
        count = libarchive.archive_read_data(from->archive, file->bytes + file->size,
                                             room < BLOCK_SIZE ? room : BLOCK_SIZE);
        if (count < 0) {
            return refuse_damage(from);
        }
        if (!count_against_limit(from, (size_t)count)) {
            return false;
        }
    }
    return true;
}

static bool add_member(reader *from, struct archive_entry *entry, member_list *members)
{
    const char *name = libarchive.archive_entry_pathname(entry);
    name = name ? name : libarchive.archive_entry_pathname_utf8(entry);
    const char *link = libarchive.archive_entry_hardlink(entry);
    const char *symbolic = libarchive.archive_entry_symlink(entry);
    if (!name) {
        return refuse("the name of one of its files cannot be decoded; unpack it and validate the "
                      "folder");
    }
    if (!link && !symbolic && libarchive.archive_entry_filetype(entry) != AE_IFREG) {
        return count_against_limit(from, MEMBER_OVERHEAD);
    }
    link = symbolic ? text_format("%s/../%s", name, symbolic) : link;
    members->items = scratch_extend(members->items, members->count, sizeof *members->items);
    member *file = &members->items[members->count++];
    *file = (member){.name = simplify_name(name), .link = link ? simplify_name(link) : NULL};
    return count_against_limit(from, MEMBER_OVERHEAD + strlen(name) + (link ? strlen(link) : 0)) &&
           (link || read_contents(from, file));
}

static bool read_members(reader *from, member_list *members)
{
    libarchive.archive_read_support_format_tar(from->archive);
    libarchive.archive_read_support_format_zip(from->archive);
    libarchive.archive_read_support_filter_bzip2(from->archive);
    libarchive.archive_read_support_filter_xz(from->archive);
    libarchive.archive_read_support_filter_zstd(from->archive);
    int result = libarchive.archive_read_open(from->archive, from, NULL, read_block, NULL);
    struct archive_entry *entry = NULL;
    /* A warning is about a name that the locale cannot spell. */
    while (result == ARCHIVE_OK || result == ARCHIVE_WARN) {
        if (entry && !add_member(from, entry, members)) {
            return false;
        }
        result = libarchive.archive_read_next_header(from->archive, &entry);
    }
    /* The checksum comes after the padding. */
    while (result == ARCHIVE_EOF && gzread(from->file, from->block, sizeof from->block) > 0) {
        if (!count_against_limit(from, sizeof from->block)) {
            return false;
        }
    }
    int code = Z_OK;
    (void)gzerror(from->file, &code);
    return (result == ARCHIVE_EOF && code == Z_OK) || refuse_damage(from);
}

/* libarchive gives names in the thread's locale, and none at all if that cannot spell them. */
static bool read_members_as_utf8(reader *from, member_list *members)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t previous = uselocale(utf8);
    const bool is_read = read_members(from, members);
    (void)uselocale(previous);
    if (utf8) {
        freelocale(utf8);
    }
    return is_read;
}

/* Of two members with one name the later counts, as when tar unpacks. */
static int compare_members(const void *first, const void *second)
{
    const member *a = *(const member *const *)first;
    const member *b = *(const member *const *)second;
    const int order = strcmp(a->name, b->name);
    return order ? order : (a < b) - (a > b);
}

static void sort_members(member_list *members)
{
    const member **order = (const member **)scratch_allocate(members->count, sizeof(member *));
    for (size_t index = 0; index < members->count; index++) {
        order[index] = &members->items[index];
    }
    qsort((void *)order, members->count, sizeof(member *), compare_members);
    member_list sorted = {scratch_allocate(members->count, sizeof(member)), 0};
    for (size_t index = 0; index < members->count; index++) {
        if (index > 0 && strcmp(order[index]->name, order[index - 1]->name) == 0) {
            free(order[index]->bytes);
        } else {
            sorted.items[sorted.count++] = *order[index];
        }
    }
    *members = sorted;
}

bool archive_read(const char *path, member_list *members)
{
    /* Real models come nowhere near this ratio, and a bomb reaches it at once. */
    const size_t least_limit = (size_t)1 << 30;
    const size_t most_ratio = 64;
    if (!succeeded(library_require(&libarchive_library, "archives need libarchive"))) {
        return false;
    }
    struct stat facts;
    reader *from = scratch_allocate(1, sizeof *from);
    from->file = stat(path, &facts) == 0 ? gzopen(path, "rbe") : NULL;
    if (!from->file) {
        return refuse("cannot read it: %s", strerror(errno));
    }
    from->limit = least_limit + most_ratio * (size_t)facts.st_size;
    from->archive = libarchive.archive_read_new();
    if (!from->archive) {
        exit_for_memory();
    }
    const bool is_read = read_members_as_utf8(from, members);
    (void)libarchive.archive_read_free(from->archive);
    (void)gzclose(from->file);
    sort_members(members);
    return is_read;
}

#else

bool archive_read(const char *path, member_list *members)
{
    (void)path;
    (void)members;
    failure_set(ONR_ERROR_UNSUPPORTED, "this build was made without libarchive; unpack it first");
    return false;
}

#endif
