/* Loading, resampling and saving audio. */
#include "formats/audio/audio.h"
#include "api/file_source.h"
#include "base/error.h"
#include "base/tensor/tensor.h"

static onr_status check_audio(const onr_tensor *audio, int64_t rate)
{
    if (!audio || audio->type != ONR_TYPE_FLOAT32 || audio->rank != 2 || audio->shape[0] == 0) {
        return fail(ONR_ERROR_ARGUMENT, "audio must be float32 [channels, frames]");
    }
    return rate > 0 && rate <= UINT32_MAX
               ? tensor_require_host(audio)
               : fail(ONR_ERROR_ARGUMENT, "a sample rate must be from 1 to 2^32 - 1");
}

static onr_status load_audio(file_source from, onr_tensor **audio, int64_t *rate)
{
    storage *file = NULL;
    onr_status status = file_source_open(rate ? from : (file_source){0}, (void *)audio, &file);
    status = status == ONR_OK ? audio_decode(file, audio, rate) : status;
    return file_source_close(status, from.path, file);
}

onr_status onr_audio_load(const char *path, onr_tensor **audio, int64_t *rate)
{
    return load_audio((file_source){.path = path}, audio, rate);
}

onr_status onr_audio_load_memory(const void *bytes, size_t size, onr_tensor **audio, int64_t *rate)
{
    return load_audio((file_source){NULL, bytes, size}, audio, rate);
}

onr_status onr_audio_resample(const onr_tensor *original, int64_t rate, int64_t new_rate,
                              onr_tensor **audio)
{
    onr_status status = check_source_and_result(original, (void *)audio);
    status = status == ONR_OK ? check_audio(original, rate) : status;
    status = status == ONR_OK ? check_audio(original, new_rate) : status;
    if (status != ONR_OK) {
        return status;
    }
    return rate == new_rate ? tensor_copy_to(NULL, original, audio)
                            : audio_resample(original, rate, new_rate, audio);
}

onr_status onr_audio_save(const onr_tensor *audio, int64_t rate, const char *path)
{
    onr_status status =
        path ? check_audio(audio, rate) : fail(ONR_ERROR_ARGUMENT, "the path is NULL");
    return status == ONR_OK ? audio_save(audio, rate, path) : status;
}
