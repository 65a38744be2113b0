#include "base/error.h"
#include "formats/audio/audio.h"

#ifdef HAVE_SAMPLERATE

#include <math.h>
#include <samplerate.h>

#include "base/os/shared_library.h"

enum {
    LARGEST_RATIO = 256 /* The library's. */
};

#define SAMPLERATE_FUNCTIONS(X) X(src_simple) X(src_strerror)
SHARED_LIBRARY(samplerate, SAMPLERATE_FUNCTIONS, "libsamplerate.so.0");

static onr_status resample_channels(const onr_tensor *audio, double ratio, onr_tensor *resampled)
{
    for (int64_t channel = 0; resampled->count > 0 && channel < audio->shape[0]; channel++) {
        SRC_DATA job = {
            .data_in = (const float *)audio->data + channel * audio->shape[1],
            .data_out = (float *)resampled->data + channel * resampled->shape[1],
            .input_frames = audio->shape[1],
            .output_frames = resampled->shape[1],
            .src_ratio = ratio,
        };
        const int trouble = samplerate.src_simple(&job, SRC_SINC_BEST_QUALITY, 1);
        if (trouble) {
            return fail(ONR_ERROR_MEMORY, "cannot resample: %s", samplerate.src_strerror(trouble));
        }
    }
    return ONR_OK;
}

onr_status audio_resample(const onr_tensor *audio, int64_t rate, int64_t new_rate,
                          onr_tensor **resampled)
{
    const double ratio = (double)new_rate / (double)rate;
    if (fmax(ratio, 1 / ratio) > LARGEST_RATIO) {
        return fail(ONR_ERROR_UNSUPPORTED, "the rate cannot change by more than %d times",
                    LARGEST_RATIO);
    }
    const int64_t shape[] = {audio->shape[0], llround((double)audio->shape[1] * ratio)};
    onr_status status = library_require(&samplerate_library, "resampling needs libsamplerate");
    status = status == ONR_OK ? onr_tensor_create(ONR_TYPE_FLOAT32, 2, shape, resampled) : status;
    status = status == ONR_OK ? resample_channels(audio, ratio, *resampled) : status;
    if (status != ONR_OK) {
        onr_tensor_release(*resampled);
        *resampled = NULL;
    }
    return status;
}

#else

onr_status audio_resample(const onr_tensor *audio, int64_t rate, int64_t new_rate,
                          onr_tensor **resampled)
{
    (void)audio;
    (void)rate;
    (void)new_rate;
    (void)resampled;
    return fail(ONR_ERROR_UNSUPPORTED,
                "this build cannot resample: it was made without libsamplerate");
}

#endif
