#include "cuda/jit/disk_cache.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/file_system.h"
#include "base/os/output_file.h"
#include "base/table.h"

/* The key and then the image follow it. */
typedef struct entry_header {
    uint64_t key_size;
    uint64_t image_hash;
} entry_header;

/* False if there is to be no cache. */
static bool find_folder(text *path)
{
    const char *chosen = secure_getenv("ONNXRUN_CACHE_DIR");
    const char *caches = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    if (chosen) {
        text_print(path, "%s", chosen);
    } else if (caches && *caches) {
        text_print(path, "%s/onnxrun", caches);
    } else if (home && *home) {
        text_print(path, "%s/.cache/onnxrun", home);
    }
    return path->bytes.count > 0;
}

static bool find_entry(const text *key, text *path)
{
    if (!find_folder(path)) {
        return false;
    }
    text_print(path, "/cuda/%016" PRIx64, hash_bytes(0, key->bytes.items, key->bytes.count));
    return !path->has_failed;
}

static storage *take_image(const storage *entry, const text *key)
{
    entry_header header;
    const size_t start = sizeof header + key->bytes.count;
    if (entry->size <= start) {
        return NULL;
    }
    memcpy(&header, entry->bytes, sizeof header);
    const size_t size = entry->size - start;
    storage *image = NULL;
    if (header.key_size == key->bytes.count &&
        memcmp(entry->bytes + sizeof header, key->bytes.items, key->bytes.count) == 0 &&
        header.image_hash == hash_bytes(0, entry->bytes + start, size) &&
        storage_create(size, &image) == ONR_OK) {
        memcpy(image->bytes, entry->bytes + start, size);
    }
    return image;
}

storage *disk_cache_read(const text *key)
{
    text path = {0};
    storage *entry = NULL;
    storage *image = NULL;
    if (find_entry(key, &path) && storage_open(text_string(&path), &entry) == ONR_OK) {
        image = take_image(entry, key);
    }
    storage_release(entry);
    text_free(&path);
    return image;
}

void disk_cache_write(const text *key, const storage *image)
{
    text path = {0};
    if (find_entry(key, &path)) {
        const entry_header header = {key->bytes.count, hash_bytes(0, image->bytes, image->size)};
        const file_part parts[] = {
            {&header, .size = sizeof header},
            {key->bytes.items, .size = key->bytes.count},
            {image->bytes, .size = image->size},
        };
        /* Private, since what they hold will be run. */
        create_private_parents(path.bytes.items);
        (void)file_write(text_string(&path), parts, COUNT_OF(parts));
    }
    text_free(&path);
}
