"""What the wire delivers, into an engine's store: chunks of lossless streams, and live frames."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from streamlearn.core.errors import InputError
from streamlearn.evaluation.progressive import Outcome, answer_block, step
from streamlearn.frames import Answer, Label, plain_label
from streamlearn.service.ledger import Ledger, remember
from streamlearn.service.store import Store
from streamlearn.sources.entries import FRAME, Entry
from streamlearn.wire.deliveries import Chunk, Ended, LiveFrame

# Labels from the wire are listed as one burst while they are equal, close in time and not too many.
RUN_GAP_SECONDS = 2.0
RUN_FRAMES = 300


class Verdict(NamedTuple):
    """What became of a live frame, with `x` as the learner saw it. A label is now durable, or refused."""

    frame: LiveFrame
    answer: Answer | None = None
    refusal: str | None = None
    scored: Label = None  # the prediction that its label was compared with


class _Run(NamedTuple):
    last: Entry
    frames: int


class Intake:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._runs: dict[str, _Run] = {}  # by camera

    def chunk(self, chunk: Chunk) -> Outcome:
        """Learn from a lossless stream. Its position stands in for a journal: it can be asked for again."""
        X, y, skipped = chunk.block
        with self._store.changing() as ledger:
            X = ledger.crop.cut_many(X, ledger.model.pairs) if ledger.crop else X
            outcome = step(ledger.model, X, y, ledger.score)
            ledger.score.rejected += len(skipped)
            remember(ledger.lossless, chunk.stream, chunk.position)
        return outcome

    def ended(self, ended: Ended) -> None:
        if ended.dropped:
            with self._store.changing(lesson=False) as ledger:
                ledger.advance(ended.stream, ended.position.frames, None, False, ended.dropped)

    def malformed(self) -> None:
        with self._store.changing(lesson=False) as ledger:
            ledger.score.rejected += 1

    def refuse(self, frame: LiveFrame, reason: str) -> Verdict:
        with self._store.changing(lesson=False) as ledger:
            ledger.score.rejected += 1
            ledger.advance(frame.stream, frame.position.frames, None, frame.counts, frame.dropped)
        return Verdict(frame, refusal=reason)

    def live(self, frames: Sequence[LiveFrame]) -> list[Verdict]:
        """Answer live frames and learn the labelled ones, with one sync for all."""
        verdicts: list[Verdict] = []
        lessons = any(frame.y is not None for frame in frames)
        with self._store.together() if lessons else self._store.lock:
            for labelled, run in groupby(frames, lambda frame: frame.y is not None):
                seen = []
                for frame in run:
                    try:
                        view = frame._replace(x=self._store.ledger.look(frame.x))
                        if labelled:
                            self._store.ledger.model.check_one(view.x, view.y)
                    except InputError as error:
                        verdicts.append(self.refuse(frame, str(error)))
                    else:
                        seen.append(view)
                if seen:
                    verdicts += self._learn(seen) if labelled else map(self._watch, seen)
        return verdicts

    def _watch(self, frame: LiveFrame) -> Verdict:
        with self._store.changing(lesson=False) as ledger:
            wanted = getattr(ledger.model, "warm_up_left", 0)
            if frame.counts:
                answers, rejected = step(ledger.model, [frame.x], [None], ledger.score)
            else:  # it comes again with its label, and must not enter the warm-up out of turn
                answers, rejected = answer_block(ledger.model, [frame.x])
            ledger.advance(
                frame.stream, frame.position.frames, frame.position.lessons, frame.counts, frame.dropped
            )
            if rejected:
                return Verdict(frame, refusal=rejected[0])
            ledger.waiting.put((frame.stream, frame.number), answers.labels[0])
            if getattr(ledger.model, "warm_up_left", 0) != wanted:  # the frame has shaped the features
                entry = self._store.entry("warmup", x=frame.x, camera=frame.name)
                self._store.write([entry])
                ledger.entry = entry.id
        return Verdict(frame, answers[0])

    def _learn(self, frames: list[LiveFrame]) -> list[Verdict]:
        with self._store.changing() as ledger:
            first = self._store.entry(FRAME)
            entries = [self._entry(ledger, frame, first.id + i, first.id) for i, frame in enumerate(frames)]
            self._store.write(entries)
            answers, rejected = ledger.learn(entries)
        verdicts = []
        for index, (frame, entry, answer) in enumerate(zip(frames, entries, answers, strict=True)):
            fresh = index not in rejected and "predicted" not in entry.data  # or else it was answered before
            verdicts.append(Verdict(frame, answer if fresh else None, rejected.get(index), answer.label))
        return verdicts

    def _entry(self, ledger: Ledger, frame: LiveFrame, id: int, first_new: int) -> Entry:
        data: dict[str, Any] = {"stream": frame.stream, "position": frame.position}
        data |= {"counts": frame.counts, "dropped": frame.dropped}
        if (key := (frame.stream, frame.number)) in ledger.waiting:
            data["predicted"] = ledger.waiting[key]
        elif frame.late:  # it was never predicted in time, so it is not scored
            data["predicted"] = None
        entry = Entry(
            id, FRAME, frame.time, frame.name, frame.number, id, plain_label(frame.y), data, frame.x
        )
        run = self._runs.pop(frame.name, None)
        if run and _continues(run, entry) and _unedited(ledger, run.last.burst or 0, first_new):
            run = _Run(entry._replace(burst=run.last.burst), run.frames + 1)
        else:
            run = _Run(entry, 1)
        self._runs[frame.name] = run
        if len(self._runs) > RUN_FRAMES:
            del self._runs[next(iter(self._runs))]
        return run.last


def _continues(run: _Run, entry: Entry) -> bool:
    return (
        run.last.y == entry.y
        and run.frames < RUN_FRAMES
        and abs(entry.time - run.last.time) < RUN_GAP_SECONDS
    )


def _unedited(ledger: Ledger, id: int, first_new: int) -> bool:
    burst = ledger.bursts.get(id)
    return id >= first_new or (burst is not None and not burst.edits)
