#include "formats/tensor/bundle.h"

#include <string.h>

#include "base/text.h"

enum {
    MOST_NAMES_LISTED = 20
};

static const bundle_format *format_of(const storage *file)
{
    static const bundle_format *const formats[] = {&npz_format, &safetensors_format};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (formats[i]->matches(file)) {
            return formats[i];
        }
    }
    return NULL;
}

bool bundle_matches(const storage *file)
{
    return format_of(file) != NULL;
}

onr_status bundle_open(storage *file, onr_bundle **opened)
{
    *opened = NULL;
    if (!bundle_matches(file)) {
        return fail(ONR_ERROR_FORMAT, "the file is not a .npz archive or a .safetensors file");
    }
    onr_bundle *bundle = memory_allocate(1, sizeof *bundle);
    if (!bundle) {
        return fail_memory();
    }
    bundle->format = format_of(file);
    bundle->file = storage_retain(file);
    onr_status status = bundle->format->open(bundle);
    if (status != ONR_OK) {
        onr_bundle_release(bundle);
        return status;
    }
    *opened = bundle;
    return ONR_OK;
}

void onr_bundle_release(onr_bundle *bundle)
{
    if (!bundle) {
        return;
    }
    if (bundle->reader) {
        bundle->format->close(bundle);
    }
    storage_release(bundle->file);
    table_free(&bundle->by_name);
    array_free(&bundle->entries);
    arena_free(&bundle->memory);
    memory_free(bundle);
}

onr_status bundle_add(onr_bundle *bundle, const char *name, size_t length, const void *place,
                      size_t place_size)
{
    const bundle_entry added = {arena_copy_string(&bundle->memory, name, length),
                                arena_copy(&bundle->memory, place, 1, place_size)};
    if (!added.name || !added.place) {
        return fail_memory();
    }
    bundle_entry *entry = table_find_name(&bundle->by_name, added.name);
    if (entry) {
        entry->place = added.place;
        return ONR_OK;
    }
    entry = arena_copy(&bundle->memory, &added, 1, sizeof added);
    return entry && array_push(&bundle->entries, entry) &&
                   table_insert_named(&bundle->by_name, entry)
               ? ONR_OK
               : fail_memory();
}

size_t onr_bundle_count(const onr_bundle *bundle)
{
    return bundle ? bundle->entries.count : 0;
}

const char *onr_bundle_name(const onr_bundle *bundle, size_t index)
{
    return index < onr_bundle_count(bundle) ? bundle->entries.items[index]->name : NULL;
}

static onr_status fail_to_choose(const onr_bundle *bundle, const char *name)
{
    const size_t count = bundle->entries.count;
    if (count == 0) {
        return fail(ONR_ERROR_FORMAT, "the archive holds no arrays");
    }
    text names = {0};
    for (size_t i = 0; i < count && i < MOST_NAMES_LISTED; i++) {
        text_print(&names, "%s", i ? ", " : "");
        text_quote(&names, onr_bundle_name(bundle, i));
    }
    text_print(&names, "%s", count > MOST_NAMES_LISTED ? ", ..." : "");
    if (name) {
        error_set("the archive has no array \"%s\"; it has %s", name, text_string(&names));
    } else {
        error_set("the archive holds %zu arrays, so one must be named: %s", count,
                  text_string(&names));
    }
    text_free(&names);
    return ONR_ERROR_ARGUMENT;
}

onr_status bundle_read(const onr_bundle *bundle, const char *name, onr_tensor **tensor)
{
    *tensor = NULL;
    const char *wanted = !name && bundle->entries.count == 1 ? onr_bundle_name(bundle, 0) : name;
    const bundle_entry *entry = wanted ? table_find_name(&bundle->by_name, wanted) : NULL;
    if (!entry) {
        return fail_to_choose(bundle, name);
    }
    onr_status status = bundle->format->read(bundle, entry->place, tensor);
    if (status != ONR_OK) {
        return fail_within(status, "array \"%s\"", entry->name);
    }
    (*tensor)->name = memory_copy_string(entry->name);
    if (!(*tensor)->name) {
        onr_tensor_release(*tensor);
        *tensor = NULL;
        return fail_memory();
    }
    return ONR_OK;
}

onr_status bundle_read_once(storage *file, const char *name, onr_tensor **tensor)
{
    *tensor = NULL;
    onr_bundle *bundle = NULL;
    onr_status status = bundle_open(file, &bundle);
    status = status == ONR_OK ? bundle_read(bundle, name, tensor) : status;
    onr_bundle_release(bundle);
    return status;
}
