## The unit tests of train/ and their helpers, one file a line, as paths from the root.
train_tests = \
	tests/train/data/test_batches.c \
	tests/train/data/test_preprocessing.c \
	tests/train/model_builder.c \
	tests/train/model_builder.h \
	tests/train/reference_trainer.c \
	tests/train/reference_trainer.h \
	tests/train/step/test_lazy_loss.c \
	tests/train/step/test_losses.c \
	tests/train/step/test_optimizers.c \
	tests/train/test_checkpoints.c \
	tests/train/test_early_stopping.c \
	tests/train/test_real_models.c \
	tests/train/test_refusals.c \
	tests/train/test_weights.c
