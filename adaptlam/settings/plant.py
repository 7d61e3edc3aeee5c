"""What the user says of the plant, beside the roles of its columns."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue

from adaptlam.settings import formula
from adaptlam.settings.base import Settings

MAX_MEMORY = 64
# Enough for a PID law with a filter, and to tell a disturbance from the plant's own response.
CONTROLLER_MEMORY = 6
# Before the id or the class of a simulator, as a source.
SIMULATOR = "env:"


def is_simulator(source: object) -> bool:
    return isinstance(source, str) and source.startswith(SIMULATOR)


def _readable(text: str) -> str:
    formula.parse(text)
    return text


FormulaText = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_readable)]


class PlantSettings(Settings):
    reward: FormulaText | None = None
    """A step's reward as a formula of the columns, such as '-(next.Temp - next.Setpoint)**2'."""
    cost: FormulaText | None = None
    """A step's cost as such a formula, such as 'next.Temp > 80'."""
    memory: Annotated[int, Field(ge=0, le=MAX_MEMORY)] | Literal["auto"] = "auto"
    """How many past steps the model and the policy see. auto takes those that clearly help."""
    baseline: str | None = Field(None, min_length=1, max_length=60, coerce_numbers_to_str=True)
    """Of the controllers that the logs name, the one to beat. Unnamed rows count as its own."""
    source_args: dict[str, JsonValue] = Field(default_factory=dict)
    """Constructor arguments or attributes of a simulator that is a source."""
