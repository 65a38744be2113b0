#include "cli/input/preprocessing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/elements.h"
#include "cli/folders.h"
#include "cli/input/files/audio.h"
#include "cli/messages.h"

/* ---- Reading the stored record and --scale ---- */

static bool read_stored(const onr_model *model, slot *input)
{
    onr_preprocessing *stored = NULL;
    if (!succeeded(onr_model_read_preprocessing(model, onr_port_name(input->port), &stored))) {
        return false;
    }
    input_preprocessing *made = scratch_allocate(1, sizeof *made);
    made->stored = *stored;
    for (size_t index = 0; index < stored->column_count; index++) {
        text_list_add(&made->columns, text_format("%s", stored->columns[index]));
    }
    made->stored.columns = made->columns.items;
    if (stored->image) {
        onr_picture_recipe *recipe = scratch_allocate(1, sizeof *recipe);
        *recipe = *stored->image;
        made->stored.image = recipe;
    }
    onr_preprocessing_release(stored);
    input->prepared = made;
    return true;
}

/* Reads "0.5" or "1/255". */
static bool parse_scale(const char *text, double *scale)
{
    char *end = NULL;
    *scale = strtod(text, &end);
    if (end != text && *end == '/') {
        text = end + 1;
        *scale /= strtod(text, &end);
    }
    return end != text && !*end && isfinite(*scale) && *scale != 0;
}

/* Images that train, or that the model has a recipe for, are scaled by --std alone. */
static bool takes_scale(const port_list *ports, const slot *input)
{
    if (!input->prepared || !onr_type_is_floating(onr_port_type(input->port))) {
        return false;
    }
    return input->tensor || input->csv ||
           !(ports->holds_samples || input->prepared->stored.image || is_audio_file(input->path));
}

static bool attach_scale(const port_list *ports, const char *argument)
{
    const char *sign = strrchr(argument, '=');
    const char *name = sign ? text_format("%.*s", (int)(sign - argument), argument) : NULL;
    double scale = 1;
    if (!parse_scale(sign ? sign + 1 : argument, &scale)) {
        return refuse("--scale expects a factor such as 0.5 or 1/255, not \"%s\"", argument);
    }
    bool is_used = false;
    for (const slot *input = ports->slots; input < ports->slots + ports->count; input++) {
        if (takes_scale(ports, input) && (!name || strcmp(name, onr_port_name(input->port)) == 0)) {
            input->prepared->scale = scale;
            is_used = true;
        }
    }
    return is_used || refuse("--scale %s matches no floating-point input that was given as "
                             "numbers; %s",
                             argument, ports_text(ports));
}

bool preprocessing_attach(port_list *ports, const onr_model *model, const text_list *scales)
{
    bool is_valid = true;
    for (slot *input = ports->slots; is_valid && input < ports->slots + ports->count; input++) {
        is_valid = !input->path || read_stored(model, input);
    }
    for (size_t index = 0; is_valid && index < scales->count; index++) {
        is_valid = attach_scale(ports, scales->items[index]);
    }
    return is_valid;
}

/* ---- Telling raw data from prepared ---- */

static const char *scale_text(double scale)
{
    const double divisor = round(1 / scale);
    return divisor > 1 && fabs(scale * divisor - 1) < 1e-9 ? text_format("1/%.0f", divisor)
                                                           : text_format("%.9g", scale);
}

typedef struct value_survey {
    double largest;
    bool has_fractions;
} value_survey;

/* Samples evenly spaced blocks, since the whole may be larger than memory. */
static value_survey survey_values(const onr_tensor *tensor)
{
    const int64_t most_blocks = 1024;
    const int64_t stride =
        ELEMENT_BLOCK + onr_tensor_count(tensor) / most_blocks / ELEMENT_BLOCK * ELEMENT_BLOCK;
    value_survey found = {0};
    for (int64_t first = 0; first < onr_tensor_count(tensor); first += stride) {
        double doubles[ELEMENT_BLOCK];
        const int64_t count = read_doubles(tensor, first, ELEMENT_BLOCK, doubles);
        for (int64_t index = 0; index < count; index++) {
            if (isfinite(doubles[index])) {
                found.largest = fmax(found.largest, fabs(doubles[index]));
                found.has_fractions |= doubles[index] != floor(doubles[index]);
            }
        }
    }
    return found;
}

