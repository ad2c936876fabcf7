"""Checked access to the TOML files that users edit."""

import difflib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import tomlkit
import tomlkit.exceptions

from callfold.errors import CallfoldError, SourceError
from callfold.paths import is_database, read_edl_or_toml
from callfold.toml_lines import Keys, toml_lines

# Long strings do not count toward the smaller limit. A plan's layout is one such string, which
# costs the parser far less time than keys and values of the same size.
_MAX_BYTES, _MAX_STRUCTURE_BYTES = 16 << 20, 1 << 20
_LONG_STRING = re.compile(r"'[^'\n]{1000,}'")
_MAX_SPELLING_CHECKS = 8  # how many unknown keys are compared with the known ones
_DID_YOU_MEAN = "; did you mean"
T = TypeVar("T")
_TYPE_NAMES = {
    str: "a string",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns a phrase for an error message that names the known word closest to `word`, or ""."""
    by_lowercase = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lowercase, n=1)
    # difflib misses a swap in a very short word, such as "ni" for "in".
    close += [name for name in by_lowercase if name == word.lower()[::-1]]
    return f"{_DID_YOU_MEAN} '{by_lowercase[close[0]]}'?" if close else ""


class TomlTable:
    """A TOML table whose errors say which file, which line and which key."""

    def __init__(self, data: dict[str, Any], source: str, text: str = "", keys: Keys = ()) -> None:
        """Wraps `data`, the table at the path `keys` in the file named `source`.

        `text` is that file's content, if there is a file. It gives errors their line numbers.
        """
        self.data = data
        self._source, self._text, self._keys = source, text, keys

    @classmethod
    def read(cls, path: Path) -> "TomlTable":
        if is_database(path):
            raise CallfoldError(f"{path} is a trace or another database, and no TOML file")
        text = read_edl_or_toml(path, _MAX_BYTES)
        if len(_LONG_STRING.sub("", text)) > _MAX_STRUCTURE_BYTES:
            raise CallfoldError(
                f"{path} has over {_MAX_STRUCTURE_BYTES >> 20} MiB of keys and values"
            )
        return cls.parse(text, str(path))

    @classmethod
    def parse(cls, text: str, source: str) -> "TomlTable":
        """Parses `text`. Errors name `source`, which is a file or an option."""
        try:
            return cls(tomlkit.parse(text).unwrap(), source, text)
        except tomlkit.exceptions.ParseError as error:
            message = str(error).rpartition(" at line ")[0]
            raise SourceError(Path(source), error.line, error.col + 1, message) from error
        except tomlkit.exceptions.TOMLKitError as error:
            raise CallfoldError(f"{source}: {error}") from error
        except RecursionError as error:
            raise CallfoldError(f"{source}: its tables nest too deeply") from error

    def child(self, data: dict[str, Any], *keys: str | int) -> "TomlTable":
        """Returns `data` as the table at `keys` below this one.

        `data` may be the expansion of a short form in the file, such as a string for a table.
        """
        return TomlTable(data, self._source, self._text, (*self._keys, *keys))

    def fail(self, message: str) -> NoReturn:
        """Raises a CallfoldError with the file, the line and this table's keys before `message`.

        If `message` quotes a key or a string of this table, the line is that of the first one
        quoted. Otherwise it is the table's own line.
        """
        lines, keys = toml_lines(self._text), self._keys + self._quoted_in(message)
        while keys and keys not in lines:
            keys = keys[:-1]
        line = f":{lines[keys]}" if keys else ""
        key_path = "".join(
            f" {key + 1}" if isinstance(key, int) else f": {key}" for key in self._keys
        )
        raise CallfoldError(f"{self._source}{line}{key_path}: {message}")

    def _quoted_in(self, message: str) -> Keys:
        for word in re.findall(r"'(.*?)'", message.partition(_DID_YOU_MEAN)[0]):
            if word in self.data:
                return (word,)
            for key, value in self.data.items():
                if value == word:
                    return (key,)
                if isinstance(value, list) and word in value:
                    return key, value.index(word)
        return ()

    def allow(self, *keys: str) -> None:
        """Fails if the table has any key other than `keys`."""
        unknown = [key for key in self.data if key not in keys][:_MAX_SPELLING_CHECKS]
        # A key that looks misspelt is reported first, because it can make a correct key look out of
        # place.
        for key in sorted(unknown, key=lambda key: not did_you_mean(key, keys)):
            self.fail(f"unknown key '{key}'{did_you_mean(key, keys)}")

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        value = self.data.get(key, default)
        if value is None:
            self.fail(f"'{key}' is missing")
        if type(value) is not kind:
            self.fail(f"'{key}' must be {_TYPE_NAMES[kind]}")
        if isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
            self.fail(f"'{key}' does not fit in 64 bits")
        return value

    def choice(self, key: str, choices: Sequence[str], default: str | None = None) -> str:
        value = self.get(key, str, default)
        if value not in choices:
            listed = f"{', '.join(choices[:-1])} or {choices[-1]}"
            self.fail(f"'{key}' is '{value}', but must be {listed}{did_you_mean(value, choices)}")
        return value

    def strings(self, key: str) -> tuple[str, ...]:
        values = self.get(key, list, [])
        if not all(isinstance(value, str) for value in values):
            self.fail(f"'{key}' must be a list of strings")
        return tuple(values)

    def table(self, key: str) -> "TomlTable":
        return self.child(self.get(key, dict, {}), key)

    def tables(self, key: str) -> list["TomlTable"]:
        values = self.get(key, list, [])
        if not all(isinstance(value, dict) for value in values):
            self.fail(f"'{key}' must be a list of tables")
        return [self.child(value, key, index) for index, value in enumerate(values)]
