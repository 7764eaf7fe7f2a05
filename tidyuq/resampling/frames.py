"""The analysis frames of splits that are read one after the other."""

from dataclasses import dataclass, field

from tidyuq._frames import Frame
from tidyuq._kernels.segments import CACHE_CELLS
from tidyuq.resampling.latest import Latest
from tidyuq.resampling.split import Splits

_MOST_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class AnalysisFrames:
    """Taking rows of a small table costs mostly its start, so one take serves several splits."""

    splits: Splits
    _ready: Latest[list[Frame]] = field(default_factory=Latest, init=False)

    def __getitem__(self, position: int) -> Frame:
        # Each frame is handed out once, since its reader may change it.
        frame, *later = self._ready.pop(position) or self._from(position)
        self._ready.put(position + 1, later)
        return frame

    def _from(self, position: int) -> list[Frame]:
        table = self.splits.table
        count = min(4 * CACHE_CELLS // (len(table) * len(table.names) or 1), _MOST_AT_ONCE)
        numbers = self.splits.numbers[position : position + max(count, 1)]
        return self.splits.scheme.analysis_frames(table, numbers.tolist())
