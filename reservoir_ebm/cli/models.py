"""`reservoir-ebm models`."""

from reservoir_ebm.zoo.catalogue import MODELS


def models() -> None:
    """List the models that `--model` can name."""
    width = max(map(len, MODELS))
    for name, description in MODELS.items():
        print(f"{name:<{width}}  {description}")
