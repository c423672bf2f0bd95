"""Makes Triton's interpreter brisk."""

from types import SimpleNamespace


def patch_language_once(assign=setattr):
    """The interpreter patches all of Triton afresh at each call of a device function. Once is enough."""
    import triton.language as tl
    from triton.runtime import interpreter

    patch_language, patched = interpreter._patch_lang, set()

    def patch_once(function):
        if function.__module__ not in patched:
            patched.add(function.__module__)
            patch_language(function)
            tl.tensor.__index__ = lambda scalar: scalar.handle.data.item()  # Triton 3.6's fails on NumPy 2.4
        return SimpleNamespace(restore=lambda: None)

    assign(interpreter, "_patch_lang", patch_once)
