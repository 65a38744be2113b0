/* Saving and restoring a trainer's state. */
#include "api/arguments.h"
#include "train/checkpoint.h"

onr_status onr_trainer_save_checkpoint(onr_trainer *trainer, const char *path, const char *note)
{
    return trainer && path ? trainer_save_checkpoint(trainer, path, note)
                           : fail_for_null_argument();
}

onr_status onr_trainer_load_checkpoint(onr_trainer *trainer, const char *path, char **note)
{
    if (note) {
        *note = NULL;
    }
    return trainer && path ? trainer_load_checkpoint(trainer, path, note)
                           : fail_for_null_argument();
}
