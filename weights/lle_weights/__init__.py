"""The shipped weights: a folder a network, and a card beside each set."""

from pathlib import Path

FOLDER = Path(__file__).parent
