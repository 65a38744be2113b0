#include "train/data/preprocessing.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/table.h"
#include "base/tensor/types.h"
#include "base/text.h"
#include "engine/inputs.h"
#include "formats/image/preprocessing.h"
#include "formats/utf8.h"

static const char *const filter_names[] = {
    [ONR_FILTER_BILINEAR] = "bilinear",
    [ONR_FILTER_BICUBIC] = "bicubic",
};

static const char *stored_text(const onr_model *model)
{
    for (size_t i = 0; i < model->summary->metadata_count; i++) {
        const onr_metadata *entry = &model->summary->metadata[i];
        if (strcmp(entry->key, PREPROCESSING_KEY) == 0) {
            return entry->value;
        }
    }
    return "{}";
}

static onr_status fail_as_damaged(void)
{
    return fail(ONR_ERROR_FORMAT, "the model's metadata \"" PREPROCESSING_KEY "\" is damaged");
}

static onr_status parse(const char *json, json_t **inputs)
{
    json_error_t error;
    *inputs = json_loads(json, 0, &error);
    if (!*inputs && json_error_code(&error) == json_error_out_of_memory) {
        return fail_memory();
    }
    return json_is_object(*inputs) ? ONR_OK : fail_as_damaged();
}

/* ---- Writing ---- */

typedef struct value_summary {
    double largest;
    bool are_whole;
} value_summary;

/* Of evenly spaced samples, since the whole may be larger than memory. */
static value_summary summarise_values(const onr_tensor *samples)
{
    const int64_t max_rows = 256;
    const int64_t max_in_row = 1 << 16;
    if (samples->type == ONR_TYPE_UINT8) {
        return (value_summary){UINT8_MAX, true};
    }
    value_summary found = {0, true};
    const int64_t width = samples->count / samples->shape[0];
    const int64_t stride = divide_up(samples->shape[0], max_rows);
    for (int64_t row = 0; row < samples->shape[0]; row += stride) {
        for (int64_t i = 0; i < smaller(width, max_in_row); i++) {
            const double number = tensor_double(samples, row * width + i);
            found.largest = isfinite(number) ? fmax(found.largest, fabs(number)) : found.largest;
            found.are_whole &= isnan(number) || number == floor(number);
        }
    }
    return found;
}

static json_t *describe_channels(const double *values, int channels)
{
    return json_pack(channels == 1   ? "[f]"
                     : channels == 3 ? "[fff]"
                                     : "[ffff]",
                     values[0], values[1], values[2], values[3]);
}

static json_t *describe_image(const dataset_input *input)
{
    onr_picture_recipe r = input->recipe;
    for (int channel = 0; input->scale != 0 && channel < r.channels; channel++) {
        r.deviation[channel] /= input->scale;
    }
    return json_pack("{s{ss sI s[II] s[II] ss so so}}", "image", "layout",
                     r.is_channels_last ? "HWC" : "CHW", "short_side", (json_int_t)r.short_side,
                     "resize", (json_int_t)r.resized_height, (json_int_t)r.resized_width, "crop",
                     (json_int_t)r.height, (json_int_t)r.width, "filter", filter_names[r.filter],
                     "mean", describe_channels(r.mean, r.channels), "std",
                     describe_channels(r.deviation, r.channels));
}

/* Unscaled pixels of 0..255 are worth a record too, since an image file would become 0..1. */
static json_t *describe_numbers(const dataset_input *input, json_t *earlier)
{
    const value_summary values = summarise_values(input->samples);
    const bool are_pixels =
        values.are_whole && values.largest > INT8_MAX && values.largest <= UINT8_MAX;
    if (input->scale != 1 || are_pixels) {
        return json_pack("{sf s{ss sf sb}}", "scale", input->scale, "samples", "type",
                         onr_type_name(input->samples->type), "largest", values.largest, "whole",
                         values.are_whole);
    }
    /* Fractions that follow images or whole numbers were prepared by the caller in the same way. */
    const bool stays_true =
        !values.are_whole &&
        (json_object_get(earlier, "image") ||
         json_is_true(json_object_get(json_object_get(earlier, "samples"), "whole")));
    return stays_true ? json_copy(earlier) : json_object();
}

static json_t *describe_columns(const dataset_input *input)
{
    json_t *names = json_array();
    for (int64_t i = 0; names && i < input->columns->count; i++) {
        const onr_string name = ((const onr_string *)input->columns->data)[i];
        if (json_array_append_new(names, json_stringn(name.size ? name.bytes : "", name.size))) {
            json_decref(names);
            return NULL;
        }
    }
    return names;
}

