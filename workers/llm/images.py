"""Scale an image so that every provider accepts it."""

import io
from dataclasses import dataclass

# Claude and OpenAI scale larger images down anyway, so sending more only takes time.
LONGEST_SIDE = 1568
# Twenty of these, in base64, stay under Gemini's 20 MB for a request.
MOST_BYTES = 700_000
MOST_PIXELS = 50_000_000  # Of the original, which is decoded in the Worker's memory.
_FORMATS = ["PNG", "JPEG", "GIF", "WEBP"]


class BadImage(Exception):
    pass


@dataclass(frozen=True)
class Scaled:
    data: bytes
    format: str  # png or jpeg
    width: int
    height: int


def scale(data: bytes) -> Scaled:
    """Scale and re-encode an image. One damaged image in a history makes the provider refuse all later requests."""
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as original:
            if original.width * original.height > MOST_PIXELS:
                raise BadImage(f"it has {original.width}×{original.height} pixels, and the limit is {MOST_PIXELS:,}")
            is_photo = original.format == "JPEG"
            image = ImageOps.exif_transpose(original)
            if image.mode.startswith("I"):
                image = image.point(lambda value: value / 256)  # 16-bit grey, which `convert` would clip to white.
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadImage("it is damaged, too large, or not a PNG, JPEG, GIF or WebP image") from error
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    format = "jpeg" if is_photo else "png"
    while True:
        image.save(encoded := io.BytesIO(), format, quality=85)
        if encoded.tell() <= MOST_BYTES:
            return Scaled(encoded.getvalue(), format, *image.size)
        if format == "jpeg":
            image.thumbnail((max(image.size) * 3 // 4,) * 2)
        format = "jpeg"
