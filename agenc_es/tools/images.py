"""Telling an image by its content, and making it one that providers accept.

The limits are the lowest among the hosted providers, so that a session can change provider and keep its images.
"""

import io
import re
import zlib
from typing import TYPE_CHECKING, NamedTuple

from agenc_es.events.blob import Blob
from agenc_es.events.facts import ImageProblem, Scaled
from agenc_es.events.parts import Image

if TYPE_CHECKING:
    from PIL.Image import Image as Pixels

MAX_SENT_BYTES = 3_750_000  # 5 MB in base64
MAX_SIDE = 2_000  # pixels. Anthropic refuses more once a request holds over 20 images
MAX_FILE_BYTES = 50_000_000
MAX_PIXELS = 64_000_000  # 256 MB when decoded
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a.*\0",  # the first six bytes alone could begin a text
    "image/webp": rb"RIFF.{4}WEBPVP8",
}


class Prepared(NamedTuple):
    image: Image
    scaled: Scaled | None = None


def media_type(start: bytes) -> str:
    """Empty for anything else."""
    return next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL)), "")


def prepare(data: bytes) -> Prepared | ImageProblem:
    """A still image within the limits keeps its bytes. The size is checked before any pixel is decoded."""
    from PIL import Image as pillow  # late, since a replay needs none

    if len(data) > MAX_FILE_BYTES:
        return "too_many_bytes"
    if media_type(data) == "image/png":
        data = _without_damaged_metadata(data)
    try:
        pixels = pillow.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP"))
        if pixels.width * pixels.height > MAX_PIXELS:
            return "too_many_pixels"
        pixels.load()
        if max(pixels.size) > MAX_SIDE or len(data) > MAX_SENT_BYTES or getattr(pixels, "is_animated", False):
            return _reduced(pixels)
    except pillow.DecompressionBombError:
        return "too_many_pixels"
    except Exception:  # each of Pillow's decoders has its own errors
        return "undecodable"
    return Prepared(Image(kind, Blob.of(data))) if (kind := media_type(data)) else "undecodable"


def _without_damaged_metadata(png: bytes) -> bytes:
    """Browsers skip an optional chunk whose checksum is wrong. Pillow refuses the whole image, as a provider may."""
    kept, start, at = [], 0, 8
    while png[at + 4 : at + 8] not in (b"IDAT", b"") and (end := at + 12 + int.from_bytes(png[at : at + 4])) <= len(
        png
    ):
        chunk = png[at + 4 : end - 4]
        if not chunk[:4].isalpha():
            break
        if chunk[:1].islower() and zlib.crc32(chunk).to_bytes(4) != png[end - 4 : end]:
            kept.append(png[start:at])
            start = end
        at = end
    return b"".join([*kept, png[start:]])


def _reduced(pixels: "Pixels") -> Prepared:
    """The first frame, upright and within the limits. It is a PNG unless it was a JPEG or would be too large."""
    from PIL import Image as pillow
    from PIL import ImageOps

    lossless = pixels.format not in ("JPEG", "MPO")
    ImageOps.exif_transpose(pixels, in_place=True)
    original = pixels.size
    if pixels.mode.startswith("I"):  # 16-bit grey, which a conversion would clip to white
        pixels = pixels.point(lambda value: value / 256)
    if pixels.mode != (mode := "RGBA" if pixels.has_transparency_data else "RGB"):
        pixels = pixels.convert(mode)
    pixels.thumbnail((MAX_SIDE, MAX_SIDE))
    pixels.info = {}  # a colour profile or a comment can be of any size
    if lossless and len(data := _encoded(pixels, "PNG")) <= MAX_SENT_BYTES:
        kind = "image/png"
    else:
        flat = pillow.new("RGB", pixels.size, "white")
        flat.paste(pixels, mask=pixels if mode == "RGBA" else None)
        kind, data = "image/jpeg", _encoded(flat, "JPEG", quality=80)  # even noise then fits
    return Prepared(Image(kind, Blob.of(data)), Scaled(*original, *pixels.size) if pixels.size != original else None)


def _encoded(pixels: "Pixels", format: str, **options: int) -> bytes:
    pixels.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def scaling_note(scaled: Scaled | None) -> str:
    """A sentence for the model, with a space before it. Empty if the image is at its own size."""
    if scaled is None:
        return ""
    return (
        f" It is {scaled.width}x{scaled.height} pixels, shown at {scaled.shown_width}x{scaled.shown_height}."
        f" For more detail, look at a part of up to {MAX_SIDE} pixels a side."
    )
