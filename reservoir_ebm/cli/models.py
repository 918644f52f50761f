"""`reservoir-ebm models`."""

from reservoir_ebm.cli.tables import print_table
from reservoir_ebm.zoo.catalogue import MODELS


def models() -> None:
    """List the models that `--model` can name."""
    print_table(["name", "what it is"], MODELS.items(), labels=2)
