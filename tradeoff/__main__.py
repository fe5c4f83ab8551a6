"""`python -m tradeoff` is `tradeoff`."""

from tradeoff.cli.main import main

if __name__ == "__main__":
    main()
