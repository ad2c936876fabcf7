"""The errors that reach the user as one line, without a traceback."""


class CallfoldError(Exception):
    """A failure whose message names the cause and, where there is one, the fix."""


class SourceError(CallfoldError):
    """A mistake at a known place in a file that the user wrote."""

    def __init__(self, path: object, line: int, column: int, message: str) -> None:
        super().__init__(f"{path}:{line}:{column}: {message}")
        self.line = line
        self.column = column
