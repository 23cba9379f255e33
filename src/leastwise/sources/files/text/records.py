"""Cutting lines into blocks of whole records, whose quoting is standard."""

import re
from collections.abc import Iterator

from leastwise.errors import LeastwiseError
from leastwise.sources.files.text.decoding import unix_lines
from leastwise.sources.files.text.record_block import RecordBlock
from leastwise.sources.files.text.splitting import QUOTED_TEXT, quoted_field, single_spaced
from leastwise.sources.reading import SPACES

BLOCK_BYTES = 2**23
LONGEST_FIELD = 2**20  # an open quote that runs on for longer is taken for a stray one


def record_blocks(lines: Iterator[bytes], sep: str, name: str) -> Iterator[tuple[RecordBlock, bool]]:
    """Yield blocks of lines, cut again at the ends of records, each with whether it is the last."""
    data = next(lines, b"")
    while data:
        following = next(lines, b"")
        if 0 < len(following) < BLOCK_BYTES // 16:  # The last block must hold the whole footer.
            data += following
            continue
        is_last = not following
        block = _standard_block(data, sep, is_last, name)
        yield block, is_last
        if is_last:
            return
        data = block.data[block.length :] + following


def _standard_block(data: bytes, sep: str, is_last: bool, name: str) -> RecordBlock:
    """Return the lines as a block, with their quotes and line ends repaired if they need it."""
    has_line_end = data.endswith(b"\n")
    if not has_line_end:
        data += b"\n"
    block = RecordBlock(single_spaced(data) if sep == SPACES else data, sep)
    unfinished = block.data[block.length :]
    if block.is_regular and not has_line_end and unfinished.count(b"\n") == 1:
        raise LeastwiseError(f"The last line of {name} ends inside quotes, so it is cut short. Get a fresh copy.")
    most_unfinished = 0 if is_last else LONGEST_FIELD
    if block.is_regular and len(unfinished) <= most_unfinished:
        return block
    return RecordBlock(_requote(block.data, sep, is_last), sep)


def _requote(data: bytes, sep: str, is_last: bool) -> bytes:
    """Return the lines with standard quoting. A quote that does not enclose a field, as in 12" pipe, is text."""
    field_ends = re.escape(sep) + r"\n"
    at_field_start = rf"(?<![^{field_ends}])"
    # A quote that is still open at the end of the block may close in the next, if there is one and the field is short.
    may_close_later = "(?!)" if is_last else rf'(?= *+"{QUOTED_TEXT}\Z)(?![\s\S]{{{LONGEST_FIELD}}})'
    unfinished_field = rf"{may_close_later}([\s\S]++)"
    field_with_stray = rf'([^{field_ends}"]*+"[^{field_ends}]*+)'
    pattern = rf"{at_field_start}(?:{quoted_field(sep)}|{unfinished_field}|{field_with_stray})"

    def standard(match: re.Match[bytes]) -> bytes:
        in_quotes, unfinished, with_stray = match.groups()
        if unfinished:
            return unfinished.lstrip(b" ")
        text = in_quotes if with_stray is None else with_stray.replace(b'"', b'""')
        return b'"%b"' % text

    return re.sub(pattern.encode(), standard, unix_lines(data))


def record_end(data: bytes, sep: str, least: int) -> int:
    """Return the first end of a record at or after so many bytes.

    The data must begin with a record and end in a line feed. They must reach LONGEST_FIELD further than `least`, since
    only what follows a quote shows whether it opens a field.
    """
    block = RecordBlock(data[:least], sep)
    position = block.length if block.is_regular else 0
    tab = "\t" if sep == SPACES else ""
    padding = "" if sep == SPACES else " *+"
    field_ends = re.escape(sep) + tab + r"\r\n"
    field = rf'(?:{padding}"{QUOTED_TEXT}"{padding}(?=[{field_ends}])|[^{field_ends}]*+)'
    record = re.compile(rf"{field}(?:(?!\n)[{field_ends}]{field})*+\n".encode())
    while position < least and (match := record.match(data, position)):
        position = match.end()
    return position
