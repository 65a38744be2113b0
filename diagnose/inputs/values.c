#include "diagnose/inputs/values.h"

#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/random.h"
#include "base/tensor/types.h"

enum {
    SEQUENCE_ITEMS = 3,
    MAP_ENTRIES = 4,
    WORDS_IN_TEXT = 6,
    MOST_SETTINGS = 4, /* In one input. */
    BLOCK = 256
};

typedef struct filling {
    const input_axes *axes;
    size_t input;
    const char *name;
    const input_use *use;
    uint64_t random_state;
    onr_tensor *tensor;
    int64_t width; /* Of its last axis. */
    double number; /* What the rule in use needs. */
} filling;

/* Gives an element by its row-major index. */
typedef double element_rule(filling *f, int64_t index);

static int64_t random_below(filling *f, int64_t bound)
{
    return (int64_t)(random_next(&f->random_state) % (uint64_t)bound);
}

/* ---- Rules for elements ---- */

static double constant_rule(filling *f, int64_t index)
{
    (void)index;
    return f->number;
}

/* In -1..1, and exact in float32. */
static double fraction_rule(filling *f, int64_t index)
{
    (void)index;
    return (double)(random_next(&f->random_state) >> 40) * 0x1p-23 - 1;
}

static double setting_rule(filling *f, int64_t index)
{
    return 0.75 + fraction_rule(f, index) / 4;
}

static double index_rule(filling *f, int64_t index)
{
    (void)index;
    return (double)random_below(f, (int64_t)f->number);
}

static double position_rule(filling *f, int64_t index)
{
    const double position = f->number + (double)(index % f->width);
    return f->use->bound > 0 ? fmin(position, (double)f->use->bound - 1) : position;
}

/* The last of several sequences is padded, unless they go on from a past. */
static int64_t length_in_row(const filling *f, int64_t row, int64_t length)
{
    const bool is_padded = row > 0 && row == f->tensor->shape[0] - 1 && f->axes->past.axis < 0;
    return is_padded ? length - length / 4 : length;
}

static double mask_rule(filling *f, int64_t index)
{
    const bool is_kept =
        f->tensor->rank != 2 || index % f->width < length_in_row(f, index / f->width, f->width);
    return is_kept != f->use->hides;
}

static double length_rule(filling *f, int64_t index)
{
    return (double)length_in_row(f, index, (int64_t)f->number);
}

static double image_size_rule(filling *f, int64_t index)
{
    const input_axes *axes = f->axes;
    for (size_t input = 0; input < axes->summary->input_count; input++) {
        const onr_port *port = tensor_port(axes, input);
        if (port->rank == 4 && port->sizes[1] == 3) {
            return (double)size_at(axes, (axis_place){input, 2 + (int)(index % 2)});
        }
    }
    return index % 2 ? USUAL_WIDTH : USUAL_HEIGHT;
}

/* NULL if the element is looked up in none. */
static const vocabulary *vocabulary_for(const filling *f, int64_t index)
{
    for (size_t i = 0; i < f->use->vocabularies.count; i++) {
        const vocabulary *known = &f->use->vocabularies.items[i];
        if ((known->column == ANY_COLUMN || known->column == index % f->width) &&
            (known->keys->type == ONR_TYPE_STRING) == (f->tensor->type == ONR_TYPE_STRING)) {
            return known;
        }
    }
    return NULL;
}

static double key_rule(filling *f, int64_t index)
{
    const vocabulary *known = vocabulary_for(f, index);
    if (known) {
        return tensor_double(known->keys, random_below(f, known->keys->count));
    }
    return type_holds_fractions(f->tensor->type) ? fraction_rule(f, index)
                                                 : (double)random_below(f, 2);
}

/* ---- Choosing a rule ---- */

static element_rule *with_number(filling *f, element_rule *rule, int64_t number)
{
    f->number = (double)number;
    return rule;
}

static size_t common_prefix(const char *one, const char *other)
{
    size_t length = 0;
    while (one[length] && one[length] == other[length]) {
        length++;
    }
    return length;
}

/* Its first dynamic axis but the batch, or else the first that is not as long as the batch. */
static axis_place time_axis(const filling *f, size_t input)
{
    const int rank = tensor_port(f->axes, input)->rank;
    for (int axis = 0; axis < rank; axis++) {
        const variable *v = variable_at(f->axes, (axis_place){input, axis});
        if (v && v->role != ROLE_BATCH) {
            return (axis_place){input, axis};
        }
    }
    return (axis_place){input, size_at(f->axes, (axis_place){input, 0}) == f->tensor->count};
}

/* The length of the input that this one describes: that with the most similar name, or else the
 * nearest before it. */
