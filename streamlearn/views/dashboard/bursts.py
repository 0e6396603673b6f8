"""The bursts that were taught, newest first, each of which can be relabelled or undone."""

import asyncio
from contextlib import suppress
from functools import partial

from nicegui import ui

from streamlearn.core.errors import InputError
from streamlearn.evaluation.bursts import Burst
from streamlearn.frames import Label
from streamlearn.service.engine import Engine
from streamlearn.views.dashboard import pictures
from streamlearn.views.dashboard.overview import Overview
from streamlearn.views.dashboard.visit import Visit
from streamlearn.views.dashboard.widgets import ask, box, card, counted, icon_button, put, shown, text, when

_PAGE = 12


class Bursts:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._labels: list[Label] = []
        self._tiles: dict[tuple[int, Label], tuple[ui.element, ui.label]] = {}
        with card("bursts", "Bursts"):
            self._note = text(classes="quiet")
            self._grid = box("tiles")
            self._pages = ui.pagination(1, 1, direction_links=True, on_change=visit.refresh).props(
                "max-pages=6"
            )
            self._pages.visible = False

    async def show(self, seen: Overview) -> None:
        self._labels = list(seen.examples)
        pages = max(1, -(-len(seen.bursts) // _PAGE))
        if pages != self._pages.max:
            self._pages.max, self._pages.visible = pages, pages > 1
        bursts = seen.bursts[::-1][((self._pages.value or 1) - 1) * _PAGE :][:_PAGE]
        wanted = {(burst.id, burst.label): burst for burst in bursts}
        new = [burst for key, burst in wanted.items() if key not in self._tiles]
        thumbnails = await asyncio.to_thread(_thumbnails, seen.engine, new) if new else {}
        if self._visit.client.is_deleted:
            return
        for gone in self._tiles.keys() - wanted.keys():
            self._tiles.pop(gone)[0].delete()
        for place, (key, burst) in enumerate(wanted.items()):
            if key not in self._tiles:
                self._tiles[key] = self._tile(burst, thumbnails.get(burst.id), seen.engine.can_undo)
                self._tiles[key][0].move(target_index=place)
            self._tiles[key][1].text = f"{counted(burst.frames, 'frame')} · {when(burst.time)}"
        self._note.text = _note(seen)

    def _tile(self, burst: Burst, thumbnail: str | None, can_undo: bool) -> tuple[ui.element, ui.label]:
        with self._grid, box("tile") as tile:
            with box("thumbnail"):
                if thumbnail:
                    box("pixels", "img").props.update(src=thumbnail, alt=shown(f"A frame of {burst.label}"))
                elif not burst.learned:
                    text("Test", "quiet")
                if burst.correct is not None:
                    mark = text(f"{burst.correct / burst.frames:.0%} right", "mark")
                    put(mark, "title", "Scored before the burst was learned")
            with box("line"):
                put(text(burst.label, "name grow"), "title", shown(f"{burst.label}, from {burst.camera}"))
                if can_undo and burst.learned:
                    icon_button("edit", "Relabel", partial(self._relabel, burst))
                if can_undo or not burst.learned:
                    icon_button("undo", "Undo", partial(self._undo, burst))
            return tile, text(classes="quiet")

    async def _relabel(self, burst: Burst) -> None:
        others = [label for label in self._labels if label != burst.label]

        def field() -> ui.select:
            names = dict(enumerate(map(shown, others)))
            return ui.select(names, label="Class", value=0, with_input=len(names) > 10).props("outlined")

        if not others:
            self._visit.tell("First add the class that this burst belongs to")
            return
        detail = f"The learner takes it back as “{burst.label}” and learns it again."
        if (choice := await ask("Relabel this burst", detail, "Relabel", field)) is not None:
            label, engine = others[choice], self._visit.service.engine
            await self._visit.attempt(engine.relabel, burst.id, label, done=f"Relabelled as “{label}”")

    async def _undo(self, burst: Burst) -> None:
        detail = f"Its {counted(burst.frames, 'frame')} of “{burst.label}” will be forgotten for good."
        if await ask("Undo this burst?", detail, "Undo"):
            await self._visit.attempt(self._visit.service.engine.undo, burst.id, done="Undone")


def _thumbnails(engine: Engine, bursts: list[Burst]) -> dict[int, str]:
    found = {}
    for burst in bursts:
        with suppress(InputError):  # it was undone a moment ago
            if (frame := engine.thumbnail(burst.id)) is not None:
                found[burst.id] = pictures.small(frame)
    return found


def _note(seen: Overview) -> str:
    if not seen.bursts:
        return "Each hold of Teach or Test is a burst, and is kept here."
    return "" if seen.engine.can_undo else "This kind of learner cannot undo or relabel what it has learned."
