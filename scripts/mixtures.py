"""Seeded synthetic logs that mix builds, runs and models, each with its true networks. None is measured."""

import random
from dataclasses import dataclass, field
from statistics import fmean

import synthetic
from synthetic import scaled

_NAMES = ("detector", "depth", "pose")


@dataclass
class Mixture:
    files: list  # the text of each log
    truth: list | None  # a (name or None, cycles of one inference) for each network; None when no total is right
    settled: bool  # the log holds enough to tell
    models: dict = field(default_factory=dict)  # by name, the number of layers of each subgraph
    damaged: bool = False


class Board:
    """Prints the tables of one synthetic board, with its own release and noise."""

    def __init__(self, rng):
        self.rng = rng
        self.layout = rng.choice((9, 17, 18, 18, 18, 11, 13))
        self.layer_noise, self.frame_noise = rng.choice((0.002, 0.005, 0.015)), rng.choice((0, 0.002, 0.008))
        self.spikes = rng.choice((0, 0, 0.04))
        self.warm_up = rng.choice((1, 1.3, 1.6))
        self.sizes = rng.sample(range(3, 24), 12)
        self.warmed = set()

    def subgraph(self, like=None):
        """New ids; or those of another subgraph, timed in proportion or anew."""
        if like is None:
            return synthetic.random_cycles(self.rng, self.sizes.pop())
        if self.rng.random() < 0.5:
            return synthetic.random_cycles(self.rng, len(like))
        return scaled(like, self.rng.uniform(1.1, 2.5) ** self.rng.choice((1, -1)))

    def network(self, most, equal_ids=0.0):
        subgraphs = [self.subgraph()]
        for _ in range(self.rng.randrange(most)):
            subgraphs.append(self.subgraph(subgraphs[0] if self.rng.random() < equal_ids else None))
        return subgraphs

    def start(self, name, subgraphs):
        return synthetic.loaded(name, subgraphs) if name else synthetic.start_up(subgraphs)

    def cycles(self, base):
        scale = self.rng.gauss(1, self.frame_noise)
        if id(base) not in self.warmed:
            self.warmed.add(id(base))
            scale *= self.warm_up
        elif self.rng.random() < self.spikes:
            scale *= self.rng.uniform(1.2, 2.5)
        return {layer: round(value * scale * self.rng.gauss(1, self.layer_noise)) for layer, value in base.items()}

    def calls(self, subgraphs):
        return "".join(synthetic.frame(self.cycles(base), self.layout) for base in subgraphs)

    def run(self, subgraphs):
        self.warmed.clear()
        return self.calls(subgraphs * self.rng.randrange(8, 20))


def total(subgraphs):
    return sum(sum(cycles.values()) for cycles in subgraphs)


def shares_ids(subgraphs):
    return len({len(cycles) for cycles in subgraphs}) < len(subgraphs)


def one_network(board, rng):
    subgraphs, announced = board.network(4, equal_ids=0.3), rng.random() < 0.6
    text = (board.start("net", len(subgraphs)) if announced else "") + board.run(subgraphs)
    return Mixture([text], [(None, total(subgraphs))], announced or not shares_ids(subgraphs))


def builds(board, rng):
    """Builds of one model, and now and then a second capture or a copy of one; in files, or as restarts."""
    subgraphs, named, in_files = board.network(2), rng.random() < 0.6, rng.random() < 0.6
    announced = named or not in_files or rng.random() < 0.5
    texts, truth, factor = [], [], 1
    for name in ("int8", "mixed", "int16")[: rng.randrange(1, 4)]:
        name = name if named else None
        truth.append((name, total(subgraphs) * factor))
        for drift in (1, rng.uniform(0.995, 1.005))[: rng.choice((1, 2))]:
            start = board.start(name, len(subgraphs)) if announced else ""
            texts.append(start + board.run([scaled(cycles, factor * drift) for cycles in subgraphs]))
        factor *= rng.uniform(1.06, 2.2)
    texts += texts[: rng.choice((0, 0, 1))]
    rng.shuffle(texts)
    return Mixture(texts if in_files else ["".join(texts)], truth, True)


