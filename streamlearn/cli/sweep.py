"""`streamlearn sweep`: a scenario's runs on many cores, or on a Ray cluster."""

import argparse
import sys

from streamlearn.cli.replay import add_scenario_arguments, show
from streamlearn.cli.worker_options import add_worker_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scenario_arguments(parser)
    add_worker_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from streamlearn.replay.runner import run_sweep

    try:
        show(args, run_sweep, workers=args.workers, address=args.address)
    except KeyboardInterrupt:
        print("Stopped. Finished runs are kept, and the same command goes on from them.", file=sys.stderr)
        raise
