"""Our marks as annotations, and how annotations are shared out among the data records."""

from collections import defaultdict

import numpy as np

from reservoir_ebm.core.spans import find_spans
from reservoir_ebm.recordings.contents import (
    DEAD_LEAD,
    FILL_STATUSES,
    KEPT_DAMAGE,
    LEAD_KINDS,
    MARK_STATUSES,
    MARK_TEXTS,
    NO_SIGNAL,
    SUSPECT_STATUSES,
    Annotation,
    Channel,
    FileContents,
    Mark,
)

_STATUSES = MARK_STATUSES | {NO_SIGNAL: "left_open", DEAD_LEAD: "left_open"}


def _by_key(channels: list[Channel]) -> dict[str, Channel]:
    """How a mark names each channel: by label, and by its turn too if labels repeat."""
    labels = [channel.name for channel in channels]
    return {
        f"{c.name}#{labels[: n + 1].count(c.name)}" if labels.count(c.name) > 1 else c.name: c
        for n, c in enumerate(channels)
    }


def take_marks(annotations: list[Annotation], contents: FileContents, frame_rate: float) -> None:
    """Part our marks from the file's own annotations."""
    channels, marks = _by_key(contents.channels), defaultdict(list)
    leads, renamed = {}, set()
    for onset, duration, text in annotations:
        words, _, key = text.partition("@@")
        if words in LEAD_KINDS:
            leads[key] = LEAD_KINDS[words]
        elif status := _STATUSES.get(words):
            if is_gone := key not in channels and status in FILL_STATUSES:
                renamed.add(key)
            for named in channels if is_gone else channels.keys() & {key}:
                fs = frame_rate * channels[named].per_frame
                start, stop = (round(at * fs) for at in (onset, onset + (duration or 0)))
                marks[named].append(Mark(start, stop, status))
        elif words != KEPT_DAMAGE:
            contents.annotations.append(Annotation(onset, duration, text))
    contents.notes += [
        f"a fill is marked on {key!r}, which is gone; taken for every channel"
        for key in sorted(renamed)
    ]
    for key, channel in channels.items():
        for mark in marks[key]:
            if mark.status == "left_open":  # EDF has no missing sample
                channel.values[max(mark.start, 0) : max(mark.stop, 0)] = np.nan
        channel.restore_marks(marks[key])
        channel.is_lead = key in leads or (bool(channel.marks) and not renamed)
        channel.stated_kind = leads.get(key)


def missing_spans(channel: Channel) -> list[Mark]:
    spans = find_spans(lambda chunk: np.isnan(channel.complete(chunk)), len(channel.values))
    return [Mark(start, stop, "left_open") for start, stop in spans.tolist()]


def with_marks(contents: FileContents, all_frames: int, frame_rate: float) -> list[Annotation]:
    """The file's own annotations, and our marks, each of which names its channel after @@."""
    annotations = list(contents.annotations)
    missing = {channel: missing_spans(channel) for channel in contents.channels}
    kept = {c: [mark for mark in c.marks if mark.status in SUSPECT_STATUSES] for c in missing}
    dead = {
        c for c in kept if 2 * sum(m.stop - m.start for m in kept[c] + missing[c]) > len(c.values)
    }
    for key, channel in _by_key(contents.channels).items():
        if kind := contents.lead_text(channel):
            annotations.append(Annotation(0, None, f"{kind}@@{key}"))
        padding = Mark(len(channel.values), all_frames * channel.per_frame, "padding")
        channel.add_marks(missing[channel])
        texts = [(mark, MARK_TEXTS[mark.status]) for mark in (*channel.marks, padding)]
        texts.append((padding, NO_SIGNAL))
        if channel in dead and any(c.is_lead and c not in dead for c in contents.channels):
            texts += [(mark, DEAD_LEAD) for mark in missing[channel]]
            contents.left_out.append(
                f"BAD_ annotations for {channel.name}, which is mostly lost or damaged, since MNE "
                "would reject every channel by them; list it among MNE's bads"
            )
        else:
            texts += [(mark, NO_SIGNAL) for mark in missing[channel]]
            texts += [(mark, KEPT_DAMAGE) for mark in kept[channel]]
        fs = frame_rate * channel.per_frame
        annotations += [
            Annotation(mark.start / fs, (mark.stop - mark.start) / fs, f"{text}@@{key}")
            for mark, text in texts
            if mark.start < mark.stop
        ]
    return annotations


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
