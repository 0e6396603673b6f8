"""Small parts that the panels share. A label or a name only ever becomes text or one attribute's value."""

import time
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

from nicegui import ui

from streamlearn.core.text import printable
from streamlearn.frames import Label


def shown(value: object) -> str:
    """A user's words, with the characters that would hide or reorder text spelled out."""
    return printable(value, keep="\u200c\u200d")


def typed_label(words: str, labels: Iterable[Label]) -> Label:
    """The class that is shown as these words, or else a new one. Typing 3 means a class 3 if there is one."""
    words = unicodedata.normalize("NFC", " ".join(words.split()))
    return next((label for label in labels if shown(label) == words), words)


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def when(moment: float) -> str:
    """A time of day, with its date unless that is today."""
    then = time.localtime(moment)
    return time.strftime("%H:%M:%S" if then[:3] == time.localtime()[:3] else "%d %b, %H:%M", then)


def box(classes: str, tag: str = "div") -> ui.element:
    return ui.element(tag).classes(classes)


def text(value: object = "", classes: str = "") -> ui.label:
    return ui.label(shown(value)).classes(classes)


def card(name: str, title: str = "") -> ui.element:
    with box(f"card {name}", "section") as section:
        if title:
            text(title, "heading").props("role=heading aria-level=2")
    return section


def button(words: str, action: Callable[..., Any] | None = None, icon: str | None = None) -> ui.button:
    return ui.button(words, on_click=action, icon=icon, color=None).props("flat no-caps no-wrap")


def icon_button(icon: str, meaning: str, action: Callable[..., Any] | None = None) -> ui.button:
    made = button("", action, icon).props("round dense").classes("quiet")
    made.props.update({"aria-label": meaning, "title": meaning})
    return made


def put(element: ui.element, name: str, value: object) -> bool:
    """Set an attribute, and say whether that changed it. What has not changed is not sent."""
    changed = element.props.get(name) != value
    if changed:
        element.props[name] = value
    return changed


def toast(message: object, trouble: bool = False) -> None:
    words = shown(message)
    ui.notify(words, color="negative" if trouble else None, timeout=1500 + 50 * len(words) + 4000 * trouble)


async def ask(question: str, detail: str, verb: str, field: Callable[[], Any] | None = None) -> Any:
    """The value of the field when the user agrees, or True if there is no field. None if they do not."""

    def agree() -> None:
        dialog.submit(entry.value if entry else True)

    with ui.context.client.content, ui.dialog() as dialog, ui.card().classes("question"):
        text(question, "heading")
        text(detail, "quiet")
        entry = field() if field else None
        if isinstance(entry, ui.input):
            entry.on("keydown.enter", agree)
        with box("line end"):
            button("Cancel", dialog.close)
            button(verb, agree).classes("solid" if field else "solid danger")
    answer = await dialog
    if not dialog.is_deleted:
        dialog.delete()
    return answer
