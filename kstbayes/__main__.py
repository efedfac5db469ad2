"""Run the command line as ``python -m kstbayes``."""

from kstbayes.cli import run

if __name__ == "__main__":
    run()
