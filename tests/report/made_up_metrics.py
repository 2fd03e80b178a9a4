"""A small metrics.json, made up."""

from tripspan.intervals.levels import bound_names, level_name

HOSTILE = "<script>document.title='ran'</script><img src=x onerror=alert(1)> $\\frac{$ {{7*7}} \x1b[2J 東京"
PAPER_METHODS = {
    **{f"{model}-variance": model for model in ("forest", "boosting", "dropout", "gaussian")},
    **{f"{model}-knn": model for model in ("forest", "boosting", "network")},
}
ALL_METHODS = ["adaptive", *PAPER_METHODS, "linear", "delta", "bayesian", "bootstrap"]


def method(name, levels, gap=0.0, score=900.0, rows=10_000, days=3):
    """Covers `gap` more than each level, in every group, with a mean width of 600 s at 90%."""

    def figures(level):
        return {"coverage": min(level + gap, 1), "mean_width": 600 * level / 0.9}

    def group(**keys):
        by_level = {level_name(level): figures(level) for level in levels}
        return {**keys, "rows": rows // 10, "mae": 150.0, "mean_prediction": 800.0, "levels": by_level}

    overall = {"median_width": 500.0, "interval_score": score, "missing_bounds": 0, "coverage_error": 0.002}
    lower, upper = bound_names(levels[0])
    return {
        "model": PAPER_METHODS.get(name, name),
        "rows": rows,
        "mae": 150.0,
        "rmse": 240.0,
        "smape": 17.5,
        "levels": {level_name(level): figures(level) | overall for level in levels},
        "groups": {
            "predicted": [group(predicted=tenth) for tenth in range(1, 11)],
            "hour": [group(hour=hour) for hour in (0, 8, 17)],
            "weekday": [group(weekday=day) for day in range(days)],
            "hour_of_week": [group(weekday=day, hour=8) for day in range(days)],
            "day": [group(day=f"2024-01-{day + 1:02}") for day in range(days)],
            "borough": [group(borough=borough) for borough in (None, "Bronx", "Queens")],
            "airport": [group(airport="JFK"), group(airport="none")],
            "zone": [group(zone=4, lon=-73.98, lat=40.72), group(zone=None, lon=float("nan"), lat=float("nan"))],
        },
        "sample": {
            "duration_s": [900.0, 240.0, 3000.0],
            "prediction": [840.0, 300.0, 1800.0],
            lower: [600.0, 180.0, 1200.0],
            upper: [1260.0, 480.0, 2400.0],
        },
    }


def made_up(methods=None, levels=(0.9, 0.95, 0.99), split="random", label=None, study=None, file="a.csv", **shared):
    """`methods` maps each name to arguments of `method`, and `shared` goes to them all."""
    methods = methods or {"boosting-knn": {"score": 1000.0}, "adaptive": {}}
    counts = {"rows_read": 52_000, "rows_kept": 50_000}
    return {
        "data_label": label,
        "notes": ["A note from a stage."],
        "levels": list(levels),
        "stages": {
            "clean": {
                **counts,
                "rejected": {"too fast": 1_300, "repeat": 700},
                "files": [{"name": file, **counts}],
                "rows_without_distance": 0,
                "first_pickup": "2023-12-01T00:00:00",
                "last_pickup": "2024-01-03T23:00:00",
                "seconds": 1.0,
            },
            "features": {
                "split": split,
                "starts": ["2023-12-20T00:00:00", "2024-01-01T00:00:00"] if split == "time" else None,
                "rows": {"train": 30_000, "calibration": 10_000, "test": 10_000},
                "seconds": 2.0,
            },
            "train": {"training_rows": 30_000, "seconds": 3.0},
        },
        "settings": {"study": study, "data_label": label, "clean": {"max_speed_kmh": 100.0}},
        "versions": {"tripspan": "0.1.0"},
        "methods": {name: method(name, levels, **shared, **own) for name, own in methods.items()},
    }


def crowded():
    """Every method, many levels, and hostile text wherever a user can put some."""
    methods = {name: {"gap": place / 500, "score": 900.0 + place} for place, name in enumerate(ALL_METHODS)}
    levels = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.975, 0.99)
    return made_up(methods, levels, split="time", label=HOSTILE, study="paper", file=HOSTILE + "x" * 300)


def unmeasured():
    """One method, one level, one day, and null wherever a figure can be."""

    def nulled(node):
        if isinstance(node, dict):
            null = ("coverage", "mean_width", "median_width", "interval_score", "mae", "rmse", "smape")
            return {key: None if key in null else nulled(child) for key, child in node.items()}
        return [nulled(child) for child in node] if isinstance(node, list) else node

    metrics = nulled(made_up({"forest-knn": {}}, levels=(0.9,), study="paper", days=1))
    method = metrics["methods"]["forest-knn"]
    method["sample"] = {column: [] for column in method["sample"]}
    method["groups"] |= {"zone": [], "borough": []}
    return metrics
