#include "train/data/image_batches.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/table.h"
#include "engine/inputs.h"

enum {
    /* Boxes and keypoints have up to four numbers each, and may look like a tiny map. */
    MIN_FLOAT_MAP_SIDE = 5,
    MIN_CLASS_MAP_SIDE = 2
};

static image_size size_at(const int64_t *sizes, int axis)
{
    return (image_size){sizes[axis], sizes[axis + 1]};
}

/* The size at which an input takes images. A side is 0 where that is open. */
static image_size declared_image_size(const onr_port *port, const onr_picture_recipe *transform)
{
    image_size size = {0};
    if (port->rank == 4 || (port->rank == 3 && transform->channels == 1)) {
        size = size_at(port->sizes, port->rank == 4 && !transform->is_channels_last ? 2 : 1);
    } else if (port->rank == 2 && port->sizes[1] > 0 &&
               port->sizes[1] != transform->height * transform->width) {
        size.height = size.width = (int64_t)sqrt((double)port->sizes[1]);
    }
    return (image_size){larger(size.height, 0), larger(size.width, 0)};
}

/* ---- Recognising maps ---- */

typedef struct pixel_map {
    const onr_tensor *samples;
    int axis; /* Of the height, which the width follows. 0 if the tensor is no map. */
    image_size own;
    image_size result;
} pixel_map;

/* To within the rounding of a stride. */
static bool is_in_proportion(image_size size, image_size other)
{
    const double difference =
        (double)size.height * (double)other.width - (double)size.width * (double)other.height;
    return fabs(difference) < (double)larger(other.height, other.width);
}

/* 2 for one of the image's own sizes, 1 for its proportions, and 0 for neither. */
static int likeness(const image_geometry *g, image_size size, int64_t smallest)
{
    if (image_sizes_match(size, g->source) || image_sizes_match(size, g->resized) ||
        image_sizes_match(size, g->result)) {
        return 2;
    }
    return smaller(size.height, size.width) >= smallest &&
           (is_in_proportion(size, g->source) || is_in_proportion(size, g->resized) ||
            is_in_proportion(size, g->result));
}

/* Where two pairs of axes fit alike, the images' layout decides. */
static int find_height_axis(const image_batch *batch, const onr_tensor *samples, int64_t smallest)
{
    int found = 0;
    int best = 1;
    for (int axis = 1; samples->count > 0 && axis + 1 < samples->rank; axis++) {
        const int score = likeness(&batch->geometry, size_at(samples->shape, axis), smallest);
        if (score > best ||
            (score == best && !(found && batch->primary->recipe.is_channels_last))) {
            found = axis;
            best = score;
        }
    }
    return found;
}

static bool crops(const image_geometry *g)
{
    return !image_sizes_match(g->cropped, g->resized);
}

/* `port` is what the map feeds or is compared with, or NULL. */
static image_size choose_result_size(const image_batch *batch, const pixel_map *map,
                                     const onr_port *port)
{
    const image_geometry *g = &batch->geometry;
    const image_size own = map->own;
    image_size size = g->result;
    if (!image_sizes_match(own, g->source) && !image_sizes_match(own, g->resized)) {
        size.height = divide_up(own.height * g->cropped.height, g->resized.height);
        size.width = divide_up(own.width * g->cropped.width, g->resized.width);
        size = image_sizes_match(own, g->result) ? own : size;
    }
    if (!port || port->rank < 3) {
        return size;
    }
    const int usual_axis = batch->primary->recipe.is_channels_last ? 1 : port->rank - 2;
    const image_size declared =
        size_at(port->sizes, port->rank == map->samples->rank ? map->axis : usual_axis);
    return likeness(g, declared, 1) > 0 ? declared : size;
}

static pixel_map find_map(const image_batch *batch, const onr_tensor *samples, const onr_port *port,
                          int64_t smallest)
{
    pixel_map map = {samples,
                     .axis = batch->primary ? find_height_axis(batch, samples, smallest) : 0};
    if (map.axis) {
        map.own = size_at(samples->shape, map.axis);
        map.result = choose_result_size(batch, &map, port);
    }
    return map;
}

static pixel_map find_input_map(const image_batch *batch, const dataset_input *input, size_t index)
{
    return find_map(batch, input->samples, &batch->trainer->model->summary->inputs[index],
                    MIN_FLOAT_MAP_SIDE);
}

static pixel_map find_target_map(const image_batch *batch, const char *name,
                                 const target_source *target)
{
    const onnx_summary *summary = batch->trainer->model->summary;
    const onr_port *port = NULL;
    for (size_t i = 0; name && i < summary->output_count; i++) {
        port = strcmp(summary->outputs[i].name, name) == 0 ? &summary->outputs[i] : port;
    }
    const bool has_classes = target->kind == TARGET_LABELS || target->kind == TARGET_PROBABILITIES;
    return find_map(batch, target->samples, port,
                    has_classes ? MIN_CLASS_MAP_SIDE : MIN_FLOAT_MAP_SIDE);
}

/* ---- Checking what cannot be augmented ---- */

