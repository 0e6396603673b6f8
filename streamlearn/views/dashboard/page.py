"""The page of one browser tab: its header, and its panels in their places."""

from nicegui import ui
from nicegui.events import ValueChangeEventArguments

from streamlearn.service.loop import Service
from streamlearn.sources.simulated import SimulatedCamera
from streamlearn.views.dashboard.bursts import Bursts
from streamlearn.views.dashboard.classes import Classes
from streamlearn.views.dashboard.holding import Holding
from streamlearn.views.dashboard.live import Live
from streamlearn.views.dashboard.overview import Overview
from streamlearn.views.dashboard.prototypes import Prototypes
from streamlearn.views.dashboard.scores import Scores
from streamlearn.views.dashboard.visit import Visit
from streamlearn.views.dashboard.widgets import box, button, put, shown, text, when

REFRESH_SECONDS = 1.0


class Page:
    def __init__(self, service: Service, simulated: SimulatedCamera | None, note: str) -> None:
        self._visit = visit = Visit(service)
        holding = Holding(visit)
        ui.colors(primary="#1b68a0", negative="#b42318")
        with box("top", "header"):
            text("streamlearn", "brand").props("role=heading aria-level=1")
            self._cameras = ui.select({}, on_change=self._choose).classes("cameras")
            self._cameras.props('outlined dense options-dense aria-label="Camera"')
            self._saver = button("Save", self._save, "save")
        self._trouble = text(classes="trouble").props("role=alert")
        with box("columns"):
            with box("column-of"):
                live, bursts = Live(visit, holding, simulated, note), Bursts(visit)
            with box("column-of"):
                visit.panels += [
                    self,
                    live,
                    Classes(visit, holding),
                    Scores(visit),
                    bursts,
                    Prototypes(visit),
                ]
        self._kept = text(classes="quiet kept")
        ui.timer(REFRESH_SECONDS, visit.refresh)

    async def show(self, seen: Overview) -> None:
        self._visit.choose(seen.cameras)
        names = {view.name: shown(view.name) for view in seen.cameras}
        if names != self._cameras.options:
            self._cameras.set_options(names, value=self._visit.camera)
        put(self._cameras, "display-value", None if names else "No camera")
        store = seen.engine.store
        self._saver.enabled = store.path is not None
        self._trouble.text = shown(store.save_error or "")
        kept = "This model is not saved. Start with --checkpoint FILE to keep what a stored stream teaches."
        if store.path:
            kept = f"Everything is saved as you teach it, in {store.path}"
            kept += f" (last checkpoint {when(store.saved_at)})" if store.saved_at else ""
        self._kept.text = shown(f"{type(seen.engine.model).__name__} · {kept}")

    async def _choose(self, event: ValueChangeEventArguments) -> None:
        if event.value != self._visit.camera:
            self._visit.camera = event.value
            await self._visit.refresh()

    async def _save(self) -> None:
        engine = self._visit.service.engine
        await self._visit.attempt(engine.save, done=f"Saved to {engine.path}")
