"""Tables 1 and 2 of Morgan, Zhou and Feng's study, beside a run's own figures."""

from tripspan.intervals.levels import level_percent
from tripspan.report import tables, verdict
from tripspan.report.text import Metrics, Table, number, percent, value

CITATION = 'Morgan, Zhou and Feng, "Prediction Intervals of Machine Learning Models for Taxi Trip Length"'
# MAE, RMSE and SMAPE, by model.
POINT_ERRORS = {
    "forest": ("Random forest", (143.14, 218.24, 18.89)),
    "boosting": ("Gradient boosting", (153.24, 230.55, 20.39)),
    "network": ("Plain network", (146.12, 226.29, 19.58)),
    "dropout": ("Dropout network", (148.47, 232.53, 19.40)),
    "gaussian": ("Gaussian network", (150.60, 231.10, 19.82)),
}
LEVELS = (0.9, 0.95, 0.99)
# Coverage, mean size and median size at each of LEVELS, for the paper's methods 1 to 7.
INTERVALS = {
    "forest-variance": ((0.980, 459.5, 414.4), (0.989, 547.5, 493.8), (0.996, 719.6, 649.0)),
    "boosting-variance": ((0.947, 390.1, 315.4), (0.971, 464.9, 375.8), (0.989, 611.0, 494.0)),
    "dropout-variance": ((0.955, 388.0, 366.9), (0.976, 462.3, 437.1), (0.990, 607.6, 574.5)),
    "gaussian-variance": ((0.943, 371.3, 338.5), (0.968, 442.4, 403.4), (0.987, 581.4, 530.1)),
    "forest-knn": ((0.898, 327.2, 313.9), (0.948, 443.1, 425.0), (0.989, 766.2, 735.1)),
    "boosting-knn": ((0.896, 346.8, 333.7), (0.948, 466.6, 449.0), (0.988, 785.1, 755.4)),
    "network-knn": ((0.895, 301.1, 264.8), (0.948, 385.0, 338.6), (0.989, 616.2, 541.8)),
}


def caveat(metrics: Metrics) -> str:
    clean = metrics["stages"]["clean"]
    ours = f"{clean['rows_kept']:,} trips of {tables.period(metrics)}"
    in_its_month = clean["first_pickup"][:7] == clean["last_pickup"][:7] == "2016-08"
    if in_its_month and not metrics["data_label"]:
        data = f"This run has {ours}, in the paper's month, but its rows and its split are not the paper's own."
    else:
        data = f"These data are not the paper's month: it used August 2016, and this run has {ours}."
    return f'Columns headed "Paper" are from {CITATION}. {data}'


def point_table(metrics: Metrics) -> Table:
    by_model = {method["model"]: method for method in metrics["methods"].values()}
    rows = []
    for model, (title, printed) in POINT_ERRORS.items():
        if model in by_model:
            ours = (by_model[model][key] for key in ("mae", "rmse", "smape"))
            rows.append([title, *(number(figure, 2) for pair in zip(ours, printed, strict=True) for figure in pair)])
    header = ["Model", "MAE", "Paper", "RMSE", "Paper", "SMAPE", "Paper"]
    return Table("Table 1: point predictions", header, rows, "MAE and RMSE are in seconds, SMAPE in percent.")


def interval_table(metrics: Metrics) -> Table:
    rows = []
    for place, level in enumerate(LEVELS):
        for order, (name, printed) in enumerate(INTERVALS.items(), start=1):
            if name in metrics["methods"] and level in metrics["levels"]:
                ours, (coverage, mean, median) = verdict.at(metrics["methods"][name], level), printed[place]
                sizes = (value(ours["mean_width"]) / 2, mean, value(ours["median_width"]) / 2, median)
                coverages = percent(ours["coverage"]), percent(coverage)
                rows.append([f"{order} {name}", level_percent(level), *coverages, *(number(size, 1) for size in sizes)])
    header = ["Method", "Level", "Coverage", "Paper", "Mean", "Paper", "Median", "Paper"]
    note = "The paper's sizes are half-widths, in seconds, so ours are halved here and nowhere else."
    return Table("Table 2: prediction intervals", header, rows, note)


def beside_paper(metrics: Metrics) -> list[Table]:
    """Both tables on a run of the paper's study, and none on any other."""
    if metrics["settings"]["study"] != "paper":
        return []
    return [table for table in (point_table(metrics), interval_table(metrics)) if table.rows]
