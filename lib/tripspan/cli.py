"""The command line. Each command imports what it needs when it runs, so that --help answers at once."""

import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

import tripspan
from tripspan.errors import TripspanError

EXAMPLES = """\b
Examples:
  tripspan demo
  tripspan run green:2024-01..2024-06 --out runs/green
  tripspan run trips/*.parquet --out runs/mine --methods all --confidence 0.8,0.9
  tripspan run yellow:2016-08 --out runs/paper --config paper
  tripspan predict runs/green trips.csv --out bounds.csv --history recent.parquet
  tripspan recalibrate runs/green green:2024-07
"""

app = typer.Typer(
    help="Prediction intervals for New York taxi trip durations, on Spark.",
    epilog=EXAMPLES,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


_INPUT_HELP = "Files, folders, globs, URIs, table:NAME, or TLC months such as green:2024-01..2024-06."
Inputs = Annotated[list[str], typer.Argument(metavar="INPUT...", help=_INPUT_HELP)]
Folder = Annotated[str, typer.Argument(metavar="DIR", help="A run folder.")]
Out = Annotated[str, _option("--out", "DIR", "The run folder. Stages already finished there are reused.")]
Config = Annotated[str | None, _option("--config", "NAME|FILE", "default, paper, or a TOML file of settings.")]
Methods = Annotated[str | None, _option("--methods", "A,B", "Such as adaptive,boosting-knn (the default), or all.")]
Split = Annotated[str | None, _option("--split", "time|random", "By default time, or random under 14 days of trips.")]
Confidence = Annotated[str | None, _option("--confidence", "0.9,0.95", "The levels of the intervals.")]
Seed = Annotated[int | None, _option("--seed", "N", "Seeds the split, the samples and the models.")]
Sets = Annotated[list[str] | None, _option("--set", "NAME=VALUE", "Any setting, such as features.history_delay=10.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show Spark's and TensorFlow's logs, and tracebacks.")]


def _example(command: str) -> str:
    return "\b\nExamples:\n" + "\n".join(line for line in EXAMPLES.splitlines() if f"tripspan {command}" in line)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tripspan {tripspan.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def _from_inputs(stages: tuple[str, ...]) -> Callable[..., None]:
    def command(
        inputs: Inputs,
        out: Out,
        config: Config = None,
        methods: Methods = None,
        split: Split = None,
        confidence: Confidence = None,
        seed: Seed = None,
        sets: Sets = None,
        as_json: Json = False,
        verbose: Verbose = False,
    ) -> None:
        from tripspan import commands

        changes = commands.changes(sets, methods=methods, split=split, confidence=confidence, seed=seed)
        commands.stages(stages, out, inputs, config or "default", changes, commands.Output(as_json, verbose))

    return command


def _on_folder(stage: str) -> Callable[..., None]:
    def command(
        folder: Folder,
        config: Config = None,
        methods: Methods = None,
        split: Split = None,
        confidence: Confidence = None,
        seed: Seed = None,
        sets: Sets = None,
        as_json: Json = False,
        verbose: Verbose = False,
    ) -> None:
        from tripspan import commands

        changes = commands.changes(sets, methods=methods, split=split, confidence=confidence, seed=seed)
        commands.stages((stage,), folder, None, config, changes, commands.Output(as_json, verbose))

    return command


_LATER_STAGES = {
    "features": "Stage 2: split the trips and add their features.",
    "train": "Stage 3: train the models and calibrate their intervals.",
    "score": "Stage 4: predict the test trips.",
    "evaluate": "Stage 5: write metrics.json and report.html.",
}
app.command("run", help="Every stage: from trip records to evaluated intervals.", epilog=_example("run"))(
    _from_inputs(("clean", *_LATER_STAGES))
)


@app.command(help="A whole run on a simulated month. Needs no network.")
def demo(
    out: Out = "runs/demo", config: Config = None, sets: Sets = None, as_json: Json = False, verbose: Verbose = False
) -> None:
    from tripspan import commands

    commands.demo(out, config, commands.changes(sets), commands.Output(as_json, verbose))


@app.command(
    help="Bounds, in seconds, for trips that have not happened yet. Starts no Spark.", epilog=_example("predict")
)
def predict(
    folder: Folder,
    trips: Annotated[str, typer.Argument(metavar="TRIPS", help="A CSV or Parquet file of pickup times and places.")],
    out: Annotated[str, _option("--out", "FILE", "The same rows with their bounds: a .csv or .parquet file.")],
    history: Annotated[list[str] | None, _option("--history", "INPUT", "Recent finished trips; may repeat.")] = None,
    method: Annotated[str | None, _option("--method", "M", "One of the model's methods; by default adaptive.")] = None,
    confidence: Confidence = None,
    within: Annotated[float | None, _option("--within", "MINUTES", "Add the chance of arriving in time.")] = None,
    sets: Annotated[list[str] | None, _option("--set", "NAME=VALUE", "Such as clean.date_order=day-first.")] = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    from tripspan import commands

    output, changes = commands.Output(as_json, verbose), commands.changes(sets)
    commands.predict(folder, trips, out, history, method, confidence, within, changes, output)


@app.command(help="Renew a model's calibration from newer finished trips.", epilog=_example("recalibrate"))
def recalibrate(
    folder: Folder, inputs: Inputs, sets: Sets = None, as_json: Json = False, verbose: Verbose = False
) -> None:
    from tripspan import commands

    commands.recalibrate(folder, inputs, commands.changes(sets), commands.Output(as_json, verbose))


app.command("clean", help="Stage 1: read the records, and keep or reject each.")(_from_inputs(("clean",)))
for _stage, _text in _LATER_STAGES.items():
    app.command(_stage, help=_text)(_on_folder(_stage))


def main(arguments: Sequence[str] | None = None) -> None:
    """Returns on success: Databricks counts even SystemExit(0) as a failed task."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    try:
        app(arguments, prog_name="tripspan")
    except SystemExit as ending:
        if ending.code:
            raise
    except Exception as error:
        if {"-v", "--verbose"} & set(arguments):
            raise
        raise SystemExit(f"error: {_explain(error)}") from None


def _explain(error: Exception) -> str:
    if isinstance(error, TripspanError | OSError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name == "pyspark":
        return "This command needs Spark. Install tripspan's `spark` extra."
    if "S3AFileSystem not found" in str(error) or "No FileSystem for scheme" in str(error):
        return "Spark has no connector for the run folder's store. For S3, use s3a:// and add hadoop-aws to Spark."
    # A worker's error ends a Python traceback, and a JVM's starts a Java one.
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and not line.startswith((" ", "\t"))]
    causes = [line for line in lines if "Error" in line or "Exception" in line] or lines or [""]
    return f"{type(error).__name__}: {causes[-1][:500]} (--verbose shows the traceback)"
