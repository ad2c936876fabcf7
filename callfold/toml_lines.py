"""The line of each key and item of a TOML text, which no TOML library keeps."""

import re
from collections import Counter

import tomlkit

Keys = tuple[str | int, ...]  # the way to a value: keys of tables, and indexes of lists

_TOKEN = re.compile(
    r'''\#.*|\n|[][{}=,]|(?:"""(?:\\[\s\S]|[^\\])*?"{3,5}|\'\'\'[\s\S]*?'{3,5}'''
    r"""|"(?:\\.|[^\\"])*"|'[^']*'|[^][{}=,#"'\n])+"""
)


def toml_lines(text: str) -> dict[Keys, int]:
    """`text` must be valid TOML."""
    return _Scanner(text).lines


class _Scanner:
    """A whole dotted key is one token, and so is any value but a list or a table."""

    def __init__(self, text: str) -> None:
        self.lines: dict[Keys, int] = {}
        self._tokens: list[tuple[str, int]] = []
        line = 1
        for token in _TOKEN.findall(text):
            if token.strip() and token[0] not in "#,":
                self._tokens.append((token.strip(), line))
            line += token.count("\n")
        self._tokens.reverse()
        self._lengths: Counter[Keys] = Counter()  # of the arrays of tables, so far
        table: Keys = ()
        while self._tokens:
            if self._take("["):
                table = self._header()
            else:
                self._pair(table)

    def _take(self, token: str) -> bool:
        return self._tokens[-1][0] == token and bool(self._tokens.pop())

    def _header(self) -> Keys:
        is_item, line = self._take("["), self._tokens[-1][1]
        keys = self._key(())
        del self._tokens[-1 - is_item :]
        if is_item:
            self._lengths[keys] += 1
            keys = (*keys, self._lengths[keys] - 1)
        self.lines[keys] = line
        return keys

    def _key(self, keys: Keys) -> Keys:
        token, line = self._tokens.pop()
        nest = tomlkit.parse(f"{token} = 0").unwrap() if re.search("[\"']", token) else None
        names = [] if nest else [name.strip() for name in token.split(".")]
        while nest:
            ((name, nest),) = nest.items()
            names.append(name)
        for name in names:
            if self._lengths[keys]:  # a header goes on in the latest table of such an array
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
