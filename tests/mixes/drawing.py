"""Draws mixes. The keys come from `configuration`, and their values from their checks, so a new key needs no edit.

A mix is a dict that has each group's option, and the keys that leave their defaults.
"""

import collections
import functools
import itertools
import random
import re

from mixes.tables import with_files
from perceptron_lab import InputError, configuration, keys
from perceptron_lab.api.planning import plan_for
from perceptron_lab.config.composer import Composer
from perceptron_lab.config.request import Request
from perceptron_lab.configuration import GROUPS, PATH_KEYS, RIVAL_KEYS
from perceptron_lab.sweeps.sources import Sources

NUMBERS = [0, 1, 2, 3, 5, 0.25, 0.5]
OTHERS = [[0, 1], [1, 2], [3], [0, 3, 4], [0.5], "left", ["left", "right"]]  # the words are of `tables`
TEXTS = ["cp1252", "cpu"]
# A size or a budget that a mix leaves alone is still kept small, as one of the back ends is an interpreter.
SMALL_SIZE = 6
ATTEMPTS = 60  # at a pair of keys, before they count as never going together
FILE_NAMES = tuple(key.removeprefix("dataset.") for key in PATH_KEYS)  # see `with_files`
CORRECTIONS = 16  # in one attempt, each of a key that the last error names
COMPOSER = Composer(overrides=("experiment=null",))


@functools.cache
def defaults_of(group, option):
    return {f"{group}.{name}": value for name, value in configuration.defaults(group, option).items() if name != "name"}


@functools.cache
def every_key():
    grouped = [
        key for group in GROUPS for option in configuration.options_of(group) for key in defaults_of(group, option)
    ]
    return sorted({*configuration.plain_defaults(), *GROUPS, *grouped})


def defaults_in(mix):
    """Of the keys that its options have."""
    defaults = configuration.plain_defaults()
    for group in GROUPS:
        defaults |= {group: GROUPS[group].default, **defaults_of(group, mix[group])}
    return defaults


@functools.cache
def values_of(key):
    if key in GROUPS:
        return configuration.options_of(key)
    if key in PATH_KEYS:
        return ["a file"]
    words = [{"true": True, "false": False}.get(word, word) for word in configuration.words_of(key)]
    values = words + [value for value in NUMBERS + OTHERS if takes(key, value)]
    values = values or [value for value in TEXTS if takes(key, value)]
    assert values, f"No value here suits {key}."
    return values


def takes(key, value):
    try:
        return configuration.checked(key, value) == value
    except InputError:
        return False


def options_with(group, wanted_keys):
    """Those that have all of these keys that belong to the group. The group's own key wants any but its default."""
    own_keys = {key for key in wanted_keys if key.startswith(f"{group}.")}
    options = [option for option in configuration.options_of(group) if own_keys <= defaults_of(group, option).keys()]
    return [option for option in options if group not in wanted_keys or option != GROUPS[group].default]


def keys_set_in(mix):
    defaults = defaults_in(mix)
    return sorted(key for key, value in mix.items() if value != defaults[key])


def are_possible(pair):
    """Two keys of one group are not, unless some option has both."""
    return all(options_with(group, pair) for group in GROUPS)


def possible_pairs():
    return set(filter(are_possible, itertools.combinations(every_key(), 2)))


def as_keywords(mix, folder):
    """For `perceptron_lab.sweep`, where a bare list would be an axis."""
    return {key: [value] for key, value in with_files(mix, folder).items()}


def as_command(mix):
    return " ".join(f"{key}={keys.as_text(value)}" for key, value in sorted(mix.items()))


def refusal_of(mix, folder):
    """The error that it gets before any work, if any."""
    try:
        plan_for(Request(COMPOSER, as_keywords(mix, folder)).spec(), Sources())
    except InputError as error:
        return str(error)
    return None


def keys_named_in(message):
    return [word for word in re.findall(r"[a-z_]+(?:\.[a-z_0-9]+)?", message) if word in every_key()]


