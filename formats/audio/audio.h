/* Audio, as float32 [channels, frames] in -1..1. */
#ifndef FORMATS_AUDIO_AUDIO_H
#define FORMATS_AUDIO_AUDIO_H

#include "base/tensor/tensor.h"

/* Reads any format of libsndfile. A file that is truncated, or has no samples, is an error. */
onr_status audio_decode(const storage *file, onr_tensor **audio, int64_t *rate);

/* Writes the format that the extension names, or else WAV. WAV and FLAC have 16 bits. */
onr_status audio_save(const onr_tensor *audio, int64_t rate, const char *path);

onr_status audio_resample(const onr_tensor *audio, int64_t rate, int64_t new_rate,
                          onr_tensor **resampled);

#endif
