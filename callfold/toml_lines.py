"""Finds the line of each key and list item in a TOML text, which TOML libraries do not keep."""

import re
from collections import Counter

import tomlkit

Keys = tuple[str | int, ...]  # the path to a value: keys of tables, and indexes of lists

_TOKEN = re.compile(
    r'''\#.*|\n|[][{}=,]|(?:"""(?:\\[\s\S]|[^\\])*?"{3,5}|\'\'\'[\s\S]*?'{3,5}'''
    r"""|"(?:\\.|[^\\"])*"|'[^']*'|[^][{}=,#"'\n])+"""
)


def toml_lines(text: str) -> dict[Keys, int]:
    """Returns the line number of each key path in `text`, which must be valid TOML."""
    return _Scanner(text).lines


def _split_dotted_key(key: str) -> list[str]:
    if not re.search("[\"']", key):
        return [name.strip() for name in key.split(".")]
    # A quoted name may hold dots and escapes, so tomlkit parses it into nested tables.
    names = []
    nested = tomlkit.parse(f"{key} = 0").unwrap()
    while nested:
        ((name, nested),) = nested.items()
        names.append(name)
    return names


class _Scanner:
    """A recursive-descent parser that records only the line number of each key.

    A whole dotted key is one token, and so is any value other than a list or a table.
    """

    def __init__(self, text: str) -> None:
        self.lines: dict[Keys, int] = {}
        self._tokens: list[tuple[str, int]] = []
        line = 1
        for token in _TOKEN.findall(text):
            if token.strip() and token[0] not in "#,":
                self._tokens.append((token.strip(), line))
            line += token.count("\n")
        self._tokens.reverse()
        # the number of items seen so far in each [[array]]
        self._lengths: Counter[Keys] = Counter()
        table: Keys = ()
        while self._tokens:
            if self._take("["):
                table = self._header()
            else:
                self._pair(table)

    def _take(self, token: str) -> bool:
        """Consumes the next token if it is `token`, and returns whether it was."""
        if self._tokens[-1][0] != token:
            return False
        self._tokens.pop()
        return True

    def _header(self) -> Keys:
        is_item = self._take("[")  # The header is [[name]].
        line = self._tokens[-1][1]
        keys = self._key(())
        self._take("]")
        if is_item:
            self._take("]")
            self._lengths[keys] += 1
            keys = (*keys, self._lengths[keys] - 1)
        self.lines[keys] = line
        return keys

    def _key(self, keys: Keys) -> Keys:
        token, line = self._tokens.pop()
        for name in _split_dotted_key(token):
            if self._lengths[keys]:  # A key below an [[array]] belongs to the array's latest item.
                keys = (*keys, self._lengths[keys] - 1)
            keys = (*keys, name)
            self.lines.setdefault(keys, line)
        return keys

    def _pair(self, table: Keys) -> None:
        keys = self._key(table)
        self._take("=")
        self._value(keys)

    def _value(self, keys: Keys) -> None:
        token, line = self._tokens.pop()
        self.lines.setdefault(keys, line)
        index = 0
        while token == "[" and not self._take("]"):
            self._value((*keys, index))
            index += 1
        while token == "{" and not self._take("}"):
            self._pair(keys)