static onr_status accept_map(image_batch *batch, const pixel_map *map)
{
    const image_geometry *g = &batch->geometry;
    const image_size own = map->own;
    batch->has_maps = true;
    if (!crops(g) || image_sizes_match(own, g->source) || !image_sizes_match(own, map->result)) {
        return ONR_OK;
    }
    return fail(ONR_ERROR_INPUT,
                "its %" PRId64 "x%" PRId64 " pixels may cover the whole image of %" PRId64
                "x%" PRId64 ", or only the crop; give it for the whole image, at that size or at "
                "%" PRId64 "x%" PRId64,
                own.width, own.height, g->source.width, g->source.height, g->resized.width,
                g->resized.height);
}

/* A class, a set of classes or one number is taken to describe the whole image. */
static bool may_hold_coordinates(const image_batch *batch, const target_source *source,
                                 onr_loss loss)
{
    const onr_tensor *target = source->samples;
    const target_kind kind = source->kind;
    const int64_t width = target->count / target->shape[0];
    if (width <= 1 || kind == TARGET_LABELS || kind == TARGET_FLOATS) {
        return width > 1;
    }
    bool is_vector = false;
    for (int axis = 1; axis < target->rank; axis++) {
        is_vector |= target->shape[axis] == width;
    }
    const onr_picture_recipe *transform = &batch->primary->recipe;
    return !is_vector ||
           (loss != ONR_LOSS_CROSS_ENTROPY && width % (transform->height * transform->width) == 0);
}

static onr_status check_inputs(image_batch *batch)
{
    const onr_dataset *data = batch->job->data;
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < data->inputs.count; i++) {
        const dataset_input *input = &data->inputs.items[i];
        size_t index = 0;
        status = input_find(batch->trainer->model->summary, input->name, &index);
        const pixel_map map = find_input_map(batch, input, index);
        if (status == ONR_OK && map.axis && accept_map(batch, &map) != ONR_OK) {
            return fail_within(ONR_ERROR_INPUT, "input \"%s\"", input->name);
        }
    }
    return status;
}

/* ---- Augmenting maps ---- */

/* The map's pixel under the centre of one of the result's, along one axis. */
static int64_t nearest(int64_t place, int64_t result, int64_t start, int64_t cropped,
                       int64_t resized, int64_t own)
{
    const double centre = (double)start + ((double)place + 0.5) * (double)cropped / (double)result;
    return smaller((int64_t)(centre * (double)own / (double)resized), own - 1);
}

static void augment_plane(const pixel_map *map, const image_geometry *g, size_t pixel_bytes,
                          const char *source, char *target)
{
    const image_size own = map->own;
    const image_size size = map->result;
    for (int64_t y = 0; y < size.height; y++) {
        const int64_t row =
            nearest(y, size.height, g->top, g->cropped.height, g->resized.height, own.height);
        for (int64_t x = 0; x < size.width; x++, target += pixel_bytes) {
            const int64_t column = nearest(g->is_mirrored ? size.width - 1 - x : x, size.width,
                                           g->left, g->cropped.width, g->resized.width, own.width);
            memcpy(target, source + (size_t)(row * own.width + column) * pixel_bytes, pixel_bytes);
        }
    }
}

static onr_status augment_maps(const image_batch *batch, const pixel_map *map,
                               const sample_range *chosen, int64_t rows, onr_tensor **moved)
{
    const onr_tensor *samples = map->samples;
    int64_t sizes[MAX_RANK];
    memcpy(sizes, samples->shape, sizeof sizes);
    sizes[0] = rows;
    sizes[map->axis] = map->result.height;
    sizes[map->axis + 1] = map->result.width;
    const onr_status status = tensor_recycle(samples->type, samples->rank, sizes, moved);
    int64_t planes = 1;
    for (int axis = 1; axis < map->axis; axis++) {
        planes *= sizes[axis];
    }
    const int64_t plane = samples->count / samples->shape[0] / planes;
    const int64_t depth = plane / map->own.height / map->own.width;
    for (int64_t row = 0; status == ONR_OK && row < rows; row++) {
        const int64_t sample = sample_at(chosen, row);
        image_geometry g = batch->geometry;
        images_augment_geometry(&batch->primary->recipe, batch->key, sample, &g);
        for (int64_t i = 0; i < planes; i++) {
            augment_plane(map, &g, (size_t)depth * onr_type_size(samples->type),
                          element_address(samples, (sample * planes + i) * plane),
                          element_address(*moved, (row * planes + i) * depth * map->result.height *
                                                      map->result.width));
        }
    }
    return status;
}

static onr_status check_plain_target(const image_batch *batch, const target_source *source,
                                     onr_loss loss)
{
    const onr_tensor *target = source->samples;
    const onr_picture_recipe *transform = &batch->primary->recipe;
    if (!batch->key || !(transform->crops_at_random || transform->flips_at_random) ||
        !may_hold_coordinates(batch, source, loss)) {
        return ONR_OK;
    }
    return fail(ONR_ERROR_INPUT,
                "the target has %" PRId64 " values for each image, and is no mask with its height "
                "and width, so random crops and flips cannot move it and would falsify boxes, "
                "points or text; train without them",
                target->count / target->shape[0]);
}

