"""From Python that handles vectors to machine code."""
