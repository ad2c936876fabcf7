"""What a program is run on. It reads each input from its environment, into `input_NAME`."""

from dataclasses import dataclass
from random import Random

_BEYOND_ONE_BATCH = 4200  # a graph takes 4,096 rounds


@dataclass(frozen=True)
class Switch:
    """An input that is 0 or 1, and turns on what the trace did not see."""

    name: str
    ends_program: bool
    may_be_traced: bool


def variable(name):
    return f"input_{name}"


def environment_name(name):
    return f"INPUT_{name.upper()}"


def choose_inputs(seed, switches):
    """Environments by their names. The first is the one to trace."""
    random = Random(f"{seed} inputs")
    rounds = random.randint(30, 70)

    def drawn(switch, purpose):
        return Random(f"{seed} {switch.name} {purpose}").random()

    def environment(rounds, turned_on):
        values = {"rounds": rounds, "salt": random.randrange(100)}
        values["secret"] = random.randrange(10**14, 10**15)
        values |= {switch.name: int(turned_on(switch)) for switch in switches}
        return {environment_name(name): str(value) for name, value in values.items()}

    odd_rounds = random.choice([0, 1, 2, 300, _BEYOND_ONE_BATCH])
    return {
        "traced": environment(rounds, lambda s: s.may_be_traced and drawn(s, "traced") < 0.1),
        # An early end would hide what the other switches do.
        "rare": environment(rounds, lambda s: not s.ends_program),
        "fatal": environment(2 * rounds, lambda s: s.ends_program or drawn(s, "fatal") < 0.3),
        "resized": environment(odd_rounds, lambda s: drawn(s, "resized") < 0.5),
    }
