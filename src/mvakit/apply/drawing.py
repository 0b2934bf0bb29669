"""The step of a chain that draws an event for each row of conditions."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from mvakit.apply.counts import ModelCounts
from mvakit.apply.request import ColumnOptions
from mvakit.apply.steps import Chunk, Step, spread
from mvakit.errors import Error
from mvakit.expressions import ColumnValues, Table
from mvakit.model.contents import ModelContents
from mvakit.model.sampling import REGION, REGION_SIZE, Sampler, check_seed

_DEFAULT_NAME = "score"


@dataclass(frozen=True, eq=False)
class Draw(Step):
    name: str
    sampler: Sampler
    seed: int
    by_id: bool  # whether the event id picks the random numbers, and not the entry number
    stream: int = 0  # tells the input files apart, whose entry numbers repeat

    @property
    def reads(self) -> list[str]:
        ids = self.sampler.id_columns if self.by_id else []
        return [*self.sampler.conditions.columns, *ids]

    @property
    def model(self) -> ModelContents:
        return self.sampler.model

    def for_file(self, in_file: Callable[[str], bool], number: int) -> "Draw":
        by_id = self.by_id and all(map(in_file, self.sampler.id_columns))
        return replace(self, by_id=by_id, stream=0 if by_id else number)

    def run(self, table: Table, chunk: Chunk) -> list[ColumnValues]:
        events, passes = chunk.events(table, repr(self.name))
        x = self.sampler.matrix(events)
        ids = self.sampler.ids_in(events) if self.by_id else events.entries
        drawn = self.sampler.draw(x, ids, self.seed, self.stream)
        n_outside, outside = self.sampler.outside(x)
        chunk.counts.models[self.name] = ModelCounts(len(x), any_outside=n_outside, outside=outside)
        return list(self.sampler.columns(spread(drawn, passes)))


def draw_step(name: str, model: ModelContents, options: ColumnOptions) -> Draw:
    """The features get their own names, after that of the model if the user has given it one."""
    if options.folds == "average":
        raise Error("Generated events cannot be averaged over the folds. Drop --average-folds.")
    check_seed(options.seed)
    sampler = replace(Sampler.of(model), has_blanks=bool(options.selection))
    prefix = "" if name == _DEFAULT_NAME else f"{name}_"
    outputs = (*(prefix + feature for feature in sampler.names), REGION, REGION_SIZE)
    by_id = options.folds == "rule" and bool(sampler.id_columns)
    return Draw(outputs, name, sampler, options.seed, by_id)
