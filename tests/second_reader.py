"""Reads unibin bundles as format-spec.md describes them. Usage: second_reader.py FILE FOLDER

Writes each image to FOLDER/N and prints the images and entries as JSON.
"""

import hashlib
import json
import struct
import sys
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import zstandard

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
NO_PREFIX = 0xFFFFFFFF
# Modules, images, extents, blocks, entries, parameters, definitions, strings.
LAYOUTS = ("<3I", "<I2H5I32s", "<3I", "<2QIH2xI", "<3I2HQ4I", "<2I", "<I", "<B")
Table = list[tuple[Any, ...]]


def need(condition: bool, cause: str) -> None:
    if not condition:
        raise ValueError(cause)


def split_bundle(data: memoryview) -> tuple[int, list[Table], memoryview]:
    """Returns the size, the tables and the payload of the bundle that starts data."""
    need(bytes(data[:8]) == b"\x89UNIBIN\n", "wrong magic")
    need(len(data) >= 200, "truncated header")
    major, _, header_size, features, size, tables_size, checksum = struct.unpack_from("<2HI3Q32s", data, 8)
    need(major == 1, f"unknown major version {major}")
    need(features == 0, f"unknown required features {features:#x}")
    need(200 <= header_size <= tables_size <= size <= len(data), "truncated bundle, or wrong sizes in the header")
    need(tables_size <= 64 * MIB, "header and tables are past the limit")
    need(hashlib.sha256(bytes(data[:40]) + data[72:tables_size]).digest() == checksum, "wrong checksum")
    tables = []
    for layout, (offset, count, step) in zip(LAYOUTS, struct.iter_unpack("<Q2I", data[72:200]), strict=True):
        need(step >= struct.calcsize(layout) and (layout != "<B" or step == 1), "wrong record size")
        need(offset + count * step <= tables_size, "a table ends past the tables size")
        tables.append([struct.unpack_from(layout, data, offset + i * step) for i in range(count)])
    return size, tables, data[tables_size:size]


def read_bundle(data: memoryview, folder: Path, listing: dict[str, list[dict[str, Any]]]) -> int:
    """Writes the images of the bundle that starts data, adds to listing, and returns the bundle's size."""
    bundle_size, tables, payload = split_bundle(data)
    modules, images, extents, blocks, entries, parameters, definitions, strings = tables
    first_image = len(listing["images"])
    ends: dict[int, int] = {}

    def take(table: Table, first: int, count: int) -> Table:
        need(ends.get(id(table), 0) <= first <= len(table) - count, "a range is out of order or past its table")
        ends[id(table)] = first + count
        return table[first : first + count]

    def string(first: int, count: int) -> str:
        text = bytes(byte for (byte,) in take(strings, first, count)).decode()
        need("\0" not in text, "a string has a NUL")
        return text

    @lru_cache(maxsize=16)
    def decode(index: int) -> bytes:
        chain = [index]
        while blocks[chain[-1]][4] != NO_PREFIX:
            chain.append(blocks[chain[-1]][4])
        decoded = b""
        for offset, stored_size, size, codec, _ in (blocks[i] for i in reversed(chain)):
            stored = bytes(payload[offset : offset + stored_size])
            if codec == 1:
                need(zstandard.frame_content_size(stored) in (-1, size), "a frame declares the wrong size")
                prefix = zstandard.ZstdCompressionDict(decoded, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
                stored = zstandard.ZstdDecompressor(prefix).decompress(stored, size + 1, allow_extra_data=False)
            decoded = stored
            need(len(decoded) == size, "a block decodes to the wrong size")
        return decoded

    for first, count, model in modules:
        string(first, count)
        need(model <= 2, f"unknown model {model}")

    chained: list[int] = []  # Each block's decoded size together with its prefixes.
    for offset, stored_size, size, codec, prefix in blocks:
        need(offset + stored_size <= len(payload), "a block ends past the payload")
        need(codec <= 1, f"unknown codec {codec}")
        need(prefix == NO_PREFIX or prefix < len(chained), "a prefix is not an earlier block")
        chained.append(size + (0 if prefix == NO_PREFIX else chained[prefix]))
        need(chained[-1] <= 64 * MIB, "a block with its prefixes is past the limit")
    room = 8 * GIB + 1024 * bundle_size
    need(sum(chained) <= room, "all blocks together are past the limit")
    need(all(b < len(blocks) and at + n <= blocks[b][2] for b, at, n in extents), "an extent is outside the blocks")

    for module, kind, launch, _, *ranges, digest in images:
        number = len(listing["images"])
        need(module < len(modules), f"image {number} has no module")
        need(launch <= 2, f"unknown launch convention {launch}")
        target, parts = string(*ranges[:2]), take(extents, *ranges[2:])
        size = sum(n for _, _, n in parts)
        shared = {b for b, _, n in parts if n < blocks[b][2]}
        prefixes = sum(chained[b] - n for b, _, n in parts if n == blocks[b][2])
        room -= size + prefixes
        need(size <= 4 * GIB and room >= 0, f"image {number} is past the limit, alone or with the others")
        need(len(shared) <= 1, f"image {number} has parts of several blocks")
        need(sum(chained[b] for b in shared) + prefixes <= 64 * MIB, f"image {number} needs blocks past the limit")
        image = b"".join(decode(b)[at : at + n] for b, at, n in parts)
        need(hashlib.sha256(image).digest() == digest, f"image {number} has the wrong SHA-256")
        (folder / str(number)).write_bytes(image)
        listing["images"].append({"kind": kind, "target": target, "size": size, "sha256": digest.hex()})

    keys = []
    for first, count, module, kind, flags, size, *ranges in entries:
        name, fields = string(first, count), take(parameters, *ranges[:2])
        defined = [i for (i,) in take(definitions, *ranges[2:])]
        keys.append((name.encode(), module))
        need(module < len(modules), f"{name} has no module")
        need(kind in (1, 2), f"unknown entry kind {kind}")
        need(size == 0 if kind == 1 else not fields, f"{name} is a kernel with a size or a global with parameters")
        need(all(at + n <= 64 * KIB for at, n in fields), f"the parameter buffer of {name} is past the limit")
        need(all(i < len(images) and images[i][0] == module for i in defined), f"{name} is defined outside its module")
        entry = {"name": name, "kind": "kernel" if kind == 1 else "global", "weak": bool(flags & 1)}
        detail = {"parameters": [{"offset": at, "size": n} for at, n in fields]} if kind == 1 else {"size": size}
        listing["entries"].append({**entry, "images": [first_image + i for i in defined], **detail})
    need(all(a < b for a, b in pairwise(keys)), "entries are out of order or repeated")
    return bundle_size


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit("usage: second_reader.py FILE FOLDER")
    listing: dict[str, list[dict[str, Any]]] = {"images": [], "entries": []}
    try:
        data, folder = memoryview(Path(sys.argv[1]).read_bytes()), Path(sys.argv[2])
        folder.mkdir(parents=True, exist_ok=True)
        offset = read_bundle(data, folder, listing)
        while offset < len(data):
            offset += read_bundle(data[offset:], folder, listing)
    except (OSError, ValueError, zstandard.ZstdError) as error:
        sys.exit(f"{sys.argv[1]}: {error}")
    print(json.dumps(listing))


if __name__ == "__main__":
    main()
