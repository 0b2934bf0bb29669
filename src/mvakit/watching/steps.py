"""The step that scores in a watch. It spares the monitor from evaluating the features again."""

from dataclasses import dataclass
from typing import Self

from mvakit.apply.steps import Chunk, Score
from mvakit.expressions import ColumnValues, Table


def matrix_column(model_name: str) -> str:
    return f"features${model_name}"


@dataclass(frozen=True, eq=False)
class ScoreAndShow(Score):
    """Its last output is the matrix that the model got."""

    @classmethod
    def of(cls, step: Score) -> Self:
        return cls((*step.outputs, matrix_column(step.name)), step.name, step.model, step.folds)

    def run(self, table: Table, chunk: Chunk) -> list[ColumnValues]:
        x = self.model.inputs.evaluate(table)
        return [*self._score(x, table, chunk).T, x]
