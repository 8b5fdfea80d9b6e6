"""--help for a command with many flags: its commands first, and then its flags by job."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

from tinysql_tui.cli.options import TRAINING_GROUPS

MANY_FLAGS = 20
GROUPS = {
    "What is shown": "view prompt chat cursor token layer head stage against other compare keys",
    "What is altered": "step off pin pin_step temperature top_k top_p",
    "How it looks": "picture width height bare light no_braille",
} | {heading: " ".join(flags) for heading, flags in TRAINING_GROUPS.items()}


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        if isinstance(self, TyperGroup):
            self.format_commands(ctx, formatter)
        flags = {flag.name: flag.get_help_record(ctx) for flag in self.get_params(ctx)}
        sections = {}
        if len(flags) > MANY_FLAGS:
            for heading, names in GROUPS.items():
                sections[heading] = [flags.pop(name) for name in names.split() if name in flags]
        for heading, rows in {"Options": list(flags.values()), **sections}.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(list(filter(None, rows)), col_max=22)


class App(TyperGroup):
    format_options = Command.format_options
