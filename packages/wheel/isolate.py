"""Keep a library's symbols apart from those of another copy in the same process.

A private SONAME is not enough for C++. Half of one libstdc++ and half of another crash in the
first use of a locale. patchelf has neither of the two edits.
"""

import struct
from collections.abc import Iterator

_DYNAMIC_SYMBOLS = 11
_VERSION_SECTIONS = (0x6FFFFFFD, 0x6FFFFFFE)  # those that it defines, and those that it needs
_UNIQUE, _WEAK = 10, 2
_SYMBOL_BYTES = 24
_PRIVATE_VERSIONS = {b"GLIBCXX_": b"STOKCXX_", b"CXXABI_": b"STKABI_"}


def _sections(elf: bytearray) -> Iterator[tuple[int, slice, int]]:
    """Each one's type, bytes and linked section. The file is of 64 bits, little-endian."""
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_bytes, count = struct.unpack_from("<HH", elf, 0x3A)
    for at in range(table, table + count * entry_bytes, entry_bytes):
        kind, offset, size, link = struct.unpack_from("<4xI16xQQI", elf, at)
        yield kind, slice(offset, offset + size), link


def _hash(name: bytes) -> bytes:
    value = 0
    for letter in name:
        value = (value << 4) + letter
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return struct.pack("<I", value)


def isolate(elf: bytearray) -> None:
    sections = list(_sections(elf))
    _, symbols, link = next(one for one in sections if one[0] == _DYNAMIC_SYMBOLS)
    # A unique symbol is shared by the whole process, whoever defines it.
    for at in range(symbols.start + 4, symbols.stop, _SYMBOL_BYTES):
        if elf[at] >> 4 == _UNIQUE:
            elf[at] = _WEAK << 4 | elf[at] & 15

    # A libstdc++ that was loaded globally would else serve every version that it has.
    strings = sections[link][1]
    names = bytes(elf[strings]).split(b"\0")
    for index, name in enumerate(names):
        for old, new in _PRIVATE_VERSIONS.items():
            if name.startswith(old):
                names[index] = name.replace(old, new)
                for kind, place, _ in sections:
                    if kind in _VERSION_SECTIONS:
                        elf[place] = elf[place].replace(_hash(name), _hash(names[index]))
    elf[strings] = b"\0".join(names)
