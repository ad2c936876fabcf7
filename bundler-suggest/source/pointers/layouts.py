"""Tells when a pointer reaches an object only because paths and calls are not told apart.

A list's head seems to be one of its elements, and a queue of callbacks seems to give each function
the argument of every other. Followed further, such pointers would soon lead everywhere. They show
by being used as a struct that has a pointer where the object has a number, or the reverse. C and
C++ forbid that, outside of unions and arrays of bytes, unless a store has given the memory a new
type. So a struct is accepted once a pointer is stored through it, or a copy of it is put there.
An object that gets a pointer in any other unexpected way loses its type, and accepts every struct.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from callfold.suggest.source.ir.ir_types import POINTER, Array, IrType, Record, Scalar, is_union
from callfold.suggest.source.pointers.spans import ENDLESS, ByteSpan, overlap, span
from callfold.suggest.source.pointers.targets import Pointee, Root

_WORD = POINTER.size
_TREE, _TREE_NODE = "class.std::__1::__tree", "class.std::__1::__tree_node"


class Layouts:
    def __init__(self) -> None:
        # For each object, whether the word at each offset is a pointer. It may be seen as both.
        self._words: dict[Root, dict[int, set[bool]]] = {}
        self._end_nodes: set[tuple[Root, int]] = set()
        self._untyped: set[Root] = set()
        self._typed_when_new: set[Root] = set()
        self._element_sizes: dict[Root, int] = {}  # of the blocks that are arrays of structs

    def learn_from_allocator(self, at: Pointee, whole: Record) -> bool:
        """Takes a type from the call that allocated the block. Returns whether that is news.

        The best witness is the pointer that the allocation returned. If that is only stored, any
        pointer of the same call to the start of the block serves."""
        root = at.root
        is_at_start = not (at.offset or at.outer) and at.step in (0, whole.size)
        if at.is_new:
            self._typed_when_new.add(root)
        elif root in self._typed_when_new or not is_at_start:
            return False
        is_array = at.step == whole.size and not at.offset
        is_news = is_array and root not in self._element_sizes
        if is_news:
            self._element_sizes[root] = whole.size
            self._fold(root)
        return self.learn(at, whole) or is_news

    def _fold(self, root: Root) -> None:
        """Moves what is known of the later elements of an array to its first."""
        words = self._of(root)
        for offset in list(words):
            words[self._position(root, offset)] |= words[offset]

    def _position(self, root: Root, offset: int) -> int:
        size = self._element_sizes.get(root)
        return offset % size if size else offset

    def learn(self, at: Pointee, whole: Record) -> bool:
        """Takes a type that the object has. Returns whether that is news."""
        words, is_news = self._of(at.root), False
        self._end_nodes.update((at.root, at.offset + offset) for offset in _end_nodes_in(whole))
        for offset, is_pointer in _words_in(whole, len(whole.members)):
            kinds = words[self._position(at.root, at.offset + offset)]
            is_news |= is_pointer not in kinds
            kinds.add(is_pointer)
        return is_news

    def learn_from_store(self, at: Pointee, whole: Record) -> bool:
        """Takes the type through which a pointer was stored. Returns whether that is news.

        The end node of libc++'s tree is one pointer within the map. The library's code takes it for
        a node, but never stores through the rest of that."""
        is_end_node = whole.name.startswith(_TREE_NODE) and (at.root, at.offset) in self._end_nodes
        return not is_end_node and self.learn(at, whole)

    def learn_from(self, to: Pointee, source: Pointee, size: int) -> bool:
        """Takes the words of a struct that is copied. Returns whether that is news."""
        if not self.follows_copy(to, source, size):
            return False
        words, given, is_news = self._of(to.root), self._of(source.root), False
        last = min(size, max(given) + _WORD + max(-source.offset, 0))
        for distance in range(-source.offset % _WORD, last, _WORD):
            kinds = given.get(self._position(source.root, source.offset + distance), set())
            known = words[self._position(to.root, to.offset + distance)]
            is_news |= not kinds <= known
            known |= kinds
        return is_news

    def follows_copy(self, to: Pointee, source: Pointee, size: int | None) -> bool:
        """Whether `learn_from` can tell the type that a copy gives to its target."""
        if not (size and to.root.has_positions) or source.root in self._untyped:
            return False
        is_exact = not (self._strays(to) or self._strays(source))
        return is_exact and source.root.has_positions and bool(self._of(source.root))

    def forget(self, root: Root) -> bool:
        """Lets every struct fit the object from now on. Returns whether that is news."""
        is_news = root not in self._untyped
        self._untyped.add(root)
        return is_news

    def has_number_in(self, root: Root, cell: ByteSpan) -> bool:
        """Whether those bytes may overlap a word that is known only as a number."""
        if root in self._untyped:
            return False
        size = self._element_sizes.get(root)
        repeated = [(size, ENDLESS)] if size else []
        numbers = (offset for offset, kinds in self._of(root).items() if kinds == {False})
        return any(overlap(span(offset, _WORD, repeated), cell) for offset in numbers)

    def _strays(self, at: Pointee) -> set[int]:
        """Returns the steps by which a pointer may differ from its offset in an element."""
        return {step for step, _ in at.repetitions} - {self._element_sizes.get(at.root, 0)}

    def fits(self, at: Pointee, whole: Record, index: int) -> bool:
        """Whether the struct agrees with the object up to that member, as a shared header would."""
        root = at.root
        # A variable's type covers all of it, but anything may follow the header of a block.
        is_inexact = any(step < whole.size or not root.variable for step in self._strays(at))
        if not whole.name or is_inexact or root in self._untyped:
            return True
        words = self._of(root)
        return all(
            is_pointer in (words.get(self._position(root, at.offset + offset)) or (is_pointer,))
            for offset, is_pointer in _words_in(whole, index + 1)
        )

    def has_pointer_at(self, root: Root, offset: int) -> bool:
        return True in self._of(root).get(self._position(root, offset - offset % _WORD), ())

    def _of(self, root: Root) -> dict[int, set[bool]]:
        if root not in self._words:
            words = self._words[root] = defaultdict(set)
            for offset, is_pointer in _typed_words(root.variable.type, 0) if root.variable else ():
                words[offset].add(is_pointer)
            offsets = _end_nodes_in(root.variable.type) if root.variable else ()
            self._end_nodes.update((root, offset) for offset in offsets)
        return self._words[root]


@cache
def _end_nodes_in(held: IrType) -> tuple[int, ...]:
    """Returns the offsets of the end nodes of libc++'s maps and sets within a type."""
    if isinstance(held, Array):
        return _end_nodes_in(held.element)
    if not (isinstance(held, Record) and _is_struct(held)):
        return ()
    if held.name == _TREE:
        return (held.offsets[1],)
    parts = zip(held.members, held.offsets, strict=True)
    return tuple(offset + inner for member, offset in parts for inner in _end_nodes_in(member))


@cache
def _words_in(whole: Record, members: int) -> tuple[tuple[int, bool], ...]:
    if not _is_struct(whole):
        return ()
    parts = zip(whole.members[:members], whole.offsets, strict=False)
    return tuple(word for member, offset in parts for word in _typed_words(member, offset))


def _typed_words(held: IrType, offset: int) -> Iterator[tuple[int, bool]]:
    """Leaves out unions and arrays of numbers, in which a program may keep anything."""
    if isinstance(held, Scalar):
        if offset % _WORD == 0:
            yield offset, held is POINTER
    elif isinstance(held, Array):
        if held.element is POINTER or not isinstance(held.element, Scalar):
            yield from _typed_words(held.element, offset)
    else:
        yield from ((offset + at, each) for at, each in _words_in(held, len(held.members)))


def _is_struct(whole: Record) -> bool:
    """A record with no name is one that clang made up, and may stand for a union."""
    return bool(whole.name) and not is_union(whole)
