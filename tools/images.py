"""Makes an image fit for a provider, or says why it cannot be."""

import io
import re
from typing import TYPE_CHECKING

from ..protocol.config import ImageConfig
from ..protocol.model import Image

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

IMAGE_MIMES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_SIGNATURE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_PIXELS_MAX = 80_000_000  # Up to 320 MB once decoded, however small the file is.
_EXIF_ORIENTATION = 0x0112
_JPEG_QUALITY = 85
_SIDE_MIN = 16  # Nothing can be made out in less.


def is_image(head: bytes) -> bool:
    """Tell from its first 12 bytes whether a file is a PNG, JPEG, GIF or WebP image."""
    return _SIGNATURE.match(head) is not None


def fit_image(data: bytes, config: ImageConfig) -> Image:
    """Return a whole, upright, still image within the limits: the same bytes if they are one.

    Blocks. Raises ValueError with the cause and the next step.
    """
    picture, (width, height) = _decode(data, config)
    is_photo = picture.format in ("JPEG", "MPO")  # MPO is a camera's JPEG with extra frames.
    bytes_max = config.max_base64_bytes // 4 * 3
    fits = width <= config.max_width and height <= config.max_height and len(data) <= bytes_max
    if not fits and not config.auto_resize:
        raise ValueError(
            f"The image is {width}x{height} pixels and {len(data):,} bytes, past the limit of "
            f"{config.max_width}x{config.max_height} and {bytes_max:,}. "
            "Shrink it, or turn on attachments.image.auto_resize."
        )
    is_upright = picture.getexif().get(_EXIF_ORIENTATION, 1) == 1
    if fits and is_upright and not getattr(picture, "is_animated", False):
        return Image("image/jpeg" if is_photo else f"image/{picture.format}".lower(), data)
    return _redraw(picture, (config.max_width, config.max_height), bytes_max, is_photo)


def _decode(data: bytes, config: ImageConfig) -> tuple["Picture", tuple[int, int]]:
    """Return the first frame and its true size. A large JPEG is decoded at a smaller scale."""
    import PIL.Image

    if not is_image(data):
        raise ValueError("It is not a PNG, JPEG, GIF or WebP image. Convert it to one of those.")
    try:
        picture = PIL.Image.open(io.BytesIO(data), formats=_FORMATS)
        size = picture.size
        picture.draft(None, (config.max_width, config.max_height))
        if picture.width * picture.height <= _PIXELS_MAX:
            picture.load()
            picture.getexif()
            return picture, size
    except PIL.Image.DecompressionBombError:
        pass
    except Exception as error:  # Pillow's decoders report damage with many kinds of exception.
        raise ValueError("The image is damaged or cut short. Save it again.") from error
    raise ValueError(f"The image has more than {_PIXELS_MAX:,} pixels. Crop or shrink it.")


def _redraw(picture: "Picture", box: tuple[int, int], bytes_max: int, is_photo: bool) -> Image:
    """Prefer PNG, which keeps the text in a screenshot sharp; then JPEG; then fewer pixels."""
    from PIL import ImageOps

    picture = _in_full_colour(picture)
    picture.thumbnail((max(box), max(box)))  # First, so that turning it copies few pixels.
    picture = ImageOps.exif_transpose(picture)
    picture.thumbnail(box)
    if not is_photo and len(data := _encode(picture, "PNG")) <= bytes_max:
        return Image("image/png", data)
    picture = _on_white(picture)
    while len(data := _encode(picture, "JPEG")) > bytes_max:
        side = max(picture.size) * 3 // 4
        if side < _SIDE_MIN:
            raise ValueError(
                f"The image cannot be shrunk to {bytes_max:,} bytes. "
                "Raise attachments.image.max_base64_bytes."
            )
        picture.thumbnail((side, side))
    return Image("image/jpeg", data)


def _in_full_colour(picture: "Picture") -> "Picture":
    if picture.mode == "I;16":  # Converting alone would clip nearly every grey to white.
        picture = picture.point(lambda grey: grey / 256)  # pyright: ignore
    mode = "RGBA" if picture.has_transparency_data else "RGB"
    return picture if picture.mode == mode else picture.convert(mode)


def _on_white(picture: "Picture") -> "Picture":
    import PIL.Image

    page = PIL.Image.new("RGB", picture.size, "white")
    page.paste(picture, mask=picture if picture.mode == "RGBA" else None)
    return page


def _encode(picture: "Picture", format: str) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, format, quality=_JPEG_QUALITY, icc_profile=None)
    return buffer.getvalue()
