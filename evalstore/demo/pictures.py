"""The digits as pictures. `digit_pixels.txt` has each id, and 8 by 8 pixels from 0 for white to g for black."""

import struct
import zlib
from importlib import resources
from pathlib import Path

_SIDE = 8


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def _png(pixels: str) -> bytes:
    greys = bytes(255 - int(pixel, 17) * 255 // 16 for pixel in pixels)
    lines = b"".join(b"\0" + greys[start : start + _SIDE] for start in range(0, len(greys), _SIDE))
    header = struct.pack(">IIBBBBB", _SIDE, _SIDE, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR", header) + _chunk(b"IDAT", zlib.compress(lines)) + _chunk(b"IEND", b"")


def write_pictures(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for line in resources.files("evalstore.demo").joinpath("digit_pixels.txt").read_text(encoding="utf-8").splitlines():
        number, pixels = line.split()
        (folder / f"{int(number):04}.png").write_bytes(_png(pixels))
