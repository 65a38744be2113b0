#include "cli/input/string_inputs.h"

#include <string.h>

#include "cli/messages.h"

/* `texts` has a list for each port. */
static bool sort_argument(const port_list *ports, const char *argument, text_list *texts)
{
    text_list *first = NULL;
    for (size_t index = 0; index < ports->count; index++) {
        const char *name = onr_port_name(ports->slots[index].port);
        const size_t length = strlen(name);
        if (onr_port_type(ports->slots[index].port) != ONR_TYPE_STRING) {
            continue;
        }
        if (strncmp(argument, name, length) == 0 && argument[length] == '=') {
            text_list_add(&texts[index], argument + length + 1);
            return true;
        }
        first = first ? first : &texts[index];
    }
    if (!first) {
        return refuse("--string needs an input of strings; %s", ports_text(ports));
    }
    text_list_add(first, argument);
    return true;
}

/* Returns the rank. What suits no axis is a vector, for the library to refuse. */
static int choose_shape(const onr_port *port, int64_t count, int64_t shape[ONR_MAX_RANK])
{
    const int rank = onr_port_rank(port);
    int64_t left = count;
    for (int axis = 0; axis < rank && axis < ONR_MAX_RANK; axis++) {
        const int64_t size = onr_port_size(port, axis);
        shape[axis] = size < 0 || size == left ? left : 1;
        left /= shape[axis];
    }
    if (rank >= 0 && rank <= ONR_MAX_RANK && left == 1) {
        return rank;
    }
    shape[0] = count;
    return 1;
}

static bool fill_slot(slot *input, const text_list *texts)
{
    int64_t shape[ONR_MAX_RANK];
    const int rank = choose_shape(input->port, (int64_t)texts->count, shape);
    input->path = "--string";
    bool is_filled = succeeded(onr_tensor_create(ONR_TYPE_STRING, rank, shape, &input->tensor));
    for (size_t index = 0; is_filled && index < texts->count; index++) {
        const char *text = texts->items[index];
        is_filled =
            succeeded(onr_tensor_set_string(input->tensor, (int64_t)index, text, strlen(text)));
    }
    return is_filled;
}

bool string_inputs_read(port_list *ports, const text_list *arguments)
{
    text_list *texts = scratch_allocate(ports->count, sizeof *texts);
    bool is_valid = true;
    for (size_t index = 0; is_valid && index < arguments->count; index++) {
        is_valid = sort_argument(ports, arguments->items[index], texts);
    }
    for (size_t index = 0; is_valid && index < ports->count; index++) {
        is_valid = texts[index].count == 0 || fill_slot(&ports->slots[index], &texts[index]);
    }
    return is_valid;
}
