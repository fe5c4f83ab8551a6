"""`python -m tradeoff.bench`: for a host with only torch, torchvision and safetensors."""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

from tradeoff.bench.options import Options
from tradeoff.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser("python -m tradeoff.bench", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", action="append", help="A row, or a side of --accuracy.")
    parser.add_argument("--backbone", default=Options.backbone)
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--rounds", type=int, default=Options.rounds)
    parser.add_argument("--compile", dest="compiled", action=argparse.BooleanOptionalAction)
    parser.add_argument("--accuracy", type=Path, metavar="DATA", help="Class folders or an npz.")
    parser.add_argument("--minutes", type=float, help="The longest run on DATA.")
    parser.add_argument("--seeds", type=int, default=Options.seeds)
    parser.add_argument("--check", action="store_true", help="Check all that needs a GPU.")
    parser.add_argument("--out", type=Path, metavar="DIR", help="Default: ./tradeoff-bench.")
    given = vars(parser.parse_args())
    as_json, say = given.pop("json"), partial(print, file=sys.stderr)
    try:
        options = Options(tuple(given.pop("only") or ()), **given)
        from tradeoff.bench import check, suite

        if options.check:
            sys.exit(0 if check.run(options, say) else 1)
        rows = suite.run(options, say)
    except InputError as error:
        parser.error(str(error))
    print(json.dumps(rows, indent=2) if as_json else suite.as_text(rows))


if __name__ == "__main__":
    main()
