"""Brings what older releases stored up to the present format, as it is read. Nothing on disk is changed.

No other part of the package knows what an older format held. A new key needs nothing here, unless older work was
trained as if it had another value than its default.

Format 1 was written by commit e5f516d, and format 2 by commit 32fc4d9.
"""

FORMAT_VERSION = 3

# Keys that format 1 lacked, with the values that it trained by. The other keys that it lacked take their defaults.
MEANINGS_IN_FORMAT_1 = {"hold": 1, "last_batch": "own_mean"}

# How formats 1 and 2 cut a text into words: into runs of two letters or more, as scikit-learn does.
TOKENS_BEFORE_FORMAT_3 = "two_letters"

# The older names of a training state's arrays, in checkpoints and in modules, each with the names that it now has.
RENAMED_STATE = {
    "units": ["scaled_weights"],
    "memory": ["kept"],
    "moments": ["optimizer_state"],
    "record": ["least_train_cost", "least_validation_cost"],  # a run takes the one that it has
    "updates": ["total_updates"],
    "recent": ["epoch_updates"],
    "idle": ["skipped_steps"],
}
