/* A folder of masks for segmentation, with a PNG for each image. */
#ifndef CLI_TRAIN_MASKS_H
#define CLI_TRAIN_MASKS_H

#include "cli/scratch.h"
#include "onnxrun.h"

typedef struct image_folder {
    const char *path; /* NULL if the samples are no images. */
    text_list files;
    onr_picture_recipe recipe;
} image_folder;

/* Creates uint8 [images, height, width] of class numbers. */
bool masks_read(const char *folder, const image_folder *images, onr_tensor **masks);

#endif
