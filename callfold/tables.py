"""Checked access to the TOML files that users edit."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import tomlkit
import tomlkit.exceptions

from callfold.errors import CallfoldError, SourceError
from callfold.paths import read_text

T = TypeVar("T")
_TYPE_NAMES = {
    str: "a string",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A phrase to append to a complaint about `word`; empty if nothing is like it."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


class Table:
    """A TOML table whose errors say which file and which key."""

    def __init__(self, data: dict[str, Any], where: str) -> None:
        self.data = data
        self.where = where

    @classmethod
    def read(cls, path: Path) -> "Table":
        try:
            return cls(tomlkit.parse(read_text(path)).unwrap(), str(path))
        except tomlkit.exceptions.ParseError as error:
            message = str(error).rpartition(" at line ")[0]
            raise SourceError(path, error.line, error.col + 1, message) from error
        except (tomlkit.exceptions.TOMLKitError, RecursionError) as error:
            raise CallfoldError(f"{path}: {error}") from error

    def fail(self, message: str) -> NoReturn:
        raise CallfoldError(f"{self.where}: {message}")

    def allow(self, *keys: str) -> None:
        for key in self.data:
            if key not in keys:
                self.fail(f"unknown key '{key}'{did_you_mean(key, keys)}")

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        value = self.data.get(key, default)
        if value is None:
            self.fail(f"'{key}' is missing")
        if type(value) is not kind:
            self.fail(f"'{key}' must be {_TYPE_NAMES[kind]}")
        return value

    def strings(self, key: str) -> tuple[str, ...]:
        values = self.get(key, list, [])
        if not all(isinstance(value, str) for value in values):
            self.fail(f"'{key}' must be a list of strings")
        return tuple(values)

    def table(self, key: str) -> "Table":
        return Table(self.get(key, dict, {}), f"{self.where}: {key}")

    def tables(self, key: str) -> list["Table"]:
        values = self.get(key, list, [])
        if not all(isinstance(value, dict) for value in values):
            self.fail(f"'{key}' must be a list of tables")
        return [Table(value, f"{self.where}: {key} {n}") for n, value in enumerate(values, 1)]
