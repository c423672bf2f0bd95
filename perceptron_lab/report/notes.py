"""The small print under a chart or a table."""


def joined(*sentences: str) -> str:
    """The sentences that are not empty, as one note."""
    return " ".join(sentence for sentence in sentences if sentence)


def left_out(shown: int, total: int, what: str) -> str:
    """A sentence that says how many are shown, or nothing if all are."""
    return f"Showing {shown:,} of {total:,} {what}." if shown < total else ""
