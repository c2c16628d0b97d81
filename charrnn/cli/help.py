"""The layout of --help. A long list of options is shown in groups, with the common ones first."""

from typing import Any

import typer.core

GROUPS = {
    "Common options": "preset cell time epochs lines records seeds vary seed out resume "
    "init_from prefix",
    "Steering": "match min_length avoid avoid_file max_repeat unique novel_against min_distance "
    "max_copy",
    "Tables and labels": "column field label_column label_by_file negatives delimiter no_header "
    "no_quotes",
    "Reading files": "record_separator include gutenberg encoding encoding_errors",
    "Text": "lower letters_only val_fraction val_file train_windows val_windows",
    "Model": "hidden layers embed lookback dropout weight_dropout imitation keep_bias init_std",
    "N-gram tables": "ngrams ngram_order ngram_rows ngram_width ngram_lr ngram_decay",
    "Optimiser": "steps patience batch seq_len optimizer lr warmup schedule weight_decay clip",
    "Settings and output": "config csv html force json val_every save_every",
    "Hardware": "backend precision threads mpi",
}
READING_GROUPS = ("Tables and labels", "Reading files")


class GroupedHelp(typer.core.TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": []}
        options = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                if parameter.param_type_name == "argument":  # Typer would add its Python type.
                    sections["Arguments"].append((parameter.metavar or "", record[1]))
                else:
                    options[parameter.name] = record
        is_training = "lr" in options
        if not is_training:  # Its own options come first, and only a few groups are apart.
            sections["Options"] = []
        for title, keys in GROUPS.items():
            is_apart = title == "Steering" or (title in READING_GROUPS and "column" in options)
            if is_training or is_apart:
                sections[title] = [options.pop(key) for key in keys.split() if key in options]
        sections["Other options" if is_training else "Options"] = list(options.values())
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows, col_max=24)
