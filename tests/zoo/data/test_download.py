"""The download code against a server on loopback, and the pinned digests."""

import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from sr_zoo.data.download import NAMED_SETS, NamedSet
from sr_zoo.data.image_set import ImageSet
from sr_zoo.data.verification import verify_named_set


@pytest.fixture
def serve_archive(tmp_path, photo_directory, monkeypatch):
    """Serve a directory as the named set `Tiny`, and return the archive's path."""
    monkeypatch.setenv("SR_REGION_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def serve_archive(archive_format="zip", directory=photo_directory, image_count=10, **fields):
            path = tmp_path / shutil.make_archive(tmp_path / "tiny", archive_format, directory.parent, directory.name)
            url = f"http://127.0.0.1:{server.server_port}/{path.name}"
            monkeypatch.setitem(NAMED_SETS, "Tiny", NamedSet(url, image_count, "for tests only", **fields))
            return path

        yield serve_archive
        server.shutdown()


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
def test_set_is_downloaded_once_and_logs_its_terms(serve_archive, photo_directory, caplog, archive_format):
    archive_path = serve_archive(archive_format)
    assert ImageSet.open("Tiny").pixel_hashes == ImageSet.open(photo_directory).pixel_hashes
    assert "for tests only" in caplog.text
    archive_path.unlink()
    assert len(ImageSet.open("Tiny")) == 10


def test_invalid_download_is_rejected_and_not_cached(serve_archive):
    for fields, cause in (({"image_count": 11}, "archive holds 10"), ({"sha256": "0" * 64}, "SHA256")):
        serve_archive(**fields)
        with pytest.raises(OSError, match=cause):
            ImageSet.open("Tiny")
    archive_path = serve_archive()
    archive_path.write_bytes(archive_path.read_bytes()[:-999])
    with pytest.raises(OSError, match="could not download Tiny"):
        ImageSet.open("Tiny")
    serve_archive()
    assert len(ImageSet.open("Tiny")) == 10


def test_both_bsds500_parts_come_from_one_download(serve_archive, photo_directory, tmp_path, monkeypatch):
    for index, part in enumerate(["train", "train", "test", "val"]):
        directory = tmp_path / "BSR/BSDS500/data/images" / part
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo_directory / f"{index}.png", directory)
        (directory / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(200))
    archive_path = serve_archive("gztar", tmp_path / "BSR")
    url = NAMED_SETS["Tiny"].url
    monkeypatch.delitem(NAMED_SETS, "Tiny")
    for name, image_count in (("BSDS500-train", 2), ("BSDS500-test", 1)):
        monkeypatch.setitem(NAMED_SETS, name, replace(NAMED_SETS[name], url=url, image_count=image_count))
    assert [entry.name for entry in ImageSet.open("BSDS500-train").entries] == ["0.png", "1.png"]
    archive_path.unlink()
    assert [entry.name for entry in ImageSet.open("BSDS500-test").entries] == ["2.png"]


def test_local_copy_is_verified_by_its_pixels(serve_archive, photo_directory, tmp_path):
    serve_archive(digest=ImageSet.open(photo_directory).compute_digest())
    (tmp_path / "copy").mkdir()
    for index in range(10):
        Image.open(photo_directory / f"{index}.png").save(tmp_path / f"copy/{9 - index}.bmp")
    assert len(verify_named_set("Tiny", tmp_path / "copy")) == len(verify_named_set("Tiny")) == 10
    image = Image.open(photo_directory / "9.png")
    image.putpixel((0, 0), (1, 2, 3))
    image.save(tmp_path / "copy/0.bmp")
    with pytest.raises(ValueError, match="copy is not Tiny: expected 10 images with digest"):
        verify_named_set("Tiny", tmp_path / "copy")


def test_download_that_differs_from_the_digest_is_usable(serve_archive):
    serve_archive(digest="0" * 64)
    assert len(ImageSet.open("Tiny")) == 10
    with pytest.warns(UserWarning, match="the downloaded Tiny differs"):
        assert len(verify_named_set("Tiny")) == 10


@pytest.mark.parametrize("directory", ["BSDS500/train", "BSDS500/test", "B100/HR", "Set5/HR", "Set14/HR"])
def test_pinned_digests_match_the_benchmark_images(data_directory, directory):
    name = directory.removesuffix("/HR").replace("/", "-")
    assert len(verify_named_set(name, data_directory / directory)) == NAMED_SETS[name].image_count
