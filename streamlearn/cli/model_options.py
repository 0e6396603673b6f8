"""The options that choose a learner and where it is kept."""

import argparse
import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamlearn.core.names import DEFAULT_MODEL, MODELS

if TYPE_CHECKING:
    from streamlearn.service.engine import Engine

_log = logging.getLogger("streamlearn")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Add what `open_engine` reads."""
    add = parser.add_argument_group("the learner").add_argument
    add_model_choice(add)
    add(
        "--checkpoint",
        type=Path,
        metavar="FILE",
        help="keep the model here, and go on from it (default: live teaching is kept in your data folder)",
    )
    add("--checkpoint-every", type=float, default=60.0, metavar="SECONDS", help="(default: 60)")


def add_model_choice(add: Callable[..., object]) -> None:
    """Add `--model` and what `model_arguments` reads, with a parser's or a group's `add_argument`."""
    add(
        "--model",
        type=str.lower,
        choices=list(MODELS),
        metavar="NAME",
        help=f"one of {', '.join(MODELS)} (default: the checkpoint's, or {DEFAULT_MODEL})",
    )
    add("--seed", type=int, metavar="N", help="for a new model's random weights (default: 0)")
    add(
        "--set",
        type=_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an argument of the model, such as preset=small or units=500; may be repeated",
    )


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, such as preset=small, not {text!r}")
    for spelling in (value, value.lower().replace("none", "null"), f"[{value.strip('()')}]"):
        try:
            parsed = json.loads(spelling)
        except ValueError:
            continue
        return name.replace("-", "_"), tuple(parsed) if isinstance(parsed, list) else parsed
    return name.replace("-", "_"), value


def model_arguments(args: argparse.Namespace) -> dict[str, Any]:
    return dict(args.set) | ({} if args.seed is None else {"seed": args.seed})


def open_engine(
    args: argparse.Namespace, sources: Sequence[str] | None, carry: "Engine | None" = None
) -> "Engine":
    """The engine at `--checkpoint`, or else the default one for these sources, or with None, in memory."""
    from streamlearn.service.engine import Engine
    from streamlearn.service.home import default_path, open_default

    arguments = model_arguments(args)
    options: dict[str, Any] = {"arguments": arguments, "checkpoint_every": args.checkpoint_every}
    if args.checkpoint or sources is None:
        engine = Engine(args.checkpoint, args.model, **options)
    else:
        path = default_path(args.model or DEFAULT_MODEL, sources, {"seed": 0} | arguments)
        engine = open_default(path, args.model, carry=carry, **options)
    if engine.path:
        learned = engine.summary()["learned"]
        _log.info(
            "%s %s", f"going on from {learned:,} learned samples in" if learned else "saving to", engine.path
        )
    return engine
