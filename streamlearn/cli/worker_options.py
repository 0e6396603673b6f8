"""The options that say where jobs are done."""

import argparse


def add_worker_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--workers", type=int, metavar="N", help="how many processes run at once (default: one a core)")
    add("--address", metavar="RAY_ADDRESS", help='run on this Ray cluster, such as "auto" or HOST:6379')
