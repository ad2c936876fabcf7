"""Which features a seed has, and in which part each one goes.

Each feature draws from a random stream of its own. So adding or dropping one leaves the choice of
the others as it was, and a seed that once failed keeps its meaning.
"""

from dataclasses import dataclass
from random import Random

from differential import features  # noqa: F401 (importing them registers them)
from differential.registry import FEATURES

_LEAST_SCENES = 2
_KEEPS_A_PLAIN_SCENE = 0.85


@dataclass(frozen=True)
class Recipe:
    seed: int
    added: frozenset[str] = frozenset()
    dropped: frozenset[str] = frozenset()

    def draw(self, *words):
        return Random(" ".join([str(self.seed), *words])).random()

    def chosen(self, kind):
        """The features of this kind, in an order that depends on the seed."""
        return [each for each in self._drawn(kind) if each.name not in self.dropped]

    def chosen_for(self, scene, kind):
        return [each for each in self.chosen(kind) if self._scene_of(each) == scene]

    def options(self):
        """The command line's words for this recipe."""
        words = ["--seeds", str(self.seed)]
        for option, names in (("--with", self.added), ("--without", self.dropped)):
            if names:
                words += [option, ",".join(sorted(names))]
        return words

    def _drawn(self, kind):
        def rank(feature):
            return 0 if feature.name in self.added else self.draw(feature.name) / feature.chance

        ranked = sorted((each for each in FEATURES.values() if each.kind == kind), key=rank)
        least = _LEAST_SCENES if kind == "scene" else 0
        return ranked[: max(least, sum(rank(each) < 1 for each in ranked))]

    def _scene_of(self, feature):
        scenes = self._drawn("scene")
        if self.draw("a plain scene") < _KEEPS_A_PLAIN_SCENE:
            scenes = scenes[:-1]
        return min(scenes, key=lambda scene: self.draw(feature.name, scene.name))
