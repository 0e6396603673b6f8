"""What the page shows of a service apart from the live picture, read in one go."""

from typing import Any, NamedTuple

from streamlearn.evaluation.bursts import Burst
from streamlearn.frames import Label
from streamlearn.service.cameras import CameraView
from streamlearn.service.drift import Alarm
from streamlearn.service.engine import Engine
from streamlearn.service.loop import Service


class Overview(NamedTuple):
    engine: Engine  # a service replaces one that has no path when a camera connects
    cameras: list[CameraView]
    examples: dict[Label, int]
    bursts: list[Burst]
    summary: dict[str, Any]
    alarms: list[Alarm]
    progress: tuple[int, int] | None


def read(service: Service) -> Overview:
    """This waits for the learner's lock, so keep it off the event loop."""
    engine, cameras = service.engine, service.cameras()
    alarms = list(service.drift.alarms) if service.drift else []
    with engine.lock:
        taught = engine.examples(), engine.bursts(), engine.summary()
    return Overview(engine, cameras, *taught, alarms, service.progress())
