#include "engine/roles.h"

#include <string.h>

#include "base/tensor/types.h"

static bool begins_with(const char *name, const char *word, size_t length)
{
    size_t i = 0;
    while (i < length && (name[i] >= 'A' && name[i] <= 'Z' ? name[i] | 0x20 : name[i]) == word[i]) {
        i++;
    }
    return i == length;
}

bool mentions(const char *name, const char *words)
{
    while (*words) {
        const size_t length = strcspn(words, " ");
        for (const char *rest = name; *rest; rest++) {
            if (begins_with(rest, words, length)) {
                return true;
            }
        }
        words += length + (words[length] == ' ');
    }
    return false;
}

const onr_port *tensor_within_port(const onr_port *input)
{
    while (input->type != ONR_TYPE_MAP && input->item_count > 0) {
        input = input->items;
    }
    return input;
}

bool is_mask(const onr_port *input)
{
    /* A masked language model's masked_ids are tokens. */
    return mentions(input->name, "mask") && !mentions(input->name, "_ids");
}

static bool holds_integers(const onr_port *input)
{
    return type_is_integer(tensor_within_port(input)->type);
}

bool is_positions(const onr_port *input)
{
    return holds_integers(input) && mentions(input->name, "position pos_id input_pos start_pos");
}

bool is_token_types(const onr_port *input)
{
    return holds_integers(input) && mentions(input->name, "token_type type_id segment");
}

bool is_lengths(const onr_port *input)
{
    const onr_port *port = tensor_within_port(input);
    const bool has_one_to_a_row = port->rank <= 1 || (port->rank == 2 && port->sizes[1] == 1);
    return holds_integers(input) && has_one_to_a_row && mentions(input->name, "length _len seqlen");
}

int64_t named_length(const onr_port *input, int64_t past, int64_t total)
{
    if (mentions(input->name, "past")) {
        return past;
    }
    /* GroupQueryAttention's seqlens_k is the position of the last token. */
    if (mentions(input->name, "seqlens_k")) {
        return total - 1;
    }
    return mentions(input->name, "total") ? total : -1;
}

bool is_cache(const onr_port *input)
{
    const onr_port *port = tensor_within_port(input);
    return port->rank >= 3 && type_holds_fractions(port->type) &&
           mentions(input->name, "past cache kv") && !mentions(input->name, "mask");
}

bool is_own_cache(const onr_port *input)
{
    return is_cache(input) && !mentions(input->name, "encoder cross");
}

bool is_cache_switch(const onr_port *input)
{
    return input->type == ONR_TYPE_BOOL && mentions(input->name, "use_cache use_past");
}

int named_past_axis(const onr_port *cache)
{
    for (int axis = 0; axis < cache->rank; axis++) {
        if (cache->sizes[axis] < 0 && mentions(cache->size_names[axis], "past seq len")) {
            return axis;
        }
    }
    return -1;
}

static bool may_take_tokens(const onr_port *input)
{
    return tensor_within_port(input)->rank >= 2 && !input->has_default && !is_cache(input) &&
           !is_positions(input) && !is_token_types(input) && !mentions(input->name, "mask encoder");
}

const onr_port *find_token_input(const onnx_summary *summary, bool prefers_decoder)
{
    /* In order of preference. Any name mentions the last. */
    static const char *const words[] = {"decoder_input", "input_ids embeds token", " "};
    for (size_t choice = prefers_decoder ? 0 : 1; choice < COUNT_OF(words); choice++) {
        for (size_t i = 0; i < summary->input_count; i++) {
            const onr_port *input = &summary->inputs[i];
            if (may_take_tokens(input) && mentions(input->name, words[choice])) {
                return input;
            }
        }
    }
    return NULL;
}

bool uses_operator(const onnx_summary *summary, const char *name)
{
    for (size_t i = 0; i < summary->operator_count; i++) {
        if (strcmp(summary->operators[i].name, name) == 0) {
            return true;
        }
    }
    return false;
}

int64_t standard_opset(const onnx_summary *summary)
{
    for (size_t i = 0; i < summary->opset_count; i++) {
        if (!summary->opsets[i].domain[0]) {
            return summary->opsets[i].version;
        }
    }
    return 0;
}