def step(board, rng):
    subgraphs, factor = board.network(2), rng.uniform(1.1, 2) ** rng.choice((1, -1))
    later = [scaled(cycles, factor) for cycles in subgraphs]
    text = rng.choice(("", board.start("net", len(subgraphs)))) + board.run(subgraphs)
    board.warmed.update(map(id, later))
    return Mixture([text + board.calls(later * rng.randrange(6, 14))], None, False)


def one_after_another(board, rng):
    networks, announced = [board.network(2) for _ in range(rng.randrange(2, 4))], rng.random() < 0.6
    names = _NAMES if announced else [None] * 3
    texts = [
        (board.start(name, len(own)) if announced else "") + board.run(own)
        for name, own in zip(names, networks, strict=False)
    ]
    return Mixture(["".join(texts)], [(name, total(own)) for name, own in zip(names, networks, strict=False)], True)


def in_turns(board, rng):
    """Models that share the C7x: at one rate or several, warmed one by one or not, called in any order."""
    networks = {name: board.network(2) for name in _NAMES[: rng.choice((2, 2, 3))]}
    two_sizes = rng.random() < 0.3
    if two_sizes:
        factor = rng.uniform(1.15, 3)
        networks["depth"] = [scaled(cycles, factor) for cycles in networks["detector"]]
    warm_each, one_rate = rng.random() < 0.4, rng.random() < 0.5
    every = dict(zip(networks, (1, 1, 1) if one_rate else rng.sample((1, 2, 3), 3), strict=False))
    text = "".join(
        board.start(name, len(own)) + board.calls(own if warm_each else []) for name, own in networks.items()
    )
    order = list(networks) if rng.random() < 0.5 else rng.sample(list(networks), len(networks))
    for turn in range(rng.randrange(7, 12) * max(every.values())):
        text += "".join(board.calls(networks[name]) for name in order if turn % every[name] == 0)
    models = {name: list(map(len, own)) for name, own in networks.items()} if rng.random() < 0.3 else {}
    one_count = len({len(own) for own in networks.values()}) == 1
    settled = one_count or warm_each or bool(models) or not one_rate
    return Mixture([text], [(name, total(own)) for name, own in networks.items()], settled, models)


def unannounced_rates(board, rng):
    fast, slow, every = board.network(1), board.network(1), rng.randrange(2, 5)
    text = board.calls((fast * every + slow) * rng.randrange(6, 12))
    return Mixture([text], [(None, total(fast)), (None, total(slow))], False)


def once_for_each_object(board, rng):
    first, crop, announced = board.subgraph(), board.subgraph(), rng.random() < 0.8
    least = rng.choice((0, 1, 2))
    objects = [rng.randrange(least, least + 6) for _ in range(rng.randrange(8, 16))]
    text = (board.start("net", 2) if announced else "") + "".join(board.calls([first, *[crop] * n]) for n in objects)
    return Mixture([text], [(None, total([first]) + fmean(objects) * total([crop]))], announced)


def merged(board, rng):
    """One call prints a table for each part, and the call's times of the last alone."""
    parts, layout = [*board.network(2, equal_ids=0.3), board.subgraph()], rng.choice((18, 11, 13))
    calls = (synthetic.merged_call([board.cycles(part) for part in parts], layout) for _ in range(rng.randrange(8, 16)))
    return Mixture([board.start("net", 1) + "".join(calls)], [(None, total(parts))], True)


def identical_blocks(board, rng):
    """A subgraph for each of a model's equal blocks, all of which are slow in the first inference."""
    block = board.subgraph()
    subgraphs = [board.subgraph(), *(dict(block) for _ in range(rng.randrange(2, 8))), board.subgraph()]
    return Mixture([board.start("net", len(subgraphs)) + board.run(subgraphs)], [(None, total(subgraphs))], True)


def many_in_turns(board, rng):
    networks = {f"net{number}": board.network(1) for number in range(rng.randrange(5, 13))}
    text = "".join(board.start(name, 1) for name in networks)
    text += board.calls([subgraph for (subgraph,) in networks.values()] * rng.randrange(5, 9))
    return Mixture([text], [(name, total(subgraphs)) for name, subgraphs in networks.items()], True)


