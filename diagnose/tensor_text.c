#include "diagnose/tensor_text.h"

#include <inttypes.h>
#include <math.h>

#include "base/tensor/container.h"
#include "base/tensor/number_text.h"
#include "base/tensor/string_tensor.h"
#include "diagnose/elements.h"

void describe_tensor(text *out, const onr_tensor *tensor)
{
    text_print(out, "%s ", onr_type_name(tensor->type));
    if (!onr_type_is_container(tensor->type)) {
        text_print_sizes(out, tensor->rank, tensor->shape);
        return;
    }
    const bool is_map = tensor->type == ONR_TYPE_MAP;
    const int64_t count = is_map ? tensor->items[MAP_KEYS]->count : (int64_t)tensor->item_count;
    text_print(out, "of %" PRId64 " %s%s", count, is_map ? "key" : "item", count == 1 ? "" : "s");
}

void describe_float(text *out, double number, int digits)
{
    const locale_t callers = enter_plain_locale();
    if (!callers) {
        out->has_failed = true;
        return;
    }
    text_print(out, "%.*g", digits, isnan(number) ? NAN : number);
    return_to_locale(callers);
}

static void describe_string(text *out, onr_string string)
{
    text_print(out, "\"");
    for (size_t i = 0; i < string.size; i++) {
        if (string.bytes[i]) {
            text_append(out, &string.bytes[i], 1);
        } else {
            text_print(out, "\\x00");
        }
    }
    text_print(out, "\"");
}

static void describe_complex(text *out, const onr_tensor *tensor, int64_t index, int digits)
{
    double parts[2];
    read_complex(tensor, index, parts);
    describe_float(out, parts[0], digits);
    text_print(out, "%c", parts[1] < 0 ? '-' : '+');
    describe_float(out, fabs(parts[1]), digits);
    text_print(out, "i");
}

void describe_element(text *out, const onr_tensor *tensor, int64_t index, int digits)
{
    if (tensor->type == ONR_TYPE_STRING) {
        describe_string(out, tensor_strings(tensor)[index]);
    } else if (holds_complex(tensor)) {
        describe_complex(out, tensor, index, digits);
    } else if (type_holds_fractions(tensor->type)) {
        describe_float(out, tensor_double(tensor, index), digits);
    } else if (tensor->type == ONR_TYPE_BOOL) {
        text_print(out, "%s", tensor_integer(tensor, index) ? "true" : "false");
    } else if (tensor->type == ONR_TYPE_UINT64) {
        text_print(out, "%" PRIu64, (uint64_t)tensor_integer(tensor, index));
    } else {
        text_print(out, "%" PRId64, tensor_integer(tensor, index));
    }
}
