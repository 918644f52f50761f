"""How annotations name their channels, and how they are shared out among the data records."""

from collections import defaultdict

import numpy as np

from reservoir_ebm.recordings.contents import Annotation


def channel_keys(labels: list[str]) -> list[str]:
    """How a mark names each channel: by label, and by its turn too if labels repeat."""
    return [
        f"{label}#{labels[: n + 1].count(label)}" if labels.count(label) > 1 else label
        for n, label in enumerate(labels)
    ]


def pack(
    annotations: list[Annotation], offset_s: float, record_s: float, records: int
) -> dict[int, bytes]:
    """The annotation lists of each data record that has any.

    Every record has as much room as the fullest, so a crowd is spread out: over the records before
    its own where it can be, so that a file that is cut short keeps the marks of what is left.
    """
    annotations = sorted(annotations, key=lambda annotation: annotation.onset_s)
    lists = [_annotation_list(annotation, offset_s) for annotation in annotations]
    sizes = np.array([len(each) for each in lists], dtype=np.int64)
    room, before = -(-sizes.sum() // records), np.cumsum(sizes) - sizes
    own = np.clip([each.onset_s // record_s for each in annotations], 0, records - 1)
    spare = np.minimum.accumulate((own * room - before)[::-1])[::-1].clip(0)
    texts: dict[int, bytes] = defaultdict(bytes)
    for at, each in zip((before + spare).tolist(), lists, strict=True):
        texts[int(at // room)] += each
    return texts


def _annotation_list(annotation: Annotation, offset_s: float) -> bytes:
    timing = np.format_float_positional(annotation.onset_s + offset_s, 9, trim="-", sign=True)
    if annotation.duration_s is not None:
        timing += "\x15" + np.format_float_positional(annotation.duration_s, 9, trim="-")
    text = "".join(" " if letter < " " else letter for letter in annotation.text)
    return f"{timing}\x14{text}\x14\0".encode()
