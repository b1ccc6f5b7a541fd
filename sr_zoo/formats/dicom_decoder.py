"""A pydicom decoding plugin for the JPEG family of transfer syntaxes, on imagecodecs.

pydicom's own plugins need either a GPL library or several more packages to decode the same syntaxes.
"""

from __future__ import annotations

import imagecodecs
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder  # type: ignore[attr-defined]
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

from sr_zoo.typing import ImageArray


def decode_pixels(dataset: Dataset, frame_index: int | None) -> ImageArray:
    """Return one frame of `dataset`, or all frames if `frame_index` is None. YCbCr is converted to RGB."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if is_available(syntax):
        decoder = Decoder(syntax)  # A separate instance leaves pydicom's shared decoders unchanged.
        decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
    else:
        decoder = get_decoder(syntax)
    pixels, _ = decoder.as_array(dataset, index=frame_index)
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def is_available(syntax: str) -> bool:
    """Return whether this plugin decodes `syntax`. pydicom requires this name."""
    return syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    """Return the samples of one frame, interleaved, in the color space in which they are stored."""
    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        frame = imagecodecs.jpeg2k_decode(encoded, keepcolorspace=True)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):  # Decoding inverts these two transforms.
            runner.set_option("photometric_interpretation", "RGB")
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        frame = imagecodecs.jpegls_decode(encoded)
    else:
        # Equal color spaces turn off libjpeg's conversion, which pydicom does according to the DICOM header.
        color_space = "RGB" if runner.samples_per_pixel == 3 else None
        frame = imagecodecs.jpeg_decode(encoded, colorspace=color_space, outcolorspace=color_space)
    runner.set_option("planar_configuration", 0)
    return frame.astype(f"<{frame.dtype.kind}{runner.bits_allocated // 8}").tobytes()