typedef enum data_state {
    DATA_RAW,
    DATA_PREPARED,
    DATA_DOUBTFUL
} data_state;

/* Data is raw, as training's was, unless it could not be or its range says otherwise. */
static data_state classify_data(const slot *input, const onr_preprocessing *stored)
{
    const bool has_same_columns = input->columns.count > 0 && stored->column_count > 0;
    if (kind_of(onr_tensor_type(input->tensor)) == ELEMENT_INTEGER || has_same_columns ||
        stored->scale == 1) {
        return DATA_RAW;
    }
    const value_survey values = survey_values(input->tensor);
    const double factor = fabs(stored->scale);
    const bool fits_prepared = values.largest <= 2 * stored->largest_value * factor;
    if (stored->had_whole_numbers && values.has_fractions) {
        return fits_prepared ? DATA_PREPARED : DATA_DOUBTFUL;
    }
    /* Below this, the two ranges are too far apart for raw data to lie in the other by chance. */
    const double decisive_factor = 1.0 / 16;
    if (values.largest > 0 && fits_prepared && factor <= decisive_factor) {
        return stored->sample_type == ONR_TYPE_UINT8 && !input->csv ? DATA_PREPARED : DATA_DOUBTFUL;
    }
    return DATA_RAW;
}

/* A uint8 tensor does not say which axis is its channels, so only a recipe that is one factor for
 * all of them can be applied. */
static bool scale_for_recipe(const slot *input, const onr_picture_recipe *recipe, double *scale)
{
    bool is_factor = true;
    for (int channel = 0; channel < recipe->channels; channel++) {
        is_factor &=
            recipe->mean[channel] == 0 && recipe->deviation[channel] == recipe->deviation[0];
    }
    *scale = 1 / (255 * recipe->deviation[0]);
    return is_factor || refuse("%s holds raw pixels, but the model was trained on image files "
                               "with a mean and std; give image files or normalised floats, or "
                               "set --scale",
                               input->path);
}

static bool scale_as_stored(const slot *input, double *scale)
{
    const onr_preprocessing *stored = &input->prepared->stored;
    if (stored->image) {
        const bool are_pixels = onr_tensor_type(input->tensor) == ONR_TYPE_UINT8;
        return !are_pixels || scale_for_recipe(input, stored->image, scale);
    }
    if (stored->sample_type == ONR_TYPE_UNDEFINED && stored->scale == 1) {
        return true;
    }
    const data_state state = classify_data(input, stored);
    const char *factor = scale_text(stored->scale);
    if (state == DATA_PREPARED) {
        note("%s: taken as already scaled; training's --scale %s would scale it again", input->path,
             factor);
    }
    *scale = state == DATA_RAW ? stored->scale : 0;
    return state != DATA_DOUBTFUL ||
           refuse("%s may or may not be scaled already: the model was trained on values up to %g, "
                  "times %s; add --scale %s for raw data, or --scale 1",
                  input->path, stored->largest_value, factor, factor);
}

bool preprocessing_scale_of_tensor(const slot *input, double *scale)
{
    *scale = input->prepared ? input->prepared->scale : 0;
    if (!input->prepared || *scale != 0 || !onr_type_is_floating(onr_port_type(input->port)) ||
        onr_type_is_container(onr_tensor_type(input->tensor)) || !holds_numbers(input->tensor)) {
        return true;
    }
    const bool is_chosen = scale_as_stored(input, scale);
    if (is_chosen && *scale != 0 && *scale != 1) {
        note("%s: scaled by %s, as in training", input->path, scale_text(*scale));
    }
    return is_chosen;
}

bool preprocessing_scale_of_pixels(const input_preprocessing *wanted, double *scale)
{
    const onr_preprocessing *stored = &wanted->stored;
    const double largest = stored->largest_value;
    const bool were_bytes = largest > INT8_MAX && largest <= UINT8_MAX;
    *scale = were_bytes ? stored->scale : stored->scale / UINT8_MAX;
    return were_bytes || largest <= 1 ||
           refuse("the model was trained on values up to %g, times %s, which are not plainly "
                  "pixels; say what an image's 0..255 become, with --scale or --std",
                  largest, scale_text(stored->scale));
}