static onr_status describe_input(const onr_port *port, const dataset_input *input, json_t *inputs)
{
    json_t *earlier = json_object_get(inputs, input->name);
    json_t *entry = input->recipe.channels ? describe_image(input)
                    : onr_type_is_floating(port->type) || input->scale != 1
                        ? describe_numbers(input, earlier)
                        : json_object();
    /* Samples with no names are in the order that the model already has. */
    json_t *earlier_columns = json_object_get(earlier, "columns");
    bool has_failed = !entry;
    if (entry && (input->columns || earlier_columns)) {
        has_failed = json_object_set_new(entry, "columns",
                                         input->columns ? describe_columns(input)
                                                        : json_incref(earlier_columns));
    }
    if (json_object_size(entry) > 0) {
        has_failed |= json_object_set(inputs, input->name, entry) != 0;
    } else {
        (void)json_object_del(inputs, input->name);
    }
    json_decref(entry);
    return has_failed ? fail_memory() : ONR_OK;
}

static int append_json(const char *piece, size_t size, void *out)
{
    text_append(out, piece, size);
    return 0;
}

/* Leaves *json NULL if nothing has ever been applied. */
static onr_status describe_dataset(const char *earlier, const onr_model *model,
                                   const onr_dataset *data, char **json)
{
    json_t *inputs = NULL;
    onr_status status = parse(earlier, &inputs);
    const size_t earlier_count = json_object_size(inputs);
    for (size_t i = 0; status == ONR_OK && i < data->inputs.count; i++) {
        const dataset_input *input = &data->inputs.items[i];
        size_t index = 0;
        status = input_find(model->summary, input->name, &index);
        if (status == ONR_OK && utf8_is_valid((onr_string){input->name, strlen(input->name)})) {
            status = describe_input(&model->summary->inputs[index], input, inputs);
        }
    }
    if (status == ONR_OK && earlier_count + json_object_size(inputs) > 0) {
        text printed = {0};
        printed.has_failed |=
            json_dump_callback(inputs, append_json, &printed, JSON_COMPACT | JSON_SORT_KEYS) != 0;
        status = text_finish(&printed, json);
    }
    json_decref(inputs);
    return status;
}

static uint64_t hash_settings(const onr_dataset *data)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < data->inputs.count; i++) {
        const dataset_input *input = &data->inputs.items[i];
        hash = hash_bytes(hash, input->name, strlen(input->name));
        hash = hash_bytes(hash, &input->scale, sizeof input->scale);
        hash = hash_bytes(hash, &input->recipe, sizeof input->recipe);
        hash = hash_word(hash_word(hash, input->samples->type), input->columns_hash);
    }
    return hash | 1;
}

static void replace_text(preprocessing_text *place, preprocessing_text with)
{
    memory_free(place->json);
    *place = with;
}

onr_status preprocessing_propose(preprocessing_record *record, const onr_model *model,
                                 const onr_dataset *data)
{
    const uint64_t hash = hash_settings(data);
    replace_text(&record->proposed, (preprocessing_text){0});
    if (hash == record->applied.dataset) {
        return ONR_OK;
    }
    record->proposed.dataset = hash;
    return describe_dataset(record->applied.json ? record->applied.json : stored_text(model), model,
                            data, &record->proposed.json);
}

void preprocessing_accept(preprocessing_record *record)
{
    if (record->proposed.json) {
        replace_text(&record->applied, record->proposed);
    } else if (record->proposed.dataset) {
        record->applied.dataset = record->proposed.dataset;
    }
    record->proposed = (preprocessing_text){0};
}

void preprocessing_restore(preprocessing_record *record, char *json)
{
    replace_text(&record->applied, (preprocessing_text){.json = json});
}

void preprocessing_record_free(preprocessing_record *record)
{
    memory_free(record->applied.json);
    memory_free(record->proposed.json);
}

/* ---- Reading ---- */

/* What the caller gets is its first member. */
typedef struct stored_preprocessing {
    onr_preprocessing shown;
    onr_picture_recipe recipe;
    json_t *inputs; /* Holds the names of the columns. */
} stored_preprocessing;

