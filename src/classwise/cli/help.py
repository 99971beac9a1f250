"""The layout of `--help`. Typer's own panels need Rich, whose import would slow it down."""

from typing import Any, ClassVar

from typer.core import TyperCommand


class Command(TyperCommand):
    """A command whose help lists its options in `sections`, and then all others together."""

    sections: ClassVar[dict[str, str]] = {}  # A title, and its options with spaces between.

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the arguments, then the options, in the order that the examples use."""
        return [*(name for name, _ in self._arguments()), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the arguments and each section."""
        options = {
            one.opts[0]: one.get_help_record(ctx)
            for one in self.get_params(ctx)
            if one.param_type_name == "option"
        }
        lists: dict[str, list] = {"Arguments": self._arguments()}
        for title, names in self.sections.items():
            lists[title] = [options.pop(name) for name in names.split()]
        lists["Other options" if self.sections else "Options"] = list(options.values())
        for title, rows in lists.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[tuple[str, str]]:
        arguments: list[Any] = [one for one in self.params if one.param_type_name == "argument"]
        return [(one.metavar, one.help) for one in arguments]


class TrainCommand(Command):
    """`train`, with the options that most runs need first."""

    sections: ClassVar[dict[str, str]] = {
        "Main options": "--target --ignore --metric --time-limit --out",
        "Models": "--prefer --models --increasing --decreasing --max-size --embed --scale --bins",
        "Columns and labels": "--keep --kind --missing --special --weight --protected --positive "
        "--label-separator --blank-labels",
        "Validation, which is otherwise chosen from the data": "--test --order-by --group "
        "--shuffle --folds --holdout",
        "Decisions": "--threshold --costs --min-precision --coverage",
        "Privacy": "--show-rows --store-rows --shareable",
        "Reading the file": "--encoding --separator --sheet",
        "Large data": "--jobs --memory-limit --sample-only --cluster --resume",
    }
