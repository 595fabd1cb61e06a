"""Prepare images for a request: orient, downscale, and encode with the true MIME type."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageOps

from capaudit.errors import InputError

# OpenAI fits an image into 2048 pixels a side, and then its shorter side into 768.
MAX_SIDE_RATIO = 2048 / 768


def measure_scaled_size(path: Path, image_size: int) -> tuple[int, int]:
    """Return the image's size as sent. Decode it, so that a corrupt file fails early."""
    with _open_image(path) as image:
        size = _scale_size(image.size, image_size)
        image.draft(None, (1, 1))
        image.load()
    return size


def load_image(path: Path, image_size: int) -> Image.Image:
    """Load the image upright, in RGB on white, with a shorter side of at most `image_size`."""
    with _open_image(path) as source:
        source.draft(None, _scale_size(source.size, image_size))
        image = ImageOps.exif_transpose(source)
        if image.mode.startswith("I;16"):
            image = image.convert("I").point(lambda level: level / 257)
        if image.has_transparency_data:
            background = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(background, image.convert("RGBA"))
        size = _scale_size(image.size, image_size)
        return image.convert("RGB").resize(size, Image.Resampling.LANCZOS)


def encode_data_url(path: Path, image_size: int) -> str:
    """Encode the image's pixels as a base64 data URL, without its metadata."""
    with _open_image(path) as source:
        image_format = "png" if source.format == "PNG" else "jpeg"
    image = load_image(path, image_size)
    image.info.clear()
    encoded = BytesIO()
    image.save(encoded, image_format, quality=95)
    return f"data:image/{image_format};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _scale_size(size: tuple[int, int], image_size: int) -> tuple[int, int]:
    scale = min(1, image_size / min(size), image_size * MAX_SIDE_RATIO / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from error