/* Those of every rank, since the labels that a crop keeps decide each rank's share of the loss. */
onr_status image_batch_targets(image_batch *batch, size_t term, batch_targets *targets)
{
    if (!batch->primary || targets->source.kind == TARGET_NONE) {
        return ONR_OK;
    }
    const loss_term *loss = &batch->trainer->goal.terms[term];
    const pixel_map map = find_target_map(batch, loss->output, &targets->source);
    if (!map.axis) {
        return check_plain_target(batch, &targets->source, loss->kind);
    }
    if (accept_map(batch, &map) != ONR_OK) {
        return fail_within(ONR_ERROR_INPUT, "the target");
    }
    onr_tensor **augmented = &batch->trainer->made_targets[term];
    const onr_status status =
        augment_maps(batch, &map, &targets->whole, targets->whole.count, augmented);
    batch_targets_replace(targets, *augmented);
    return status;
}

/* Only a map needs the size of an image, which costs a decoding. */
static onr_status measure_primary(image_batch *batch)
{
    const onr_dataset *data = batch->job->data;
    bool may_have_maps = data->target && data->target->rank > 2;
    for (size_t i = 0; i < data->inputs.count; i++) {
        may_have_maps |= data->inputs.items[i].samples->rank > 2;
    }
    for (size_t i = 0; i < data->named_targets.count; i++) {
        may_have_maps |= data->named_targets.items[i].samples->rank > 2;
    }
    const onnx_summary *summary = batch->trainer->model->summary;
    size_t index = 0;
    const onr_status status = input_find(summary, batch->primary->name, &index);
    batch->loader = &batch->trainer->loaders[index];
    if (status != ONR_OK || !may_have_maps) {
        return status;
    }
    return images_measure_first(
        batch->loader, batch->primary,
        declared_image_size(&summary->inputs[index], &batch->primary->recipe), &batch->geometry);
}

onr_status image_batch_begin(onr_trainer *trainer, const batch_job *job, image_batch *batch)
{
    const uint64_t key =
        hash_word(hash_word(1, (uint64_t)trainer->at.seed), (uint64_t)trainer->at.epochs) | 1;
    *batch = (image_batch){trainer, job, .key = job->trains ? key : 0};
    for (size_t i = job->data->inputs.count; i-- > 0;) {
        const dataset_input *input = &job->data->inputs.items[i];
        batch->primary = input->recipe.channels ? input : batch->primary;
    }
    if (!batch->primary) {
        return ONR_OK;
    }
    const onr_status status = measure_primary(batch);
    return status == ONR_OK ? check_inputs(batch) : status;
}

/* ---- Inputs ---- */

/* A model may take grey images as [batch, height, width], or as [batch, pixels]. */
static void drop_grey_channel(const onr_port *port, const onr_picture_recipe *transform,
                              onr_tensor *images)
{
    if (transform->channels == 1 && (port->rank == 2 || port->rank == 3)) {
        const image_size size = size_at(images->shape, transform->is_channels_last ? 1 : 2);
        images->rank = port->rank;
        images->shape[1] = port->rank == 2 ? size.height * size.width : size.height;
        images->shape[2] = size.width;
    }
}

static onr_status decode_images(const image_batch *batch, const dataset_input *input, size_t index,
                                int64_t fixed_rows, const sample_range *chosen, onr_tensor *decoded)
{
    const onr_trainer *trainer = batch->trainer;
    const onr_port *port = &trainer->model->summary->inputs[index];
    const sample_range next = ranks_share(&trainer->ranks, &batch->job->next);
    const image_request wanted = {
        .type = port->type == ONR_TYPE_UNDEFINED ? ONR_TYPE_FLOAT32 : port->type,
        .size = declared_image_size(port, &input->recipe),
        .resized =
            batch->has_maps && input == batch->primary ? batch->geometry.resized : (image_size){0},
        .key = batch->key,
    };
    const onr_tensor *images = NULL;
    const onr_status status = image_loader_take(&trainer->loaders[index], input, chosen, &next,
                                                fixed_rows, &wanted, &images);
    if (status == ONR_OK) {
        *decoded = *images;
        drop_grey_channel(port, &input->recipe, decoded);
    }
    return status;
}

onr_status image_batch_input(const image_batch *batch, const dataset_input *input, size_t index,
                             int64_t fixed_rows, onr_tensor *decoded, onr_tensor **samples,
                             sample_range *chosen)
{
    const int64_t rows = fixed_rows > 0 ? fixed_rows : chosen->count;
    const pixel_map map = find_input_map(batch, input, index);
    if (!map.axis && !input->recipe.channels) {
        return ONR_OK;
    }
    const onr_status status =
        map.axis ? augment_maps(batch, &map, chosen, rows, &batch->loader->augmented_input)
                 : decode_images(batch, input, index, fixed_rows, chosen, decoded);
    *samples = map.axis ? batch->loader->augmented_input : decoded;
    *chosen = (sample_range){.total = rows, .count = rows};
    return status;
}
