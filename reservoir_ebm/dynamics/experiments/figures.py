"""Figures, built without pyplot so that they need no display."""

from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor


def panels(*titles: str, width: float = 4.4) -> tuple[Figure, list[Any]]:
    """A row of titled axes."""
    figure = Figure(figsize=(width * len(titles), 3.7), dpi=100, layout="constrained")
    axes = list(figure.subplots(1, len(titles), squeeze=False)[0])
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title, fontsize=10)
    return figure, axes


def orbit_figure(orbits: dict[str, Tensor], times: Tensor, labels: tuple[str, ...]) -> Figure:
    """A row of titled orbits in three dimensions, coloured by time."""
    figure = Figure(figsize=(1 + 4.4 * len(orbits), 4.4), dpi=100, layout="constrained")
    axes = figure.subplots(1, len(orbits), squeeze=False, subplot_kw={"projection": "3d"})[0]
    for ax, (title, points) in zip(axes, orbits.items(), strict=True):
        ax.plot(*points.T, color="0.6", linewidth=0.3)
        dots = ax.scatter(*points.T, c=times, s=1, depthshade=False)
        ax.set_title(title, fontsize=10)
        ax.set(xlabel=labels[0], ylabel=labels[1], zlabel=labels[2])
        ax.set_box_aspect(None, zoom=0.88)
        ax.locator_params(nbins=5)
    figure.colorbar(dots, ax=axes, label="time", shrink=0.6)
    return figure


def eigenvalue_label(value: complex) -> str:
    return f"{value.real:.3f}" + (f" ± {value.imag:.3f}i" if value.imag else "")


def draw_spectrum(ax: Any, learned: Tensor, true: Tensor) -> None:
    ax.plot(learned.real, learned.imag, "o", color="tab:red", alpha=0.7, label="learned")
    ax.plot(true.real, true.imag, "x", color="tab:blue", markersize=12, label="true")
    ax.set(xlabel="real part", ylabel="imaginary part")
    ax.legend(loc="upper left")


def draw_errors(ax: Any, seeds: range, scores: list[dict[str, Any]], true: Tensor) -> None:
    """Each seed's error in each true eigenvalue; one of a conjugate pair stands for both."""
    missing = torch.full(true.shape, torch.nan)
    errors = [s["eigenvalue_errors"] for s in scores]
    table = torch.stack([missing if row is None else row for row in errors])
    for column, value in zip(table.T, true.tolist(), strict=True):
        if value.imag >= 0:
            ax.plot(seeds, column, "s" if value.imag else "o", label=eigenvalue_label(value))
    if (table > 0).any():
        ax.set_yscale("log")
    else:
        ax.text(0.5, 0.5, "fixed point not found", ha="center", transform=ax.transAxes)
    ax.set(xlabel="seed", ylabel="eigenvalue error")
    ax.margins(y=0.25)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.legend(loc="upper right", ncols=2, fontsize=8)
