"""For a command that prints the sections of which a page is made."""

from collections.abc import Iterable

from coupled.display.blocks import Heading, Section
from coupled.display.terminal import print_blocks


def print_sections(sections: Iterable[Section]) -> None:
    for section in sections:
        print_blocks([Heading(": ".join(filter(None, [section.part, section.title]))), *section.blocks])
