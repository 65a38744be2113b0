/* Sound, as float32 [channels, frames] in -1..1. */
#ifndef FORMATS_AUDIO_H
#define FORMATS_AUDIO_H

#include "base/tensor.h"

/* Reads integers of 8 to 32 bits, floats of 32 or 64, A-law and mu-law. */
onr_status wav_read(const storage *file, onr_tensor **sound, int64_t *rate);

/* Writes integers of 16 bits. */
onr_status wav_write(const onr_tensor *sound, int64_t rate, const char *path);

onr_status audio_resample(const onr_tensor *sound, int64_t rate, int64_t new_rate,
                          onr_tensor **resampled);

#endif
