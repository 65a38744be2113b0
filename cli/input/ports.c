#include "cli/input/ports.h"

#include <string.h>

#include "cli/messages.h"
#include "cli/output/display.h"
#include "cli/validate/case_files.h"

static port_list list_ports(const onr_model *model, const char *noun, size_t count,
                            const onr_port *(*port_at)(const onr_model *model, size_t index))
{
    port_list ports = {noun, scratch_allocate(count, sizeof(slot)), .count = count};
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

void slot_release(slot *place)
{
    onr_tensor_release(place->tensor);
    onr_csv_release(place->csv);
    *place = (slot){0};
}

void ports_release(port_list *ports)
{
    for (size_t index = 0; index < ports->count; index++) {
        slot_release(&ports->slots[index]);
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

slot *ports_find(const port_list *ports, const char *name)
{
    slot *found = NULL;
    for (size_t index = 0; index < ports->count && (!found || found->path); index++) {
        if (strcmp(onr_port_name(ports->slots[index].port), name) == 0) {
            found = &ports->slots[index];
        }
    }
    return found;
}

static void move_file(slot *file, slot *place)
{
    file->port = place->port;
    *place = *file;
    *file = (slot){0};
}

bool ports_place_by_name(port_list *ports, slot *file)
{
    const char *name = file->port ? onr_port_name(file->port) : onr_tensor_name(file->tensor);
    slot *place = name && name[0] ? ports_find(ports, name) : NULL;
    if (place && place->path) {
        return refuse("%s \"%s\" is given twice: by %s and by %s", ports->noun, name, place->path,
                      file->path);
    }
    if (place) {
        move_file(file, place);
    }
    return true;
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

bool ports_fill(port_list *ports, const text_list *files, slot_reader *read, const void *context)
{
    port_list loose = {.slots = scratch_allocate(files->count, sizeof(slot)),
                       .count = files->count};
    bool is_valid = true;
    for (size_t index = 0; is_valid && index < loose.count; index++) {
        const onr_port *in_order = index < ports->count ? ports->slots[index].port : NULL;
        is_valid = read(ports, files->items[index], in_order, context, &loose.slots[index]);
    }
    for (size_t index = 0; is_valid && index < loose.count; index++) {
        is_valid = !loose.slots[index].path || place_in_order(ports, &loose.slots[index]);
    }
    ports_release(&loose);
    return is_valid;
}

static bool read_stored_file(port_list *ports, const char *path, const onr_port *in_order,
                             const void *context, slot *file)
{
    (void)context;
    file->path = path;
    return case_files_load_value(path, onr_port_type(in_order), &file->tensor) &&
           ports_place_by_name(ports, file);
}

bool ports_load_files(port_list *ports, const text_list *paths)
{
    return ports_fill(ports, paths, read_stored_file, NULL);
}

bool ports_load_folder(port_list *ports, const char *folder)
{
    text_list paths = {0};
    return case_files_list_numbered(folder, text_format("%s_", ports->noun), ".pb", &paths) &&
           ports_load_files(ports, &paths);
}

bool may_be_left_out(const onr_port *port)
{
    return onr_port_has_default(port) || onr_port_type(port) == ONR_TYPE_OPTIONAL;
}

bool ports_check_filled(const port_list *ports, const char *advice)
{
    text_list missing = {0};
    for (const slot *place = ports->slots; place < ports->slots + ports->count; place++) {
        if (!place->tensor && !place->path && !may_be_left_out(place->port)) {
            text_list_add(&missing, slot_text(place));
        }
    }
    return missing.count == 0 ||
           refuse("missing %s%s %s%s", ports->noun, missing.count == 1 ? "" : "s",
                  text_list_join(&missing, ", "), advice);
}