class Drawer:
    def __init__(self, seed, folder):
        self.rng = random.Random(seed)
        self.folder = folder  # for the files that mixes name
        self.refusals = {}  # each message, with a mix that got it
        self.uses = collections.Counter()  # of each key's values, in the mixes so far

    def random_mix(self):
        while True:
            pair = self.rng.sample(every_key(), 2)
            if are_possible(pair) and (mix := self.least_with(pair, attempts=2)):
                more = [key for key in defaults_in(mix) if self.rng.random() < 0.35]
                return self.finished(self.grown(mix, more))

    def covering(self, pairs):
        """Mixes that are accepted, and between them set each of these pairs; and the pairs that were always refused."""
        open_pairs = set(pairs)
        mixes = []
        refused_pairs = set()
        while open_pairs:
            pair = self.rng.choice(sorted(open_pairs))
            if mix := self.least_with(pair, ATTEMPTS, open_pairs):
                defaults = defaults_in(mix)
                wanted = {key for other in open_pairs if set(other) <= defaults.keys() for key in other}
                mixes.append(self.finished(self.grown(mix, sorted(wanted))))
                open_pairs -= set(itertools.combinations(keys_set_in(mixes[-1]), 2))
            else:
                refused_pairs.add(pair)
            open_pairs.discard(pair)
        return mixes, refused_pairs

    def is_refused(self, mix):
        mix = with_small_sizes(mix)
        if refusal := refusal_of(mix, self.folder):
            self.refusals.setdefault(refusal, mix)
        return refusal

    def least_with(self, pair, attempts, open_pairs=()):
        """An accepted mix with both keys, and perhaps with those that its errors asked for."""
        wanted = collections.Counter(key for other in open_pairs for key in other)
        for attempt in range(attempts):
            if attempt == 3:  # the options that are wanted most may be unable to take the pair
                wanted.clear()
            mix = {group: self.option(group, pair, wanted) for group in GROUPS}
            defaults = defaults_in(mix)
            mix |= {key: self.value(key, defaults) for key in pair if key not in mix}
            for _ in range(CORRECTIONS):
                refusal = self.is_refused(mix)
                if not refusal:
                    return mix
                named = [key for key in keys_named_in(refusal) if key in defaults and key not in GROUPS]
                key = self.rng.choice(named or pair)
                if key in GROUPS:
                    break
                mix[key] = self.value(key, defaults)
        return None

    def grown(self, mix, more):
        """With as many of these further keys as it is accepted with."""
        more = [key for key in more if key not in mix]
        self.rng.shuffle(more)
        defaults = defaults_in(mix)
        for _ in range(3 if len(more) == 1 else 1):
            larger = mix | {key: self.value(key, defaults) for key in more}
            if not self.is_refused(larger):
                return larger
        if len(more) == 1:
            return mix
        half = len(more) // 2
        return self.grown(self.grown(mix, more[:half]), more[half:])

    def finished(self, mix):
        self.uses.update((key, str(value)) for key, value in mix.items())
        return with_small_sizes(mix)

    def option(self, group, pair, wanted):
        """One is the likelier the more its keys are wanted, and the less it has been used."""
        options = options_with(group, pair)
        shared = set.intersection(*(set(defaults_of(group, option)) for option in options))
        weights = []
        for option in options:
            gain = sum(wanted[key] for key in defaults_of(group, option).keys() - shared)
            weights.append((1 + gain) * (1 if self.uses[group, option] else 20))
        return self.rng.choices(options, weights)[0]

    def value(self, key, defaults):
        values = [value for value in values_of(key) if value != defaults[key]] or values_of(key)
        weights = [1 if self.uses[key, str(value)] else 3 for value in values]
        return self.rng.choices(values, weights)[0]


def with_small_sizes(mix):
    replaced = {key for rivals in RIVAL_KEYS if mix.keys() & rivals for key in rivals}
    large = [key for key, default in defaults_in(mix).items() if type(default) is int and default >= 10]
    return {key: SMALL_SIZE for key in large if key not in replaced} | mix
