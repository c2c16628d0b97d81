"""--help shows the options that most people need. --help-all shows every one, in groups."""

from typing import Any

import typer.core

ALL = "--help-all"
GROUPS = {
    "Steering": "match min_length avoid avoid_file max_repeat unique novel_against min_distance "
    "max_copy",
    "Tables and labels": "column field sheet label_column label_by_file label_by_folder "
    "label_first classify_only negatives delimiter no_header no_quotes",
    "Reading files": "record_separator include gutenberg encoding encoding_errors",
    "Text": "lower letters_only val_fraction val_file train_windows val_windows",
    "Model": "hidden layers embed lookback dropout weight_dropout imitation keep_bias init_std",
    "N-gram tables": "ngrams ngram_order ngram_rows ngram_width ngram_lr ngram_decay",
    "Optimiser": "steps patience batch seq_len optimizer lr warmup schedule weight_decay clip",
    "Settings and saves": "config val_every save_every keep_every",
    "Hardware": "backend precision threads mpi",
}
ELSEWHERE = ("Steering", "Tables and labels", "Reading files", "Hardware")  # in other commands
# --help has the options that are in no group, and these.
COMMON = {
    "classify_only",
    "match",
    "avoid",
    "unique",
    "novel_against",
    "column",
    "label_column",
    "hidden",
    "clip",
}


class GroupedHelp(typer.core.TyperCommand):
    shows_all = False

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self.shows_all = ALL in args
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        options = {}
        for parameter in self.params:
            if record := parameter.get_help_record(ctx):
                if parameter.param_type_name == "argument":  # Typer would add its Python type.
                    sections["Arguments"].append((parameter.metavar or "", record[1]))
                else:
                    options[parameter.name] = record

        total = len(options)
        for title in GROUPS if "lr" in options else ELSEWHERE:
            keys = [key for key in GROUPS[title].split() if key in options]
            if self.shows_all:
                sections[title] = [options.pop(key) for key in keys]
            else:
                options = {k: row for k, row in options.items() if k in COMMON or k not in keys}
        if not self.shows_all:  # A switch's --no- form only overrides a config.
            options = {k: (names.split(" / ")[0], words) for k, (names, words) in options.items()}
        sections["Options"] = list(options.values())

        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows, col_max=24)
        if not self.shows_all and len(options) < total:
            formatter.write_paragraph()
            formatter.write_text(f"{ctx.command_path} {ALL} shows all {total} options.")
