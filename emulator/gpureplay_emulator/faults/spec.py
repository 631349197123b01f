"""The text that describes a fault: KIND@job=N[,KEY=VALUE]...[,persistent]."""

import re

from attrs import frozen

from gpureplay.errors import InputError
from gpureplay.text import suggest
from gpureplay_emulator.faults.catalogue import KINDS


@frozen
class FaultSpec:
    kind: str
    job: int
    options: tuple[tuple[str, int], ...] = ()
    persistent: bool = False

    def __str__(self) -> str:
        options = [
            f"{key}={value:#x}" if value > 255 else f"{key}={value}" for key, value in self.options
        ]
        return ",".join(
            [f"{self.kind}@job={self.job}", *options, *["persistent"] * self.persistent]
        )

    def check_job(self, jobs: int) -> None:
        if self.job >= jobs:
            raise InputError(f"the fault '{self}' names no job: there are {jobs}, counted from 0")

    @classmethod
    def parse(cls, text: str) -> "FaultSpec":
        name, _, settings = re.sub(r"\s", "", text.lower()).partition("@")
        name = name.replace("_", "-")
        if name not in KINDS:
            raise InputError(f"unknown fault '{name}'; {suggest(name, KINDS)}")
        keys = ["job", *KINDS[name].options]
        values: dict[str, int] = {}
        persistent = False
        for setting in filter(None, settings.split(",")):
            key, _, value = setting.partition("=")
            if setting == "persistent":
                persistent = True
            elif key not in keys:
                hint = suggest(key, [*keys, "persistent"])
                raise InputError(f"{name} has no setting '{setting}'; {hint}")
            elif key in values:
                raise InputError(f"the fault '{text}' gives {key} twice")
            elif number := re.fullmatch(r"0x([0-9a-f]{1,16})|([0-9]{1,20})", value):
                values[key] = int(number[1], 16) if number[1] else int(number[2])
            else:
                raise InputError(f"{key} in the fault '{text}' must be a number from 0 up")
        if "job" not in values:
            raise InputError(f"say which job the fault strikes, as in {name}@job=0")
        return cls(name, values.pop("job"), tuple(values.items()), persistent)
