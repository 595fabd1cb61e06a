import base64
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image


def decode_image(request):
    kind, data = request.image_url.removeprefix("data:").split(";base64,")
    image = Image.open(BytesIO(base64.b64decode(data)))
    assert kind == image.get_format_mimetype()
    return image


def test_image_is_oriented_scaled_and_stripped_of_metadata(workspace, server):
    workspace.write_battles(1, image="photo")
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "the photographer"
    Image.new("RGB", (400, 200)).save("my images/photo.png", "JPEG", exif=exif, comment="private")
    workspace.run_judge("--image-size", 50)
    image = decode_image(server.requests[0])
    assert (image.format, image.size) == ("JPEG", (50, 100))
    assert not image.getexif() and "comment" not in image.info


@pytest.mark.parametrize(
    ("mode", "colour", "expected"), [("RGBA", (0, 0, 0, 0), 255), ("I;16", 32896, 128), ("L", 7, 7)]
)
def test_image_mode_conversion_preserves_colour(workspace, server, mode, colour, expected):
    workspace.write_battles(1)
    Image.new(mode, (8, 8), colour).save("my images/000.png")
    workspace.run_judge()
    assert decode_image(server.requests[0]).getpixel((0, 0)) == (expected,) * 3


@pytest.mark.parametrize("kept_bytes", [None, 0, 200])
def test_missing_or_corrupt_image_fails_before_first_call(workspace, server, kept_bytes):
    workspace.write_battles(5)
    last = Path("my images/004.png")
    if kept_bytes is None:
        last.unlink()
    else:
        last.write_bytes(last.read_bytes()[:kept_bytes])
    assert "004" in workspace.run_judge(exit_code=2).stderr
    assert not server.requests
