"""What every group of settings has in common."""

import reprlib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from adaptlam.errors import InputError, suggestion
from adaptlam.settings.candidate import ACTOR_LAM

# Quotes a value in a message, however large or deep it is.
_SHORT = reprlib.Repr()
_SHORT.maxlevel, _SHORT.maxstring, _SHORT.maxother = 2, 100, 100


class Settings(BaseModel):
    """Build one with `checked`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def checked(cls, options: Mapping[str, Any]) -> Self:
        """Validate options by name, raising an `InputError` for the first fault."""
        for key in options:
            if key not in cls.model_fields:
                remedy = suggestion(str(key), cls.model_fields) or " See --help for the settings."
                raise InputError(f"Unknown setting '{key}'.{remedy}")
        try:
            return cls.model_validate(dict(options))
        except ValidationError as error:
            fault = error.errors()[0]
            reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            if not fault["loc"]:
                raise InputError(reason) from None
            name = str(fault["loc"][0])
            if name in ("lam", "grid"):
                reason = "give 1 to 101 values of λ between 0 and 1, separated by commas"
                reason += ", or auto or adaptive" if name == "lam" else ""
            if name == ACTOR_LAM:
                reason = "give up to 16 weights between 0 and 1, with lam for λ itself, or auto"
            if name == "gamma":
                reason = "give a number from 0 to less than 1, or auto"
            if name == "memory":
                reason = "give a number of steps from 0 to 64, or auto"
            end = "" if reason.endswith("?") else "."
            given = _SHORT.repr(options.get(name))
            given = given[:200] + "..." * (len(given) > 200)
            raise InputError(f"{name} cannot be {given}: {reason}{end}") from None

    def is_default(self, name: str) -> bool:
        field = type(self).model_fields[name]
        return getattr(self, name) == field.get_default(call_default_factory=True)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_stray_flags(cls, value: Any, info: ValidationInfo) -> Any:
        """YAML reads 'no' and 'on' as flags, which would pass for the numbers 0 and 1."""
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            raise ValueError("it is not a yes-or-no setting")
        return value

    @field_validator(
        *("algo", "encoder", "tuner", "sampler", "estimator", "form", "device", "action_kind"),
        *("score_by", "preset", "actor_decay", "memory", "gamma"),
        mode="before",
        check_fields=False,
    )
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value