static bool read_channels(const json_t *list, int channels, double *values)
{
    bool are_numbers = json_array_size(list) == (size_t)channels;
    for (int channel = 0; are_numbers && channel < channels; channel++) {
        are_numbers = json_is_number(json_array_get(list, (size_t)channel));
        values[channel] = json_number_value(json_array_get(list, (size_t)channel));
    }
    return are_numbers;
}

static bool read_image(json_t *image, onr_picture_recipe *transform)
{
    const char *layout = NULL;
    const char *filter = NULL;
    json_int_t sides[5] = {0};
    json_t *mean = NULL;
    json_t *deviation = NULL;
    if (json_unpack(image, "{ss sI s[II] s[II] ss so so}", "layout", &layout, "short_side",
                    &sides[0], "resize", &sides[1], &sides[2], "crop", &sides[3], &sides[4],
                    "filter", &filter, "mean", &mean, "std", &deviation) != 0 ||
        json_array_size(mean) > COUNT_OF(transform->mean)) {
        return false;
    }
    *transform = (onr_picture_recipe){.channels = (int)json_array_size(mean),
                                      .is_channels_last = strcmp(layout, "HWC") == 0,
                                      .short_side = sides[0],
                                      .resized_height = sides[1],
                                      .resized_width = sides[2],
                                      .height = sides[3],
                                      .width = sides[4]};
    while (transform->filter < COUNT_OF(filter_names) &&
           strcmp(filter, filter_names[transform->filter]) != 0) {
        transform->filter++;
    }
    return read_channels(mean, transform->channels, transform->mean) &&
           read_channels(deviation, transform->channels, transform->deviation) &&
           image_recipe_check(transform) == ONR_OK;
}

static bool read_samples(json_t *samples, onr_preprocessing *shown)
{
    const char *name = NULL;
    int are_whole = 0;
    if (json_unpack(samples, "{ss sF sb}", "type", &name, "largest", &shown->largest_value, "whole",
                    &are_whole) != 0) {
        return false;
    }
    shown->had_whole_numbers = are_whole;
    for (onr_type type = ONR_TYPE_FLOAT32; onr_type_size(type) > 0; type++) {
        shown->sample_type = strcmp(name, onr_type_name(type)) == 0 ? type : shown->sample_type;
    }
    return true;
}

static onr_status read_columns(const json_t *list, onr_preprocessing *shown)
{
    const char **names = (const char **)memory_allocate(json_array_size(list), sizeof *names);
    if (!names) {
        return fail_memory();
    }
    shown->columns = names;
    shown->column_count = json_array_size(list);
    bool are_names = json_is_array(list);
    for (size_t i = 0; are_names && i < shown->column_count; i++) {
        names[i] = json_string_value(json_array_get(list, i));
        are_names = names[i] != NULL;
    }
    return are_names ? ONR_OK : fail_as_damaged();
}

static onr_status read_entry(json_t *entry, stored_preprocessing *stored)
{
    json_t *image = NULL;
    json_t *samples = NULL;
    json_t *columns = NULL;
    if (json_unpack(entry, "{s?o s?F s?o s?o}", "image", &image, "scale", &stored->shown.scale,
                    "samples", &samples, "columns", &columns) != 0 ||
        (image && !read_image(image, &stored->recipe)) ||
        (samples && !read_samples(samples, &stored->shown))) {
        return fail_as_damaged();
    }
    stored->shown.image = image ? &stored->recipe : NULL;
    return columns ? read_columns(columns, &stored->shown) : ONR_OK;
}

onr_status preprocessing_read(const onr_model *model, const char *input,
                              onr_preprocessing **preprocessing)
{
    stored_preprocessing *stored = memory_allocate(1, sizeof *stored);
    if (!stored) {
        return fail_memory();
    }
    stored->shown.scale = 1;
    size_t index = 0;
    onr_status status = input_find(model->summary, input, &index);
    status = status == ONR_OK ? parse(stored_text(model), &stored->inputs) : status;
    json_t *entry = json_object_get(stored->inputs, input);
    status = status == ONR_OK && entry ? read_entry(entry, stored) : status;
    if (status == ONR_OK) {
        *preprocessing = &stored->shown;
    } else {
        preprocessing_free(&stored->shown);
    }
    return status;
}

void preprocessing_free(onr_preprocessing *preprocessing)
{
    stored_preprocessing *stored = (stored_preprocessing *)preprocessing;
    if (stored) {
        memory_free((void *)stored->shown.columns);
        json_decref(stored->inputs);
        memory_free(stored);
    }
}
