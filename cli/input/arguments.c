#include "cli/input/arguments.h"

#include <string.h>

#include "cli/folders.h"
#include "cli/input/files/audio.h"
#include "cli/input/files/csv.h"
#include "cli/input/files/images.h"
#include "cli/input/files/tensors.h"
#include "cli/messages.h"

static bool refuse_name(const port_list *ports, const char *name)
{
    text_list names = {0};
    for (size_t index = 0; index < ports->count; index++) {
        text_list_add(&names, onr_port_name(ports->slots[index].port));
    }
    return refuse("there is no %s \"%s\"; %s%s", ports->noun, name, ports_text(ports),
                  suggest(name, &names));
}

/* Names and paths may both contain "=", so each is tried. */
static bool split_argument(const port_list *ports, const char *argument, slot *file)
{
    file->path = argument;
    const char *first_sign = strchr(argument, '=');
    for (const char *sign = first_sign; sign; sign = strchr(sign + 1, '=')) {
        const slot *named =
            ports_find(ports, text_format("%.*s", (int)(sign - argument), argument));
        if (named) {
            *file = (slot){.port = named->port, .path = sign + 1};
            return sign[1] || refuse("-i %s needs a file after the \"=\"", argument);
        }
    }
    return !first_sign || names_tensor_file(argument) ||
           refuse_name(ports, text_format("%.*s", (int)(first_sign - argument), argument));
}

/* Gives each port the array of its name, and counts them. */
static bool spread_bundle(port_list *ports, const char *path, size_t *count)
{
    onr_bundle *bundle = NULL;
    bool is_valid = succeeded(onr_bundle_load(path, &bundle));
    for (size_t index = 0; is_valid && index < onr_bundle_count(bundle); index++) {
        const char *name = onr_bundle_name(bundle, index);
        if (ports_find(ports, name)) {
            ++*count;
            slot array = {.path = text_format("%s:%s", path, name)};
            is_valid =
                (succeeded(onr_bundle_read(bundle, name, &array.tensor)) || refuse_within(path)) &&
                ports_place_by_name(ports, &array);
            slot_release(&array);
        }
    }
    onr_bundle_release(bundle);
    return is_valid;
}

/* A container's file does not say what it is, so the port that it is meant for does. */
static bool read_for_port(const onr_port *port, slot *file)
{
    if (onr_type_is_container(onr_port_type(port)) && has_extension(file->path, ".pb")) {
        return succeeded(onr_container_load(file->path, onr_port_type(port), &file->tensor));
    }
    return file->csv || is_folder(file->path) || is_image(file->path) ||
           is_audio_file(file->path) || tensor_file_read(file->path, &file->tensor);
}

static bool read_argument(port_list *ports, const char *argument, const onr_port *in_order,
                          const void *csv_dialect, slot *file)
{
    size_t placed = 0;
    if (!split_argument(ports, argument, file) || !csv_input_open(ports, csv_dialect, file) ||
        (!file->port && file->csv && !csv_input_spread(ports, file, &placed)) ||
        (!file->port && names_bundle(file->path) && !spread_bundle(ports, file->path, &placed))) {
        return false;
    }
    if (placed > 0) {
        slot_release(file);
        return true;
    }
    return read_for_port(file->port ? file->port : in_order, file) &&
           ports_place_by_name(ports, file);
}

bool arguments_place(port_list *ports, const text_list *arguments, const char *csv_dialect)
{
    return ports_fill(ports, arguments, read_argument, csv_dialect);
}
