import base64
import random
import struct
import zlib

import pytest
from PIL import Image

from greenroom.protocol.config import ImageConfig
from greenroom.tools.images import fit_image, is_image
from support.pictures import encoded, opened, plain_image

FORMATS = ["PNG", "JPEG", "GIF", "WEBP"]


def noise(side):
    return Image.frombytes("RGB", (side, side), random.Random(1).randbytes(side * side * 3))


@pytest.mark.parametrize("format", FORMATS)
def test_an_image_that_fits_is_passed_on_untouched(format):
    data = plain_image(format=format)
    image = fit_image(data, ImageConfig())
    assert is_image(data[:12])
    assert (image.mime, image.data) == (f"image/{format.lower()}", data)


@pytest.mark.parametrize("format", FORMATS)
def test_a_wide_scan_is_shrunk_in_proportion(format):
    image = fit_image(plain_image((12_000, 60), format), ImageConfig())
    assert opened(image.data).size == (2_000, 10)
    assert image.mime == Image.MIME[opened(image.data).format]


@pytest.mark.parametrize(
    ("mode", "colour", "format", "expected"),
    [
        ("1", 1, "PNG", (255, 255, 255, 255)),
        ("LA", (0, 0), "PNG", (0, 0, 0, 0)),
        ("I;16", 0x8000, "PNG", (128, 128, 128, 255)),
        ("CMYK", (0, 0, 0, 255), "JPEG", (0, 0, 0, 255)),
    ],
)
def test_shrinking_keeps_the_colours_of_any_mode(mode, colour, format, expected):
    image = fit_image(encoded(Image.new(mode, (40, 40), colour), format), ImageConfig(max_width=10))
    assert opened(image.data).convert("RGBA").getpixel((5, 5)) == expected


def test_an_image_of_too_many_bytes_is_shrunk_until_it_fits():
    image = fit_image(encoded(noise(300)), ImageConfig(max_base64_bytes=10_000))
    assert 3_000 < len(base64.b64encode(image.data)) <= 10_000


def test_a_photo_is_turned_upright_and_then_fitted():
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = plain_image((80, 40), "JPEG", exif=exif)
    assert opened(fit_image(photo, ImageConfig()).data).size == (40, 80)
    fitted = opened(fit_image(photo, ImageConfig(max_height=20)).data)
    assert (fitted.size, dict(fitted.getexif())) == ((10, 20), {})


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP"])
def test_an_animation_becomes_its_first_frame(format):
    rest = [Image.new("RGB", (8, 4), "blue")]
    data = plain_image(format=format, save_all=True, append_images=rest, lossless=True)
    still = opened(fit_image(data, ImageConfig()).data)
    assert (still.n_frames, still.convert("RGB").getpixel((0, 0))) == (1, (255, 0, 0))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kept", [13, 1_000])
def test_a_truncated_image_is_refused(format, kept):
    with pytest.raises(ValueError, match="damaged or cut short"):
        fit_image(encoded(noise(100), format)[:kept], ImageConfig())


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_a_small_file_of_vast_dimensions_is_refused_before_it_is_decoded(side):
    data = plain_image()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    bomb = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    with pytest.raises(ValueError, match="more than 80,000,000 pixels"):
        fit_image(bomb, ImageConfig())


@pytest.mark.parametrize(
    ("data", "config", "cause"),
    [
        (plain_image(format="BMP"), ImageConfig(), "not a PNG"),
        (plain_image(), ImageConfig(auto_resize=False, max_width=4), "8x4 pixels.*auto_resize"),
        (plain_image(), ImageConfig(max_base64_bytes=10), "max_base64_bytes"),
    ],
    ids=["another format", "resizing is off", "an impossible limit"],
)
def test_a_refusal_names_the_cause(data, config, cause):
    with pytest.raises(ValueError, match=cause):
        fit_image(data, config)
