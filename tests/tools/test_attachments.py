import base64
import os

import pytest

from greenroom.protocol.config import Config, Limits
from greenroom.protocol.errors import InvalidRequestError
from greenroom.protocol.home import Home
from greenroom.protocol.ids import content_hash
from greenroom.protocol.values import Attachment
from greenroom.tools.attachments import load_attachments
from greenroom.tools.place import Place
from support.pictures import opened, plain_image

CONFIG = Config(limits=Limits(attachment_bytes=1_000))


@pytest.fixture
def place(tmp_path):
    for name, content in {
        "my notes#1.ts": b"one\r\ntwo\r\nthree",
        "sub/a.txt": b"a",
        "sub/z/b.txt": b"b",
        "wide.png": plain_image((4_000, 2)),
        "text.png": b"not a picture",
        "cut.png": plain_image()[:40],
        "program": b"\x7fELF\0\0",
        "paper": b"%PDF-1.4 all in ASCII",
        "large.txt": b"x" * 900,
        "home/server.json": b"the token",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe")
    with open(tmp_path / "huge", "wb") as sparse:
        sparse.truncate(1 << 36)
    return Place.find(tmp_path, Home.at(tmp_path / "home"))


def attach(place, uri, **fields):
    uri = uri.replace("ROOT", place.directory.as_uri())
    (file,), blobs = load_attachments([Attachment(uri, **fields)], place, CONFIG)
    assert file.blob == content_hash(blobs[file.blob])
    return file, blobs[file.blob]


@pytest.mark.parametrize(
    ("uri", "name", "content"),
    [
        ("my notes#1.ts", "my notes#1.ts", b"one\r\ntwo\r\nthree"),
        ("ROOT/my%20notes%231.ts", "my notes#1.ts", b"one\r\ntwo\r\nthree"),
        ("ROOT/my%20notes%231.ts?start=2&end=2", "my notes#1.ts:2-2", b"two\r\n"),
        ("ROOT/my%20notes%231.ts?start=2", "my notes#1.ts:2-", b"two\r\nthree"),
        ("ROOT/my%20notes%231.ts?start=3&end=99", "my notes#1.ts:3-99", b"three"),
        ("sub", "sub/", b"z/\na.txt"),
        ("data:,caf%C3%A9", "attachment", "café".encode()),
        ("DATA:text/plain;charset=utf-8;base64,aG\nk", "attachment", b"hi"),
    ],
)
def test_text_and_folders_are_read(place, uri, name, content):
    file, given = attach(place, uri)
    assert (file.name, given) == (name, content)


@pytest.mark.parametrize(
    ("saved", "given"),
    [
        ("café".encode("utf-8-sig"), "café"),
        ("café".encode("utf-16"), "café"),
        ("café".encode("latin-1"), "caf\ufffd"),
    ],
)
def test_text_reaches_the_model_as_utf8(place, saved, given):
    (place.directory / "saved").write_bytes(saved)
    assert attach(place, "saved")[1] == given.encode()


def test_an_image_is_fitted_on_entry(place):
    file, content = attach(place, "wide.png")
    assert (file.mime, opened(content).size) == ("image/png", (2_000, 1))


def test_inline_bytes_are_stored_once_and_typed_by_what_they_are(place):
    data = plain_image(format="JPEG")
    file, content = attach(place, f"data:image/png;base64,{base64.b64encode(data).decode()}")
    assert (file.uri, file.mime, content) == (f"blob:{file.blob}", "image/jpeg", data)


@pytest.mark.parametrize(
    ("uri", "mime", "cause"),
    [
        ("gone.txt", None, "gone.txt' does not exist"),
        ("", None, "uri is empty"),
        ("a\0b", None, "not a valid path"),
        ("huge", None, "limit of 1,000 bytes"),
        ("data:," + "x" * 1_001, None, "limit of 1,000 bytes"),
        ("data:;base64," + "!" * 1_600, None, "limit of 1,000 bytes"),
        ("pipe", None, "device, pipe or socket"),
        ("program", None, "binary"),
        ("paper", None, "binary"),
        ("text.png", None, "not the image/png image"),
        ("sub/a.txt", "image/jpeg", "not the image/jpeg image"),
        ("data:text/plain;base64,R0lGODlh", None, "an image, not text/plain"),
        ("cut.png", None, "damaged"),
        ("data:application/pdf,x", None, "application/pdf is not supported"),
        ("data:image/png;base64,***", None, "base64 is not valid"),
        ("data:image/png", None, "no comma"),
        ("https://example.invalid/a.png", None, "Save it to a file"),
        ("file://elsewhere/a.txt", None, "another host"),
        ("ROOT/sub/a.txt?start=2", None, "only 1 lines"),
        ("ROOT/sub/a.txt?start=0", None, "range is not valid"),
        ("ROOT/sub/a.txt?start=2&end=1", None, "range is not valid"),
        ("ROOT/wide.png?start=1", None, "Only a text file has lines"),
        ("home/server.json", None, "greenroom's own token"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_refusal_names_the_cause_and_the_attachment(place, uri, mime, cause):
    with pytest.raises(InvalidRequestError, match=cause) as refusal:
        attach(place, uri, mime=mime)
    assert refusal.value.details == {"field": "prompt.files[0]"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([Attachment("sub/a.txt")] * 101, "may have 100 attachments"),
        ([Attachment("large.txt")] * 3, "together pass the limit of 2,000 bytes"),
    ],
)
def test_their_number_and_total_are_bounded(place, files, cause):
    assert len(load_attachments(files[1:], place, CONFIG)[0]) == len(files) - 1
    with pytest.raises(InvalidRequestError, match=cause):
        load_attachments(files, place, CONFIG)
