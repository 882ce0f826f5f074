"""Image files, made to order."""

import io

from PIL import Image


def encoded(picture, format="PNG", **options):
    buffer = io.BytesIO()
    picture.save(buffer, format, **options)
    return buffer.getvalue()


def plain_image(size=(8, 4), format="PNG", **options):
    return encoded(Image.new("RGB", size, "red"), format, **options)


def opened(data):
    return Image.open(io.BytesIO(data))
