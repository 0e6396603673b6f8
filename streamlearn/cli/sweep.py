"""`streamlearn sweep`: a scenario's runs on many cores, or on a Ray cluster."""

import argparse
import sys

from streamlearn.cli.replay import add_scenario_arguments, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scenario_arguments(parser)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--workers", type=int, metavar="N", help="how many processes run at once (default: one a core)")
    add("--address", metavar="RAY_ADDRESS", help='run on this Ray cluster, such as "auto" or HOST:6379')


def run(args: argparse.Namespace) -> None:
    from streamlearn.replay.runner import run_sweep

    try:
        show(args, run_sweep, workers=args.workers, address=args.address)
    except KeyboardInterrupt:
        print("Stopped. Finished runs are kept, and the same command goes on from them.", file=sys.stderr)
        raise
