#include "cli/input/dimensions.h"

#include <inttypes.h>
#include <string.h>

#include "cli/flags/flags.h"

static const char *axis_name(const onr_port *port, int axis)
{
    const char *name = onr_port_size_name(port, axis);
    return name[0] ? name : text_format("%s:%d", onr_port_name(port), axis);
}

static dimension *find_named(const dimension_list *known, const char *name)
{
    for (size_t index = 0; index < known->count; index++) {
        if (strcmp(known->items[index].name, name) == 0) {
            return &known->items[index];
        }
    }
    return NULL;
}

static dimension *find_or_add(dimension_list *known, dimension added)
{
    dimension *found = find_named(known, added.name);
    if (found) {
        return found;
    }
    known->items = scratch_extend(known->items, known->count, sizeof added);
    known->items[known->count] = added;
    return &known->items[known->count++];
}

text_list dimension_names(const port_list *inputs)
{
    text_list names = {0};
    for (size_t index = 0; index < inputs->count; index++) {
        const onr_port *port = inputs->slots[index].port;
        for (int axis = 0; axis < onr_port_rank(port); axis++) {
            if (onr_port_size(port, axis) < 0 && !text_list_has(&names, axis_name(port, axis))) {
                text_list_add(&names, axis_name(port, axis));
            }
        }
    }
    return names;
}

static bool parse_argument(const char *argument, dimension *given)
{
    const char *sign = strrchr(argument, '=');
    *given = (dimension){.source = DIMENSION_FROM_FLAG};
    if (!sign || !parse_count(sign + 1, &given->size)) {
        return refuse("--dim expects NAME=N with a whole number, 0 or more, not \"%s\"", argument);
    }
    given->name = text_format("%.*s", (int)(sign - argument), argument);
    return true;
}

static bool refuse_name(const char *name, const text_list *names, const char *owner)
{
    if (names->count == 0) {
        return refuse("--dim %s: %s inputs have no dynamic dimension", name, owner);
    }
    return refuse("--dim %s: %s dynamic dimensions are %s%s", name, owner,
                  text_list_join(names, ", "), suggest(name, names));
}

bool dimensions_check(const text_list *arguments, const text_list *names, const char *owner)
{
    for (size_t index = 0; index < arguments->count; index++) {
        dimension given;
        if (!parse_argument(arguments->items[index], &given) ||
            (names && !text_list_has(names, given.name) &&
             !refuse_name(given.name, names, owner))) {
            return false;
        }
    }
    return true;
}

text_list dimensions_keep(const text_list *arguments, const text_list *names)
{
    text_list kept = {0};
    for (size_t index = 0; index < arguments->count; index++) {
        dimension given;
        if (parse_argument(arguments->items[index], &given) && text_list_has(names, given.name)) {
            text_list_add(&kept, arguments->items[index]);
        }
    }
    return kept;
}

bool dimensions_parse(dimension_list *known, const text_list *arguments, const port_list *inputs)
{
    const text_list names = arguments->count ? dimension_names(inputs) : (text_list){0};
    const bool are_known = dimensions_check(arguments, &names, "the model's");
    for (size_t index = 0; are_known && index < arguments->count; index++) {
        dimension given;
        if (parse_argument(arguments->items[index], &given)) {
            *find_or_add(known, given) = given;
        }
    }
    return are_known;
}

bool dimensions_learn(dimension_list *known, const slot *input)
{
    int rank = onr_tensor_rank(input->tensor);
    /* The library explains a wrong rank. */
    for (int axis = 0; rank == onr_port_rank(input->port) && axis < rank; axis++) {
        if (onr_port_size(input->port, axis) >= 0) {
            continue;
        }
        dimension seen = {axis_name(input->port, axis), onr_tensor_shape(input->tensor)[axis],
                          DIMENSION_FROM_FILE};
        const dimension *held = find_or_add(known, seen);
        if (held->source == DIMENSION_FROM_FLAG && held->size != seen.size) {
            return refuse("--dim sets %s to %" PRId64 ", but in %s it is %" PRId64, held->name,
                          held->size, input->path, seen.size);
        }
    }
    return true;
}

int64_t dimensions_find(const dimension_list *known, const onr_port *port, int axis)
{
    int64_t size = onr_port_size(port, axis);
    const dimension *found = size < 0 ? find_named(known, axis_name(port, axis)) : NULL;
    return found ? found->size : size;
}

size_request dimensions_request(const dimension_list *known, bool wants_one_row)
{
    size_request wanted = {.sizes = scratch_allocate(known->count + 1, sizeof *wanted.sizes)};
    for (size_t index = 0; index < known->count; index++) {
        if (known->items[index].source == DIMENSION_FROM_FLAG) {
            wanted.sizes[wanted.names.count] = known->items[index].size;
            text_list_add(&wanted.names, known->items[index].name);
        }
    }
    if (wants_one_row) {
        wanted.sizes[wanted.names.count] = 1;
        text_list_add(&wanted.names, "*:0");
    }
    return wanted;
}

void dimensions_note_assumed(dimension_list *known, const slot *input)
{
    for (int axis = 0; axis < onr_port_rank(input->port); axis++) {
        if (onr_port_size(input->port, axis) < 0) {
            const dimension assumed = {axis_name(input->port, axis),
                                       onr_tensor_shape(input->tensor)[axis], DIMENSION_ASSUMED};
            (void)find_or_add(known, assumed);
        }
    }
}

const char *assumed_dimensions_text(const dimension_list *known)
{
    text_list parts = {0};
    for (size_t index = 0; index < known->count; index++) {
        const dimension *item = &known->items[index];
        if (item->source == DIMENSION_ASSUMED) {
            text_list_add(&parts, text_format("%s=%" PRId64, item->name, item->size));
        }
    }
    return text_list_join(&parts, ", ");
}