def on_demand(board, rng):
    """Models with the same layer ids, each called when it is needed, and so in no order."""
    first = board.subgraph()
    networks = [first, *(board.subgraph(first) for _ in range(rng.randrange(2, 5)))]
    names = [f"net{number}" for number in range(len(networks))] if rng.random() < 0.5 else [None] * len(networks)
    text = "".join(board.start(name, 1) for name in names if name)
    text += board.calls(rng.sample(networks * 15, len(networks) * 15))
    return Mixture([text], [(name, total([own])) for name, own in zip(names, networks, strict=True)], settled=False)


def two_processes(board, rng):
    """Each runs a model, and both print to one log: a few lines at a time, or a buffer at a time."""
    networks = {name: board.network(1) for name in _NAMES[:2]}
    start = "".join(board.start(name, 1) for name in networks)
    texts = [board.run(subgraphs) for subgraphs in networks.values()]
    if rng.random() < 0.5:
        queues, most = [text.splitlines(keepends=True) for text in texts], rng.choice((5, 80))
    else:
        queues, most = [[text[at : at + 4096] for at in range(0, len(text), 4096)] for text in texts], 1
    pieces = []
    while queues := [queue for queue in queues if queue]:
        queue, count = rng.choice(queues), rng.randint(1, most)
        pieces += queue[:count]
        del queue[:count]
    truth = [(name, total(subgraphs)) for name, subgraphs in networks.items()]
    return Mixture([start + "".join(pieces)], truth, settled=False, damaged=True)


# With how often each is drawn.
KINDS = {
    one_network: 3,
    builds: 4,
    step: 1,
    one_after_another: 1,
    in_turns: 6,
    unannounced_rates: 1,
    once_for_each_object: 2,
    merged: 1,
    identical_blocks: 1,
    many_in_turns: 1,
    on_demand: 1,
    two_processes: 1,
}


def damage(rng, text):
    """As a console damages a log: lost or repeated lines, another writer, lost bytes, a cut end."""
    lines = text.splitlines(keepends=True)
    rows = [number for number, line in enumerate(lines) if line.endswith(",\n")]
    row = rng.choice(rows)
    at, head, tail = rng.randrange(len(lines[row])), "".join(lines[:row]), "".join(lines[row + 1 :])
    lost = set(range(row, row + rng.choice((1, 3, 25))))
    return rng.choice(
        [
            # The start-up lines come from the Arm side, so the C7x's ring does not lose them.
            "".join(line for n, line in enumerate(lines) if n not in lost or "=" in line or "Final" in line),
            head + lines[row] * 2 + tail,
            f"{head}{lines[row][:at]}[MCU2_0]  62.114008 s: 1, 2, 3\n{lines[row][at:]}{tail}",
            head + lines[row][:at] + lines[row][at + rng.choice((1, 16)) :] + tail,
            text[: -rng.randrange(1, 600)],
        ]
    )


def mixture(seed):
    """The kind's name, and the logs."""
    rng = random.Random(seed)
    (kind,) = rng.choices(list(KINDS), list(KINDS.values()))
    made = kind(Board(rng), rng)
    for _ in range(rng.choice((0, 0, 0, 1, 2, 3))):
        which = rng.randrange(len(made.files))
        made.files[which], made.damaged = damage(rng, made.files[which]), True
    if kind is one_network and rng.random() < 0.2:  # the capture began late
        made.files[0], made.damaged = made.files[0][rng.randrange(200, 3000) :], True
        made.settled = False
    return kind.__name__, made


def lossy(seed):
    """One network, of which every table lost a row or two, as from a full log ring; at times but for the warm-up."""
    rng = random.Random(seed)
    board = Board(rng)
    board.sizes = rng.sample(range(8, 30), 3)
    subgraphs, spared = board.network(2), rng.random() < 0.3
    text = board.start("net", len(subgraphs)) if rng.random() < 0.5 else ""
    for inference in range(rng.randrange(5, 20)):
        for cycles in subgraphs:
            lines = board.calls([cycles]).splitlines(keepends=True)
            rows = [number for number, line in enumerate(lines) if line.endswith(",\n") and "Layer" not in line]
            lost = () if spared and not inference else rng.sample(rows, rng.choice((1, 1, 2)))
            text += "".join(line for number, line in enumerate(lines) if number not in lost)
    return Mixture([text], [(None, total(subgraphs))], settled=False, damaged=True), len(subgraphs)
