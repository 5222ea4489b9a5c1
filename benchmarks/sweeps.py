"""The published sweeps, as the runs that a law is fitted to."""

from pathlib import Path

import polars as pl

from dataledger.scaling.loss_fits import Points

PORIAN = (
    "rw-tuned-short-const-standard-val",
    "rw-base-short-chinchilla-standard-val",
    "rw-base-short-kaplan-standard-val",
)
STUDY = Path(__file__).parents[1] / "samples/study/runs.csv"


def points(table):
    params = "params" if "params" in table.columns else "params_total"
    columns = (params, "tokens", "tokens", "loss")
    return Points(*(table[name].cast(pl.Float64).to_numpy() for name in columns))


def gadre(data):
    table = pl.read_csv(data / "runs/gadre_overtraining.csv")
    return {f"gadre {c}": points(t) for (c,), t in table.group_by("corpus", maintain_order=True)}


def porian(data):
    table = pl.read_csv(data / "runs/isoflop_porian.csv")
    return {name: points(table.filter(experiment=name)) for name in PORIAN}


def scored(data):
    repeats = pl.read_csv(data / "runs/datablations_fit182.csv")
    curves = pl.read_csv(data / "runs/gemstones_curves.csv")
    place = pl.col("step").rank().over("run")
    checkpoints = place.is_in([1.0, 2.0, 4.0, 8.0, 16.0]) | (place == place.max().over("run"))
    return {
        "chinchilla": points(pl.read_csv(data / "runs/chinchilla_epoch.csv")),
        **gadre(data),
        "datablations": points(repeats.filter(pl.col("tokens") <= 4 * pl.col("unique_tokens"))),
        "gemstones": points(curves.filter(checkpoints)),
        **porian(data),
    }


def study():
    """The grid of samples/study, and its held-out run."""
    table = pl.read_csv(STUDY).with_columns(
        tokens=pl.col("batch_tokens") * pl.col("steps"), loss="val_loss"
    )
    return tuple(points(table.filter(role=role)) for role in ("grid", "held-out"))
