"""Reads the names of a classifier's classes, in the forms that models come with."""

import ast
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpureplay import InputError
from gpureplay.files import read_text

_LARGEST_FILE = 16 << 20
_MOST_LABELS = 1 << 20
_SEPARATOR = r"\s*[\s,;:|]\s*"
_NUMBERED = re.compile(rf"\"?([0-9]{{1,7}})\"?{_SEPARATOR}(.+)")
_SYNSET = re.compile(rf"^\"?n[0-9]{{8}}\"?{_SEPARATOR}")
_HEADING = r"\"?(?:id|index|labels?|(?:class[ _]?)?names?|class(?:es)?|categor(?:y|ies))\"?"
_TITLE = re.compile(rf"#\s.*|{_HEADING}(?:{_SEPARATOR}{_HEADING})*", re.IGNORECASE)


def read_labels(path: Path) -> list[str]:
    """A name to a line, perhaps after its number; or a JSON list, map or Hugging Face config."""
    text = read_text(path, _LARGEST_FILE).strip()
    if "\0" in text:
        raise InputError(f"{path} is no text, so it holds no labels")
    is_structure = text[:1] + text[-1:] in ("{}", "[]") and (parsed := _parse(text)) is not None
    if not is_structure and path.suffix.lower() == ".json":
        raise InputError(f"{path} is not a valid JSON list or map")
    labels = _from_structure(path, parsed) if is_structure else _from_lines(path, text)
    if not labels:
        raise InputError(f"{path} holds no labels")
    return labels


def _parse(text: str) -> Any:
    for read in (json.loads, ast.literal_eval):
        try:
            return read(text)
        except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            continue
    return None


def _from_structure(path: Path, parsed: Any) -> list[str]:
    entries = parsed.get("id2label", parsed) if isinstance(parsed, dict) else parsed
    if isinstance(entries, list):
        entries = dict(enumerate(entries))
    names = {}
    for key, entry in entries.items() if isinstance(entries, dict) else [("", None)]:
        name = entry[-1] if entry and isinstance(entry, list) else entry  # Keras has a synset too.
        if not (re.fullmatch("[0-9]{1,7}", str(key)) and isinstance(name, str)):
            raise InputError(f"{path} should list names, map numbers to names, or have an id2label")
        names[int(key)] = name
    return _by_number(path, names)


def _from_lines(path: Path, text: str) -> list[str]:
    lines = [line for each in text.split("\n") if (line := each.strip(" \t,;\x1a"))]
    while len(lines) > 1 and (_TITLE.fullmatch(lines[0]) or lines[0].lower().startswith("sep=")):
        del lines[0]
    if len(lines) == 1:
        lines = re.split(r"\s*[,;\t]\s*", lines[0])
    numbered = [_NUMBERED.fullmatch(line) for line in lines]
    if len(lines) > 2 and all(numbered[1:]) and not numbered[0]:
        del numbered[0], lines[0]
    names = {int(found[1]): _unquoted(found[2]) for found in numbered if found}
    return _by_number(path, names) if len(names) == len(lines) else list(map(_unquoted, lines))


def _unquoted(text: str) -> str:
    name = _SYNSET.sub("", text)
    return name[1:-1].replace('""', '"') if len(name) > 1 and name[0] == name[-1] in "\"'" else name


def _by_number(path: Path, names: Mapping[int, str]) -> list[str]:
    """A class that is left out goes by its number."""
    if (last := max(names, default=-1)) >= _MOST_LABELS:
        raise InputError(f"{path} has the class {last:,}, and there may be {_MOST_LABELS:,}")
    first = 1 if names.keys() == set(range(1, last + 1)) else 0
    return [names.get(number, str(number)) for number in range(first, last + 1)]
