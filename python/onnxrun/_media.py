"""Images and audio, decoded and prepared as the command does it."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from onnxrun._errors import ArgumentError
from onnxrun._library import (
    FilePath,
    Pointer,
    Source,
    choose,
    encode_path,
    enum_name,
    ffi,
    library,
    loader,
    read_record,
)
from onnxrun._types import type_of
from onnxrun._values import borrow, create_array

Filter: TypeAlias = Literal["bilinear", "bicubic"]


@dataclass(frozen=True, kw_only=True)
class ImageRecipe:
    """How an image becomes an input: it is resized, cropped, scaled to 0..1, and normalised."""

    channels: int = 3
    is_channels_last: bool = False
    height: int = 0
    """Of the crop. Outside training, 0 leaves that axis whole."""
    width: int = 0
    short_side: int = 0
    """Resizes in proportion. 0 for the next two."""
    resized_height: int = 0
    """0 keeps the image's own."""
    resized_width: int = 0
    filter: Filter = "bilinear"
    crops_at_random: bool = False
    """In training. Otherwise it keeps the centre."""
    flips_at_random: bool = False
    mean: tuple[float, ...] = (0.0,)
    """One for all the channels, or one for each. So is the deviation."""
    deviation: tuple[float, ...] = (1.0,)

    @classmethod
    def imagenet(cls, size: int = 224, **changes: Any) -> Self:
        """What most classifiers of ImageNet expect."""
        recipe = cls(
            height=size,
            width=size,
            short_side=size * 256 // 224,
            mean=(0.485, 0.456, 0.406),
            deviation=(0.229, 0.224, 0.225),
        )
        return dataclasses.replace(recipe, **changes)


def write_recipe(recipe: ImageRecipe) -> Pointer:
    fields = dataclasses.asdict(recipe)
    fields["filter"] = choose("onr_filter", recipe.filter)
    for name in ("mean", "deviation"):
        if len(fields[name]) not in (1, recipe.channels) or recipe.channels > 4:
            raise ArgumentError(f"{recipe.channels} channels cannot have the {name} {fields[name]}")
        fields[name] = np.resize(fields[name], 4).tolist()
    return ffi.new("onr_picture_recipe *", fields)


def read_recipe(structure: Pointer) -> ImageRecipe:
    return read_record(
        ImageRecipe,
        structure,
        filter=enum_name("onr_filter", structure.filter),
        mean=tuple(structure.mean)[: structure.channels],
        deviation=tuple(structure.deviation)[: structure.channels],
    )


def load_image(source: Source, channels: int = 3) -> NDArray[np.uint8]:
    """The array [height, width, channels]: 1 for grey, 3 for RGB or 4 for RGBA."""
    load = loader(source, library.onr_image_load, library.onr_image_load_memory)
    return create_array(load, channels)


def load_mask(path: FilePath) -> NDArray[np.uint8]:
    """The class numbers [height, width] of a PNG: its palette's indices, or its grey levels."""
    return create_array(library.onr_mask_load, encode_path(path))


def resize_image(
    image: ArrayLike, height: int, width: int, filter: Filter = "bilinear"
) -> NDArray[np.uint8]:
    """Resamples uint8 [height, width, channels], with antialiasing when it shrinks."""
    tensor = borrow("the image", image)
    kind = choose("onr_filter", filter)
    return create_array(library.onr_image_resize, tensor._handle, height, width, kind)


def prepare_image(
    image: ArrayLike,
    recipe: ImageRecipe,
    *,
    height: int = 0,
    width: int = 0,
    dtype: DTypeLike = np.float32,
) -> NDArray[Any]:
    """A batch of one, without the recipe's random parts. The crop is stretched to a given size."""
    tensor = borrow("the image", image)
    steps = write_recipe(recipe)
    return create_array(
        library.onr_image_prepare, tensor._handle, steps, height, width, type_of(dtype)
    )


def load_audio(source: Source) -> tuple[NDArray[np.float32], int]:
    """The samples [channels, frames] in -1..1, and their rate in Hz."""
    load = loader(source, library.onr_audio_load, library.onr_audio_load_memory)
    rate = ffi.new("int64_t *")
    return create_array(lambda result: load(result, rate)), rate[0]


def resample_audio(audio: ArrayLike, rate: int, new_rate: int) -> NDArray[np.float32]:
    """The audio at another rate, by a band-limited filter."""
    tensor = borrow("the audio", audio)
    return create_array(library.onr_audio_resample, tensor._handle, rate, new_rate)


def save_audio(path: FilePath, audio: ArrayLike, rate: int) -> None:
    """Writes float32 [channels, frames] as .flac, .ogg, .opus or .mp3, and otherwise as WAV."""
    tensor = borrow("the audio", audio)
    library.onr_audio_save(tensor._handle, rate, encode_path(path))
