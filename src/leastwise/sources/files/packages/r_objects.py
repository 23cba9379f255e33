"""The data frames in R's .rds and .RData files."""

from collections.abc import Generator, Mapping, Sequence

import polars as pl

from leastwise.errors import LeastwiseError, listed, quoted, suggestion
from leastwise.notes import Private, note
from leastwise.sources.cells.arrow_types import opaque
from leastwise.sources.files.archives import check_expansion
from leastwise.sources.files.datafile import LoadedFile, WantedColumn
from leastwise.sources.files.packages.r_serialization import RKind, RObject, unserialize
from leastwise.sources.files.packages.r_vectors import VectorReader, unwrapped
from leastwise.sources.files.paths import Source
from leastwise.sources.names import holds
from leastwise.sources.reading import Reading


class RFile(LoadedFile):
    """One data frame of an R file, which may hold it alone, in a list, or in a workspace."""

    kind = "R data"

    def __init__(self, source: Source, names: Sequence[str], reading: Reading) -> None:
        super().__init__(source)
        self._undecodable: set[int] = set()  # columns that are refused only if they are wanted
        with source.guard(self.kind, Exception), source.open() as stream:
            root, stated_encoding = unserialize(stream.read())
            reader = VectorReader(source, reading.encoding or stated_encoding or "utf-8")
            frame = self._choose_frame(reader, _data_frames(reader, root), names, reading.sheet)
            self._load(reader, frame)

    def runs(self, wanted: Mapping[str, WantedColumn]) -> Generator[pl.DataFrame]:
        """Yield the wanted columns, unless the text of one could not be decoded."""
        if any(column.position in self._undecodable for column in wanted.values()):
            raise LeastwiseError(f"Cannot decode the text in {self.source.name}. Set encoding.")
        return super().runs(wanted)

    def _choose_frame(
        self, reader: VectorReader, frames: Mapping[str, RObject], names: Sequence[str], sheet: str | int | None
    ) -> RObject:
        """Return the data frame that `sheet` names, or else the only one that holds the model's columns."""
        file = self.source.name
        if not frames:
            raise LeastwiseError(
                f"There is no data frame in {file}. Save one, as with saveRDS(as.data.frame(x), file)."
            )
        if sheet is not None:
            if sheet not in frames:
                hint = suggestion(str(sheet), filter(None, frames))
                raise LeastwiseError(f"There is no data frame named {quoted(sheet)} in {file}. {hint}")
            return frames[str(sheet)]

        with_columns = [name for name, frame in frames.items() if holds(reader.attribute(frame, "names"), names)]
        candidates = with_columns or list(frames)
        if len(candidates) > 1:
            raise LeastwiseError(
                f"There are several data frames in {file}: {listed(map(quoted, candidates))}. "
                "Set sheet to the name of one."
            )
        [chosen] = candidates
        if len(frames) > 1:
            which = Private(f"the data frame {quoted(chosen)}", "one data frame")
            self.remarks.append(note("sheet", "read {sheet} of {count}", sheet=which, count=len(frames)))
        return frames[chosen]

    def _load(self, reader: VectorReader, frame: RObject) -> None:
        """Take the data frame's columns and labels. Row names that are text become a first column with no name."""
        self.names = [name or "" for name in reader.attribute(frame, "names")]
        vectors = list(unwrapped(frame).value)
        row_names = reader.elements(frame.attributes["row.names"], "replace")
        is_one_to_n = len(row_names) == 2 and row_names[0] is None  # R writes that as c(NA, -n).
        height = abs(row_names[1]) if is_one_to_n else len(row_names)
        check_expansion(self.source, height)
        if row_names.dtype == pl.String:
            self.names.insert(0, "")
            vectors.insert(0, frame.attributes["row.names"])

        self.columns = []
        for position, vector in enumerate(vectors):
            try:
                cells = reader.column(vector)
            except UnicodeError:
                self._undecodable.add(position)
                cells = opaque(height)
            # A list or a matrix may stand for one column.
            self.columns.append(cells if len(cells) == height else opaque(height))

        self.ordered = {at for at, vector in enumerate(vectors) if "ordered" in reader.attribute(vector, "class")}
        labels = (reader.attribute(vector, "label") for vector in vectors)
        self.descriptions = {at: str(label[0]) for at, label in enumerate(labels) if label}
        self.value_labels = {at: reader.value_labels(vector) for at, vector in enumerate(vectors)}


def _data_frames(reader: VectorReader, root: RObject) -> dict[str, RObject]:
    """Return the file's data frames by name. One that was saved alone has the name ""."""

    def is_data_frame(item: RObject) -> bool:
        return "data.frame" in reader.attribute(item, "class")

    if root.kind == RKind.PAIRLIST:  # a workspace
        objects = {reader.decode(tag.value, "replace") or "": item for tag, item in root.value if tag}
    elif unwrapped(root).kind == RKind.LIST and not is_data_frame(root):
        objects = dict(zip(reader.attribute(root, "names"), unwrapped(root).value, strict=False))
    else:
        objects = {"": root}
    return {name: item for name, item in objects.items() if is_data_frame(item)}