static int64_t described_length(const filling *f)
{
    const onnx_summary *summary = f->axes->summary;
    int64_t length = 1;
    size_t best = 0;
    for (size_t input = 0; input < summary->input_count; input++) {
        const size_t likeness = 1 + common_prefix(f->name, summary->inputs[input].name);
        if (input != f->input && tensor_port(f->axes, input)->rank >= 2 &&
            (likeness > best || (likeness == best && input < f->input))) {
            best = likeness;
            length = size_at(f->axes, time_axis(f, input));
        }
    }
    return length;
}

static element_rule *rule_for_lengths(filling *f)
{
    const int64_t past = size_at(f->axes, f->axes->past);
    const int64_t total = past + size_at(f->axes, f->axes->tokens);
    const int64_t named = named_length(&f->axes->summary->inputs[f->input], past, total);
    return named >= 0 ? with_number(f, constant_rule, named)
                      : with_number(f, length_rule, described_length(f));
}

/* NULL if the name says nothing. */
static element_rule *rule_by_name(filling *f)
{
    const onr_port *port = &f->axes->summary->inputs[f->input];
    const onr_tensor *x = f->tensor;
    const int64_t past = size_at(f->axes, f->axes->past);
    if (is_cache_switch(port)) {
        return with_number(f, constant_rule, past > 0);
    }
    if (is_sample_rate(port)) {
        return with_number(f, constant_rule, USUAL_SAMPLE_RATE);
    }
    if (is_mask(port)) {
        return mask_rule;
    }
    if (x->rank <= 2 && f->width == 2 &&
        mentions(f->name, "im_shape im_size image_shape image_size target_size")) {
        return image_size_rule;
    }
    if (is_positions(port)) {
        return with_number(f, position_rule, past);
    }
    return is_lengths(port) ? rule_for_lengths(f) : NULL;
}

/* How many of 0, 1, 2 and so on the type holds. */
static int64_t count_whole_numbers(onr_type type)
{
    const int bits = type_holds_fractions(type) ? type_random_bits(type)
                                                : type_bits(type) - !type_is_unsigned(type);
    return (int64_t)1 << smaller(bits, 48);
}

/* A few numbers beside the data are such as a speed or a scale, which must be positive. */
static bool holds_settings(const filling *f)
{
    const onr_port *port = &f->axes->summary->inputs[f->input];
    const bool is_few =
        port->rank == 0 || (port->rank == 1 && port->sizes[0] >= 0 && f->width <= MOST_SETTINGS);
    return f->input > 0 && (is_few || mentions(f->name, "scale_factor"));
}

static element_rule *choose_rule(filling *f)
{
    const onr_type type = f->tensor->type;
    element_rule *named = rule_by_name(f);
    if (named) {
        return named;
    }
    if (f->use->bound > 0 && type_is_numeric(type)) {
        return with_number(f, index_rule, smaller(f->use->bound, count_whole_numbers(type)));
    }
    if (f->use->vocabularies.count > 0) {
        return key_rule;
    }
    if (type_holds_fractions(type)) {
        return holds_settings(f) ? setting_rule : fraction_rule;
    }
    if (type_is_integer(type) && f->tensor->count == 1) {
        return with_number(f, constant_rule, 1);
    }
    /* Pixels, or quantized data. */
    const bool is_byte = type == ONR_TYPE_UINT8 || type == ONR_TYPE_INT8;
    return with_number(f, index_rule, is_byte ? count_whole_numbers(type) : 2);
}

/* ---- Tensors ---- */

static void fill_numbers(filling *f)
{
    onr_type type = f->tensor->type;
    int64_t count = f->tensor->count;
    element_rule *rule = choose_rule(f);
    if (type == ONR_TYPE_COMPLEX64 || type == ONR_TYPE_COMPLEX128) {
        type = type == ONR_TYPE_COMPLEX64 ? ONR_TYPE_FLOAT32 : ONR_TYPE_FLOAT64;
        count *= 2;
        rule = fraction_rule;
    }
    for (int64_t first = 0; first < count; first += BLOCK) {
        double block[BLOCK];
        const int64_t length = smaller(BLOCK, count - first);
        for (int64_t i = 0; i < length; i++) {
            block[i] = rule(f, first + i);
        }
        store_doubles(type, (char *)f->tensor->data + (size_t)first * onr_type_size(type), 1,
                      length, block);
    }
}

static void append_word(filling *f, const vocabulary *known, text *out)
{
    static const char *const words[] = {"the", "quick", "Brown", "fox", "jumps", "over", "42"};
    if (known) {
        const onr_string *key = element_address(known->keys, random_below(f, known->keys->count));
        text_append(out, key->bytes, key->size);
    } else {
        text_print(out, "%s", words[random_below(f, COUNT_OF(words))]);
    }
}

