"""Read the lines of a text file, packed or not."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

from xopen import xopen

from codesearch.core.errors import InputError
from codesearch.files.formats.files import check_bytes, check_shape

BLOCK_SIZE = 2**20
SNIFFED_BLOCKS = 1024
MAX_LINE_LENGTH = 2**24
CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # our own message says more


def encoding_of(data: bytes) -> str:
    """Name a Unicode encoding or Windows-1252. The caller decodes, and does so strictly."""
    from bs4.dammit import UnicodeDammit

    name = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).original_encoding or ""
    # Any other name is the guess of whichever detector happens to be installed.
    return name if name.startswith(("utf", "cp1252")) else "utf-8"


class TextFile:
    def __init__(self, path: Path, encoding: str | None, notes: list[str]) -> None:
        self.path = path
        self.encoding = encoding or self._encoding()
        if not encoding and self.encoding == "cp1252":
            notes.append("The text is not UTF-8 and was read as Windows-1252; see --encoding.")
        blocks = self._blocks()
        # Enough lines to tell how the text is laid out.
        self.opening = next(blocks, [])
        self.opening += islice(chain.from_iterable(blocks), max(5 - len(self.opening), 0))

    def lines(self) -> Iterator[str]:
        """Yield every line. One that fences code, as in pasted Markdown, comes out blank."""
        return chain.from_iterable(self._blocks())

    def check_size(self, width: int = 0) -> None:
        """Measure text that is to be held whole, as rows of `width` numbers, without holding it."""
        check_bytes(self.path, self.path.stat().st_size)
        size = lines = 0
        with self._unpacked() as stream:
            while block := stream.read(BLOCK_SIZE):
                size, lines = size + len(block), lines + block.count(b"\n")
                check_bytes(self.path, size)
                check_shape(self.path, (lines - 1, width), 8)

    @contextmanager
    def _unpacked(self) -> Iterator[IO[bytes]]:
        with io.FileIO(self.path) as file:
            file.name = ""  # so that the contents decide: browsers unpack a .gz and keep its name
            with xopen(io.BufferedReader(file), "rb", threads=0) as stream:
                yield stream

    def _encoding(self) -> str:
        with self._unpacked() as stream:
            for block in islice(iter(partial(stream.read, BLOCK_SIZE), b""), SNIFFED_BLOCKS):
                if not block.isascii():
                    # The sample must not end inside a character.
                    rest = re.match(rb"(?s)(....)*?...[\0-\x7f]|.*", stream.read(BLOCK_SIZE))
                    return encoding_of(block + (rest[0] if rest else b""))
        return "utf-8"

    def _blocks(self) -> Iterator[list[str]]:
        with self._unpacked() as raw:
            try:
                stream = io.TextIOWrapper(raw, self.encoding)
            except LookupError:
                raise InputError(f"Unknown --encoding {self.encoding!r}. One is cp1251.") from None
            while text := stream.read(BLOCK_SIZE):
                rest = stream.readline(MAX_LINE_LENGTH)
                self._check(text, len(text) - text.rfind("\n") + len(rest))
                # Fixed-width exports pad with NUL, and DOS ends a file with Ctrl-Z.
                text = (text + rest).lstrip("\ufeff").replace("\0", "").replace("\x1a", "")
                text = re.sub(r"(?m)^```.*", "", text) if "`" in text else text
                yield io.StringIO(text).readlines()

    def _check(self, text: str, line_length: int) -> None:
        if line_length > MAX_LINE_LENGTH:
            raise InputError(
                f"A line of {self.path} is longer than the limit of {MAX_LINE_LENGTH:,} "
                "characters. Put each row on its own line, or save the data as NPZ."
            )
        head = text[:4096]
        # Western text in UTF-16 without its mark has a NUL beside each letter, and reads rightly.
        if len(CONTROL.findall(head)) > max(len(head) // 4, 3) and 2 * text.count("\0") != len(
            text
        ):
            raise InputError(
                f"{self.path} is neither {self.encoding} text nor a known format. Give its "
                "--encoding, or save it as CSV, NPZ, .xlsx or Parquet."
            )
