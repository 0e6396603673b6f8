"""Adding up learners, some of which may have started from the same earlier pool."""

import logging
from itertools import count
from typing import Any

from streamlearn.core.errors import InputError
from streamlearn.fleet.files import examples
from streamlearn.frames import Label
from streamlearn.learners.classes import Classes
from streamlearn.readouts import lineage

_log = logging.getLogger("streamlearn")


class Total:
    """The sum so far. A class of an earlier pool is known by its column, so it may have been renamed.

    Renames and removals wait for `finish`, so the order in which learners are added does not matter.
    """

    def __init__(self, first: Any) -> None:
        self.model = first
        self._hidden: dict[Label, int] = {}  # with the most examples that it had where it was hidden
        self._renames: dict[Label, tuple[tuple[bool, int], Label]] = {}
        if hasattr(first, "_classes"):
            self._note_hidden(first._classes, first._classes.labels)

    def add(self, model: Any, base: Any = None) -> None:
        """Add what `model` holds beyond `base`, which both it and the total hold. `model` is used up."""
        ours, theirs = self.model._readout, model._readout
        tokens, stamps = lineage.tokens(ours), lineage.stamps(ours)
        if hasattr(model, "_classes"):
            classes: Classes = model._classes
            names = classes.labels if base is None else self._names(classes, base)
            self._note_hidden(classes, names)
            model._classes = Classes()
            model._classes.set_state({"labels": names, "counts": classes.counts, "hidden": []})
        if base is not None and examples(model) == examples(base):
            return
        self.model.merge(model, allow_repeats=True)
        if base is not None:
            self._take_away(base, model)
        lineage.set_lineage(ours, tokens | lineage.tokens(theirs), stamps)

    def _names(self, classes: Classes, base: Any) -> list[Label]:
        """What the total calls each of a learner's classes."""
        old: Classes = base._classes
        if len(classes) < len(old) or any(a < b for a, b in zip(classes.counts, old.counts, strict=False)):
            raise InputError("it has unlearned examples of the pool that it started from, which others hold")
        in_place = lineage.stamps(base._readout) <= lineage.stamps(self.model._readout)
        names = (self.model._classes if in_place else old).labels[: len(old)]
        for column, (name, label) in enumerate(zip(names, classes.labels, strict=False)):
            if label != old.labels[column]:
                rank = column not in classes.hidden, len(lineage.stamps(base._readout))
                self._note_rename(name, label, rank)
        for label in classes.labels[len(old) :]:
            name = label
            if label in names:  # the name was freed, and then taught again
                name = next(text for n in count(2) if (text := f"{label} ({n})") not in names)
                self._renames[name] = (True, 0), label
            names.append(name)
        return names

    def _note_rename(self, name: Label, label: Label, rank: tuple[bool, int]) -> None:
        """A rename outranks a removal, and a later generation's an earlier one's."""
        best, chosen = self._renames.get(name, ((False, 0), label))
        if rank > best:
            self._renames[name] = rank, label
        elif rank == best and rank[0] and chosen != label:
            raise InputError(f"it calls the class {name!r} {label!r}, and another input calls it {chosen!r}")

    def _note_hidden(self, classes: Classes, names: list[Label]) -> None:
        for column in classes.hidden:
            self._hidden[names[column]] = max(self._hidden.get(names[column], 0), classes.counts[column])

    def _take_away(self, base: Any, model: Any) -> None:
        columns = [0]
        if classes := getattr(self.model, "_classes", None):
            columns = [classes.columns[name] for name in model._classes.labels[: len(base._classes)]]
            for column, taught in zip(columns, base._classes.counts, strict=True):
                classes.count(column, -taught)
        features = self.model._place_features(base, self.model._readout.outputs)
        self.model._readout.take_away(base._readout, features, columns)

    def finish(self) -> Any:
        """The model. A class that one learner removed stays if others have taught it more."""
        if not hasattr(self.model, "_classes"):
            return self.model
        old: Classes = self.model._classes
        wanted = {name: label for name, (_, label) in self._renames.items() if name in old.columns}
        hidden = []
        for column, (name, taught) in enumerate(zip(old.labels, old.counts, strict=True)):
            if taught <= self._hidden.get(name, -1):
                hidden.append(column)
            elif name in self._hidden:
                _log.warning(
                    "the class %r was removed from one input and taught to another, so it stays", name
                )
                if name in wanted and not self._renames[name][0][0]:
                    del wanted[name]
        while True:
            labels = [wanted.get(name, name) for name in old.labels]
            clash = next((name for name, label in wanted.items() if labels.count(label) > 1), None)
            if clash is None:
                break
            _log.warning(
                "there is already a class %r, so the class %r keeps that name", wanted.pop(clash), clash
            )
        self.model._classes = Classes()
        self.model._classes.set_state({"labels": labels, "counts": old.counts, "hidden": hidden})
        return self.model
