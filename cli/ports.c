#include "cli/ports.h"

#include <string.h>

#include "cli/display.h"
#include "cli/folders.h"
#include "cli/messages.h"
#include "cli/pictures.h"
#include "cli/tensor_files.h"

static port_list list_ports(const onr_model *model, const char *noun, size_t count,
                            const onr_port *(*port_at)(const onr_model *model, size_t index))
{
    port_list ports = {noun, scratch_allocate(count, sizeof(slot)), count};
    for (size_t index = 0; index < count; index++) {
        ports.slots[index].port = port_at(model, index);
    }
    return ports;
}

port_list model_inputs(const onr_model *model)
{
    return list_ports(model, "input", onr_model_input_count(model), onr_model_input);
}

port_list model_outputs(const onr_model *model)
{
    return list_ports(model, "output", onr_model_output_count(model), onr_model_output);
}

void ports_release(port_list *ports)
{
    for (size_t index = 0; index < ports->count; index++) {
        onr_tensor_release(ports->slots[index].tensor);
    }
    ports->count = 0;
}

static const char *slot_text(const slot *place)
{
    return text_format("\"%s\" (%s)", onr_port_name(place->port), port_text(place->port));
}

const char *ports_text(const port_list *ports)
{
    /* Old exporters list every weight as an input. */
    const size_t most_shown = 8;
    text_list parts = {0};
    for (size_t index = 0; index < ports->count && index < most_shown; index++) {
        text_list_add(&parts, slot_text(&ports->slots[index]));
    }
    if (ports->count > most_shown) {
        text_list_add(&parts, "...");
    }
    return text_format("the model has %s%s%s", count_text((int64_t)ports->count, ports->noun),
                       parts.count ? ": " : "", text_list_join(&parts, ", "));
}

/* An empty slot if there is one, since a model may list an output twice. */
static slot *find_slot(const port_list *ports, const char *name)
{
    slot *found = NULL;
    for (size_t index = 0; index < ports->count && (!found || found->path); index++) {
        if (strcmp(onr_port_name(ports->slots[index].port), name) == 0) {
            found = &ports->slots[index];
        }
    }
    return found;
}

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
        const slot *named = find_slot(ports, text_format("%.*s", (int)(sign - argument), argument));
        if (named) {
            *file = (slot){.port = named->port, .path = sign + 1};
            return sign[1] || refuse("-i %s needs a file after the \"=\"", argument);
        }
    }
    return !first_sign || names_tensor_file(argument) ||
           refuse_name(ports, text_format("%.*s", (int)(first_sign - argument), argument));
}

static void move_file(slot *file, slot *place)
{
    place->path = file->path;
    place->tensor = file->tensor;
    *file = (slot){0};
}

static bool place_by_name(port_list *ports, slot *file)
{
    const char *name = file->port ? onr_port_name(file->port) : onr_tensor_name(file->tensor);
    slot *place = name[0] ? find_slot(ports, name) : NULL;
    if (place && place->path) {
        return refuse("%s \"%s\" is given twice: by %s and by %s", ports->noun, name, place->path,
                      file->path);
    }
    if (place) {
        move_file(file, place);
    }
    return true;
}

/* Gives each port the array of its name, and counts them. */
static bool spread_archive(port_list *ports, const char *path, size_t *count)
{
    bool is_sound = true;
    for (size_t index = 0; is_sound && index < ports->count; index++) {
        slot array = {.port = ports->slots[index].port};
        const char *name = onr_port_name(array.port);
        is_sound = archive_find(path, name, &array.tensor);
        if (array.tensor) {
            ++*count;
            array.path = text_format("%s:%s", path, name);
            is_sound = place_by_name(ports, &array);
            onr_tensor_release(array.tensor);
        }
    }
    return is_sound;
}

/* A container's file does not say what it is, so the port that it is meant for does. */
static bool read_for_port(const onr_port *port, slot *file)
{
    const char *extension = strrchr(file->path, '.');
    if (onr_type_is_container(onr_port_type(port)) && extension && strcmp(extension, ".pb") == 0) {
        return succeeded(onr_container_load(file->path, onr_port_type(port), &file->tensor));
    }
    return is_picture(file->path) || tensor_file_read(file->path, &file->tensor);
}

/* Leaves in `file` what has no name to be placed by. `in_order` is its port by position. */
static bool read_argument(port_list *ports, const char *argument, const onr_port *in_order,
                          slot *file)
{
    size_t placed = 0;
    if (!split_argument(ports, argument, file) ||
        (!file->port && names_archive(file->path) && !spread_archive(ports, file->path, &placed))) {
        return false;
    }
    if (placed > 0) {
        *file = (slot){0};
        return true;
    }
    return read_for_port(file->port ? file->port : in_order, file) && place_by_name(ports, file);
}

static bool read_stored_file(port_list *ports, const char *path, const onr_port *in_order,
                             slot *file)
{
    const onr_type type = onr_port_type(in_order);
    file->path = path;
    return succeeded(onr_type_is_container(type) ? onr_container_load(path, type, &file->tensor)
                                                 : onr_tensor_load(path, &file->tensor)) &&
           place_by_name(ports, file);
}

static bool place_in_order(port_list *ports, slot *file)
{
    for (slot *place = ports->slots; place < ports->slots + ports->count; place++) {
        if (!place->path) {
            move_file(file, place);
            return true;
        }
    }
    return refuse("%s is one %s too many; %s", file->path, ports->noun, ports_text(ports));
}

bool ports_load(port_list *ports, const text_list *files, bool has_names)
{
    port_list loose = {.slots = scratch_allocate(files->count, sizeof(slot)),
                       .count = files->count};
    bool is_sound = true;
    for (size_t index = 0; is_sound && index < loose.count; index++) {
        const onr_port *in_order = index < ports->count ? ports->slots[index].port : NULL;
        is_sound = (has_names ? read_argument : read_stored_file)(ports, files->items[index],
                                                                  in_order, &loose.slots[index]);
    }
    for (size_t index = 0; is_sound && index < loose.count; index++) {
        is_sound = !loose.slots[index].path || place_in_order(ports, &loose.slots[index]);
    }
    ports_release(&loose);
    return is_sound;
}

bool ports_load_folder(port_list *ports, const char *folder)
{
    text_list paths = {0};
    return list_numbered(folder, text_format("%s_", ports->noun), ".pb", &paths) &&
           ports_load(ports, &paths, false);
}

bool may_be_left_out(const onr_port *port)
{
    return onr_port_has_default(port) || onr_port_type(port) == ONR_TYPE_OPTIONAL;
}

bool ports_check_filled(const port_list *ports, const char *advice)
{
    text_list missing = {0};
    for (const slot *place = ports->slots; place < ports->slots + ports->count; place++) {
        if (!place->tensor && !may_be_left_out(place->port)) {
            text_list_add(&missing, slot_text(place));
        }
    }
    return missing.count == 0 ||
           refuse("missing %s%s %s%s", ports->noun, missing.count == 1 ? "" : "s",
                  text_list_join(&missing, ", "), advice);
}
