import io
import random

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from PIL import Image

from workers import llm
from workers.llm.images import MOST_BYTES, BadImage, scale


def encoded(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def test_a_large_noisy_image_comes_under_every_limit():
    noise = Image.frombytes("RGB", (3000, 2000), random.Random(1).randbytes(18_000_000))
    image = scale(encoded(noise, compress_level=0))
    assert len(image.data) <= MOST_BYTES and image.width <= 1568 and round(image.width / image.height, 1) == 1.5


def test_a_photo_is_turned_as_its_camera_says():
    exif = Image.Exif()
    exif[0x0112] = 6
    image = scale(encoded(Image.new("RGB", (40, 20)), "JPEG", exif=exif))
    assert (image.format, image.width, image.height) == ("jpeg", 20, 40)


@pytest.mark.parametrize(
    ("mode", "colour", "format", "seen"),
    [
        ("RGBA", (0, 0, 0, 0), "PNG", (255, 255, 255)),
        ("I;16", 0x8000, "PNG", (128, 128, 128)),
        ("CMYK", (0, 0, 0, 0), "JPEG", (255, 255, 255)),
        ("P", 0, "GIF", (0, 0, 0)),
    ],
)
def test_each_kind_of_pixel_keeps_its_look(mode, colour, format, seen):
    image = scale(encoded(Image.new(mode, (8, 8), colour), format))
    assert Image.open(io.BytesIO(image.data)).getpixel((0, 0)) == seen


@pytest.mark.parametrize(
    "data",
    [b"", encoded(Image.new("RGB", (99, 99)))[:60], encoded(Image.new("1", (9000, 9000))), b"<svg/>"],
    ids=["empty", "cut off", "huge", "svg"],
)
def test_what_cannot_be_shown_is_refused(data):
    with pytest.raises(BadImage):
        scale(data)


@pytest.mark.django_db
def test_the_oldest_images_leave_a_request_ten_at_a_time_and_so_does_one_whose_file_is_gone():
    file = default_storage.save("an-image", ContentFile(b"png"))

    def shown(files):
        messages = [llm.Message.user("Look.", [llm.Image(each, "image/png", 1, 1)]) for each in files]
        request = llm.Request("", messages).for_model(llm.Model("m", "http://localhost"))
        return [n for n, message in enumerate(request.messages) if message.images]

    assert [shown([file] * count)[0] for count in (20, 21, 30, 31)] == [0, 10, 10, 20]
    assert shown(["gone", file]) == [1]
