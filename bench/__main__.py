"""Times gputex beside its peers, and prints a Markdown table."""

import argparse
from contextlib import nullcontext

from bench import cpu, gpu
from bench.cases import print_cases
from bench.timing import describe_machine, threads
from bench.ways import print_ways


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="time the cuda backend")
    parser.add_argument("--cases", action="store_true", help="time every family on many kinds of input")
    parser.add_argument(
        "--ways", action="store_true", help="time every job in Python, by command and on Dask"
    )
    parser.add_argument(
        "sections", nargs="*", help=f"of {list(cpu.SECTIONS)}; with --gpu, of {list(gpu.SECTIONS)}"
    )
    arguments = parser.parse_args()
    sections = (gpu if arguments.gpu else cpu).SECTIONS
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"there is no section {unknown.pop()!r}")

    print(describe_machine() + (f"; {gpu.describe_gpu()}" if arguments.gpu else ""))
    with nullcontext() if arguments.gpu else threads(1):
        if arguments.cases:
            print_cases("cuda" if arguments.gpu else "numpy")
        elif arguments.ways:
            print_ways()
        else:
            print("\n| Work | gputex | Beside | Its time | Ratio |\n| --- | --- | --- | --- | --- |")
            for name in arguments.sections or sections:
                for row in sections[name]():
                    print("|", " | ".join(row.cells()), "|", flush=True)


if __name__ == "__main__":
    main()
