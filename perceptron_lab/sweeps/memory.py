"""How much memory a sweep's data needs, and how much a batch may take."""

from perceptron_lab.datasets.record import DataInfo

NUMBER_BYTES = 8
COPIES_OF_A_DRAW = 3  # at most, while it is being made
HOST_BATCH_BYTES = 2**27
LEAST_CARD_BATCH_BYTES = 2**20
MOST_CARD_BATCH_BYTES = 2**30  # more would not fill a card any better, and the host holds a batch's results too


def stored_features(data_info: DataInfo, dense: bool) -> int:
    """The number of features that one sample holds in memory."""
    return data_info.non_zeros if data_info.is_sparse and not dense else data_info.features


def draw_bytes(data_info: DataInfo, dense: bool = True) -> int:
    """The memory for one draw of the data, with the copies that making it needs."""
    numbers_per_row = stored_features(data_info, dense) + 2  # with its target and its weight
    return COPIES_OF_A_DRAW * NUMBER_BYTES * data_info.rows * numbers_per_row


def card_batch_bytes(free_bytes: int) -> int:
    """The memory for one batch, on a card that has so much free."""
    quarter = free_bytes // 4
    return max(LEAST_CARD_BATCH_BYTES, min(MOST_CARD_BATCH_BYTES, quarter))