static onr_status fill_strings(filling *f)
{
    text element = {0};
    onr_status status = ONR_OK;
    for (int64_t i = 0; status == ONR_OK && i < f->tensor->count; i++) {
        const vocabulary *known = vocabulary_for(f, i);
        text_clear(&element);
        append_word(f, known, &element);
        for (int word = 1; known && known->is_of_words && word < WORDS_IN_TEXT; word++) {
            text_print(&element, " ");
            append_word(f, known, &element);
        }
        status = element.has_failed ? fail_memory()
                                    : onr_tensor_set_string(f->tensor, i, text_string(&element),
                                                            element.bytes.count);
    }
    text_free(&element);
    return status;
}

static onr_status make_tensor(filling *f, onr_type type, int rank, const int64_t *sizes,
                              onr_tensor **made)
{
    onr_status status = onr_tensor_create(type, rank, sizes, made);
    if (status != ONR_OK) {
        return status;
    }
    f->tensor = *made;
    f->width = rank > 0 ? sizes[rank - 1] : 1;
    if (type == ONR_TYPE_STRING) {
        return fill_strings(f);
    }
    fill_numbers(f);
    return ONR_OK;
}

/* ---- Containers ---- */

/* They must differ, so they are the first of a vocabulary, or else a count. */
static onr_status make_keys(const filling *f, onr_type type, onr_tensor **made)
{
    const onr_tensor *known = f->use->vocabularies.count ? f->use->vocabularies.items->keys : NULL;
    known = known && known->type == type ? known : NULL;
    const int64_t count = known ? known->count : MAP_ENTRIES;
    onr_status status = onr_tensor_create(type, 1, &count, made);
    for (int64_t i = 0; status == ONR_OK && i < count; i++) {
        if (type == ONR_TYPE_STRING) {
            const char digit = (char)('0' + i % MAP_ENTRIES);
            const onr_string key =
                known ? *(const onr_string *)element_address(known, i) : (onr_string){&digit, 1};
            status = onr_tensor_set_string(*made, i, key.bytes, key.size);
        } else {
            const int64_t key = known ? tensor_integer(known, i) : i;
            store_integers(type, element_address(*made, i), 1, 1, &key);
        }
    }
    return status;
}

static onr_status make_entries(filling *f, const onr_port *map, onr_tensor **items)
{
    const onr_status status = make_keys(f, map->items[0].type, &items[0]);
    filling values = *f;
    values.use = &(input_use){0};
    return status == ONR_OK
               ? make_tensor(&values, map->items[1].type, 1, items[0]->shape, &items[1])
               : status;
}

static onr_status make_declared(filling *f, const onr_port *port, onr_tensor **made);

static onr_status make_container(filling *f, const onr_port *port, onr_tensor **made)
{
    onr_tensor *items[SEQUENCE_ITEMS] = {0};
    /* Only the outermost has several items, or nesting would multiply them. */
    const bool has_several =
        port->type == ONR_TYPE_SEQUENCE && port == &f->axes->summary->inputs[f->input];
    const size_t count = has_several ? SEQUENCE_ITEMS : port->item_count;
    onr_status status = port->type == ONR_TYPE_MAP ? make_entries(f, port, items) : ONR_OK;
    for (size_t i = 0; status == ONR_OK && port->type != ONR_TYPE_MAP && i < count; i++) {
        status = make_declared(f, port->items, &items[i]);
    }
    if (status == ONR_OK) {
        status = onr_container_create(port->type, (const onr_tensor *const *)items, count, made);
    }
    for (size_t i = 0; i < count; i++) {
        onr_tensor_release(items[i]);
    }
    return status;
}

static onr_status make_declared(filling *f, const onr_port *port, onr_tensor **made)
{
    if (port->item_count > 0) {
        return make_container(f, port, made);
    }
    /* The items of a sequence seldom have a shape. */
    const bool is_item = port != &f->axes->summary->inputs[f->input];
    if (onr_type_size(port->type) == 0 || (port->rank < 0 && !is_item)) {
        return fail(ONR_ERROR_INPUT, "the model declares no %s for it, so it must be given",
                    onr_type_size(port->type) ? "shape" : "type");
    }
    int64_t sizes[MAX_RANK] = {SEQUENCE_ITEMS};
    for (int axis = 0; axis < port->rank; axis++) {
        sizes[axis] = size_at(f->axes, (axis_place){f->input, axis});
    }
    return make_tensor(f, port->type, port->rank < 0 ? 1 : port->rank, sizes, made);
}

onr_status make_value(const input_axes *axes, size_t input, const input_use *use, uint64_t seed,
                      onr_tensor **made)
{
    const onr_port *port = &axes->summary->inputs[input];
    filling f = {axes, input, port->name, use, .random_state = seed};
    for (const char *letter = port->name; *letter; letter++) {
        f.random_state = random_next(&f.random_state) ^ (unsigned char)*letter;
    }
    const onr_status status = make_declared(&f, port, made);
    return status == ONR_OK ? ONR_OK
                            : fail_within(status, "cannot make up input \"%s\"", port->name);
}
