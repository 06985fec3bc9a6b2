"""The tables of learning.py: a mark such as `<!-- table: learning speed -->` names the arguments."""

import subprocess
import sys
from pathlib import Path

from benchmarks.page import Table, marked_names

QUICK = ("speed",)


def learning_tables(options, quick):
    for name in marked_names():
        script, *arguments = name.split()
        if script == "learning" and (arguments[0] in QUICK) == quick and options.wants(name):
            table, command = (
                Table(name),
                [sys.executable, Path(__file__).with_name("learning.py"), *arguments],
            )
            for line in subprocess.check_output(command, text=True).splitlines():
                table.add_line(line)
            yield table
