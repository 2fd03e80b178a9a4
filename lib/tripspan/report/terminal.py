def summary(metrics):
    return "\n".join(f"{n} mae {m['mae']:.1f} smape {m['smape']:.2f} " + " | ".join(f"{v['coverage']:.4f} {v['mean_width']:.0f} {v['interval_score']:.0f}" for v in m["levels"].values()) for n, m in metrics["methods"].items())
