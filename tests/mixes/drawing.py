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
FURTHER_KEY_CHANCE = 0.35  # that a random mix tries to set each key beyond its pair
COMPOSER = Composer(overrides=("experiment=null",))


@functools.cache
def defaults_of(group, option):
    """Return the defaults of an option's keys, under their full names."""
    return {f"{group}.{name}": value for name, value in configuration.defaults(group, option).items() if name != "name"}


@functools.cache
def every_key():
    names = {*configuration.plain_defaults(), *GROUPS}
    for group in GROUPS:
        for option in configuration.options_of(group):
            names.update(defaults_of(group, option))
    return sorted(names)


def defaults_in(mix):
    """Return the defaults of all the keys that a mix can set, given its options."""
    defaults = configuration.plain_defaults()
    for group in GROUPS:
        defaults |= {group: GROUPS[group].default, **defaults_of(group, mix[group])}
    return defaults


@functools.cache
def values_of(key):
    """Return the values that a mix may give to a key."""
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
    """Return whether the key accepts the value as it is."""
    try:
        return configuration.checked(key, value) == value
    except InputError:
        return False


def options_with(group, wanted_keys):
    """Return the group's options that have all of its wanted keys; if the group itself is wanted, not its default."""
    group_keys = {key for key in wanted_keys if key.startswith(f"{group}.")}
    options = [option for option in configuration.options_of(group) if group_keys <= defaults_of(group, option).keys()]
    if group in wanted_keys:
        return [option for option in options if option != GROUPS[group].default]
    return options


def keys_set_in(mix):
    """Return the keys that leave their defaults in a mix."""
    defaults = defaults_in(mix)
    return sorted(key for key, value in mix.items() if value != defaults[key])


def are_possible(pair):
    """Return whether a mix can have both keys. Two keys of one group need an option that has both."""
    return all(options_with(group, pair) for group in GROUPS)


def possible_pairs():
    return set(filter(are_possible, itertools.combinations(every_key(), 2)))


def as_keywords(mix, folder):
    """Return the mix as keywords for `perceptron_lab.sweep`, where a bare list would be an axis."""
    return {key: [value] for key, value in with_files(mix, folder).items()}


def as_command(mix):
    return " ".join(f"{key}={keys.as_text(value)}" for key, value in sorted(mix.items()))


def refusal_of(mix, folder):
    """Return the error that a mix gets before any work, if any."""
    try:
        plan_for(Request(COMPOSER, as_keywords(mix, folder)).spec(), Sources())
    except InputError as error:
        return str(error)
    return None


def keys_named_in(message):
    return [word for word in re.findall(r"[a-z_]+(?:\.[a-z_0-9]+)?", message) if word in every_key()]


class Drawer:
    """A source of mixes that the package accepts. It favours the values that it has not yet used."""

    def __init__(self, seed, folder):
        self.rng = random.Random(seed)
        self.folder = folder  # for the files that mixes name
        self.refusals = {}  # each message, with a mix that got it
        self.uses = collections.Counter()  # of each key's values, in the mixes so far

    def random_mix(self):
        """Return an accepted mix, grown from a random pair of keys."""
        while True:
            pair = self.rng.sample(every_key(), 2)
            if not are_possible(pair):
                continue
            mix = self.least_with(pair, attempts=2)
            if mix:
                more_keys = [key for key in defaults_in(mix) if self.rng.random() < FURTHER_KEY_CHANCE]
                return self.finished(self.grown(mix, more_keys))

    def covering(self, pairs):
        """Return accepted mixes that between them set each of these pairs, and the pairs that were always refused."""
        open_pairs = set(pairs)
        mixes = []
        refused_pairs = set()
        while open_pairs:
            pair = self.rng.choice(sorted(open_pairs))
            mix = self.least_with(pair, ATTEMPTS, open_pairs)
            if mix:
                defaults = defaults_in(mix)
                wanted = {key for other in open_pairs if set(other) <= defaults.keys() for key in other}
                mix = self.finished(self.grown(mix, sorted(wanted)))
                mixes.append(mix)
                open_pairs -= set(itertools.combinations(keys_set_in(mix), 2))
            else:
                refused_pairs.add(pair)
            open_pairs.discard(pair)
        return mixes, refused_pairs

    def is_refused(self, mix):
        """Return the error that the mix gets, if any, and remember it."""
        mix = with_small_sizes(mix)
        refusal = refusal_of(mix, self.folder)
        if refusal:
            self.refusals.setdefault(refusal, mix)
        return refusal

    def least_with(self, pair, attempts, open_pairs=()):
        """Return an accepted mix with both keys, and perhaps with those that its errors asked for; or else None."""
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

    def grown(self, mix, more_keys):
        """Return the mix with as many of these further keys as it is accepted with."""
        more_keys = [key for key in more_keys if key not in mix]
        self.rng.shuffle(more_keys)
        defaults = defaults_in(mix)
        attempts = 3 if len(more_keys) == 1 else 1
        for _ in range(attempts):
            larger = mix | {key: self.value(key, defaults) for key in more_keys}
            if not self.is_refused(larger):
                return larger
        if len(more_keys) == 1:
            return mix
        half = len(more_keys) // 2
        mix = self.grown(mix, more_keys[:half])
        return self.grown(mix, more_keys[half:])

    def finished(self, mix):
        """Count the mix's values as used, and return it ready to run."""
        self.uses.update((key, str(value)) for key, value in mix.items())
        return with_small_sizes(mix)

    def option(self, group, pair, wanted):
        """Draw an option of the group: more likely one whose keys are wanted, or that no mix has had."""
        options = options_with(group, pair)
        keys_by_option = [set(defaults_of(group, option)) for option in options]
        shared = set.intersection(*keys_by_option)
        weights = []
        for option in options:
            gain = sum(wanted[key] for key in defaults_of(group, option).keys() - shared)
            novelty = 1 if self.uses[group, option] else 20
            weights.append((1 + gain) * novelty)
        return self.rng.choices(options, weights)[0]

    def value(self, key, defaults):
        """Draw a value for a key: not its default, and more likely one that no mix has had."""
        values = [value for value in values_of(key) if value != defaults[key]] or values_of(key)
        weights = [1 if self.uses[key, str(value)] else 3 for value in values]
        return self.rng.choices(values, weights)[0]


def with_small_sizes(mix):
    """Return the mix with a small value for each large size or budget that it leaves alone."""
    replaced = {key for rivals in RIVAL_KEYS if mix.keys() & rivals for key in rivals}
    large = [key for key, default in defaults_in(mix).items() if type(default) is int and default >= 10]
    return {key: SMALL_SIZE for key in large if key not in replaced} | mix
