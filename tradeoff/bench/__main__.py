"""`python -m tradeoff.bench`: for a host with only torch, torchvision and safetensors."""

import argparse
import json
import sys

from tradeoff.bench.options import GROUPS, Options
from tradeoff.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser("python -m tradeoff.bench", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", action="append", choices=GROUPS)
    parser.add_argument("--backbone", default=Options.backbone)
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--rounds", type=int, default=Options.rounds)
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction)
    given = parser.parse_args()
    try:
        only = tuple(given.only or GROUPS)
        options = Options(only, given.backbone, given.batch_size, given.rounds, given.compile)
    except InputError as error:
        parser.error(str(error))

    from tradeoff.bench import suite

    rows = suite.run(options, lambda message: print(message, file=sys.stderr))
    print(json.dumps(rows, indent=2) if given.json else suite.as_text(rows))


if __name__ == "__main__":
    main()
