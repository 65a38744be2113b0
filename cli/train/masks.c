#include "cli/train/masks.h"

#include <stdlib.h>
#include <string.h>

#include "cli/folders.h"
#include "cli/messages.h"
#include "cli/unicode.h"

/* ---- Which is whose ---- */

typedef struct mask_file {
    const char *stem;
    const char *path;
} mask_file;

/* The path within the folder, without its extension or an ending "_mask". */
static const char *stem_of(const char *path, const char *folder)
{
    const char *inside = path + strlen(folder);
    char *stem = text_format("%s", composed_text(inside + strspn(inside, "/")));
    char *dot = strrchr(stem, '.');
    if (dot && !strchr(dot, '/')) {
        *dot = '\0';
    }
    if (has_extension(stem, "_mask")) {
        stem[strlen(stem) - strlen("_mask")] = '\0';
    }
    return stem;
}

static int compare_stems(const void *first, const void *second)
{
    return strcmp(((const mask_file *)first)->stem, ((const mask_file *)second)->stem);
}

static bool is_png(const char *path)
{
    return has_extension(path, ".png");
}

static bool find_masks(const char *folder, const image_folder *images, text_list *paths)
{
    text_list all = {0};
    if (!list_files_below(folder, is_png, &all)) {
        return false;
    }
    mask_file *files = scratch_allocate(all.count, sizeof *files);
    for (size_t index = 0; index < all.count; index++) {
        files[index] = (mask_file){stem_of(all.items[index], folder), all.items[index]};
    }
    qsort(files, all.count, sizeof *files, compare_stems);
    for (size_t index = 1; index < all.count; index++) {
        if (compare_stems(&files[index - 1], &files[index]) == 0) {
            return refuse("%s and %s are masks of one image", files[index - 1].path,
                          files[index].path);
        }
    }
    for (size_t index = 0; index < images->files.count; index++) {
        const mask_file wanted = {.stem = stem_of(images->files.items[index], images->path)};
        const mask_file *found = bsearch(&wanted, files, all.count, sizeof *files, compare_stems);
        if (!found) {
            return refuse("%s has no mask: there is no %s.png", images->files.items[index],
                          path_join(folder, wanted.stem));
        }
        text_list_add(paths, found->path);
    }
    return true;
}

/* ---- Reading ---- */

/* By nearest neighbour, which invents no class. */
static void resample(const onr_tensor *mask, const int64_t size[2], uint8_t *target)
{
    const int64_t *own = onr_tensor_shape(mask);
    const uint8_t *source = onr_tensor_data(mask);
    for (int64_t y = 0; y < size[0]; y++) {
        const uint8_t *row = source + (2 * y + 1) * own[0] / (2 * size[0]) * own[1];
        for (int64_t x = 0; x < size[1]; x++) {
            *target++ = row[(2 * x + 1) * own[1] / (2 * size[1])];
        }
    }
}

/* Masks of black and white have two classes. Among other numbers, 255 is one of them. */
static void number_black_and_white(const char *folder, onr_tensor *masks)
{
    uint8_t *pixels = onr_tensor_mutable_data(masks);
    const int64_t count = onr_tensor_count(masks);
    bool has_white = false;
    for (int64_t index = 0; index < count; index++) {
        if (pixels[index] != 0 && pixels[index] != UINT8_MAX) {
            return;
        }
        has_white |= pixels[index] != 0;
    }
    for (int64_t index = 0; index < count; index++) {
        pixels[index] = pixels[index] != 0;
    }
    if (has_white) {
        note("%s: black is class 0, and white is class 1", folder);
    }
}

bool masks_read(const char *folder, const image_folder *images, onr_tensor **masks)
{
    text_list paths = {0};
    bool is_read = find_masks(folder, images, &paths);
    /* They cover the whole image, so they need only the size that it is resized to. */
    int64_t sizes[] = {(int64_t)paths.count, images->recipe.resized_height,
                       images->recipe.resized_width};
    for (size_t index = 0; is_read && index < paths.count; index++) {
        onr_tensor *mask = NULL;
        is_read = succeeded(onr_mask_load(paths.items[index], &mask));
        if (is_read && index == 0) {
            if (images->recipe.short_side || !sizes[1] || !sizes[2]) {
                memcpy(sizes + 1, onr_tensor_shape(mask), 2 * sizeof *sizes);
            }
            is_read = succeeded(onr_tensor_create(ONR_TYPE_UINT8, 3, sizes, masks));
        }
        if (is_read) {
            resample(mask, sizes + 1,
                     (uint8_t *)onr_tensor_mutable_data(*masks) +
                         (int64_t)index * sizes[1] * sizes[2]);
        }
        onr_tensor_release(mask);
    }
    if (is_read && *masks) {
        number_black_and_white(folder, *masks);
    }
    return is_read;
}
