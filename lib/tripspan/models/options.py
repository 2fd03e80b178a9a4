"""Settings of the models. The defaults are those of an ordinary run."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

_MOST_ROWS = 20_000_000
_LOG_TARGET = "Fit the logarithm of the target, so that errors count in proportion to it."


class _Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ForestOptions(_Options):
    trees: int = Field(default=96, ge=2, le=5_000, description="Number of trees.")
    rows_per_tree: int = Field(default=40_000, ge=10, le=_MOST_ROWS, description="Most rows drawn for one tree.")
    depth: int = Field(default=16, ge=1, le=64, description="Greatest depth of a tree; scoring time grows with it.")
    max_leaves: int = Field(default=4_096, ge=2, le=65_536, description="Most leaves in one tree.")
    feature_share: float = Field(default=0.4, gt=0, le=1, description="Share of the features tried at each split.")
    linear_trend: bool = Field(default=True, description="Grow the trees on what a linear regression leaves over.")
    log_target: bool = Field(default=True, description=_LOG_TARGET)


class BoostingOptions(_Options):
    library: Literal["xgboost", "scikit-learn"] = Field(
        default="xgboost", description="Who trains: XGBoost stops early, scikit-learn grows every tree."
    )
    trees: int = Field(default=300, ge=1, le=10_000, description="Most trees.")
    depth: int = Field(default=8, ge=1, le=12, description="Depth of each tree.")
    learning_rate: float = Field(default=0.12, gt=0, le=1, description="Weight of each new tree.")
    max_rows: int = Field(default=600_000, ge=10, le=_MOST_ROWS, description="Most training rows.")
    log_target: bool = Field(default=True, description=_LOG_TARGET)


class NetworkOptions(_Options):
    units: int = Field(default=256, ge=1, le=4_096, description="Width of the tanh layer.")
    dropout: float = Field(default=0.05, gt=0, lt=1, description="Share of units that the dropout network mutes.")
    steps: int = Field(default=20_000, ge=20, le=10_000_000, description="Most training steps; small data take fewer.")
    batch_rows: int = Field(default=256, ge=1, le=8_192, description="Rows in one training step.")
    learning_rate: float = Field(default=0.02, gt=0, le=1, description="Adam's peak learning rate.")
    log_target: bool = Field(default=True, description=_LOG_TARGET)


class LinearOptions(_Options):
    interval: Literal["t", "z"] = Field(default="t", description="Exact t interval with leverage, or z times sigma.")


class DeltaOptions(_Options):
    units: int = Field(default=16, ge=1, le=128, description="Width of the small network's tanh layer.")
    iterations: int = Field(default=500, ge=1, le=100_000, description="Most L-BFGS iterations.")
    max_rows: int = Field(default=100_000, ge=10, le=_MOST_ROWS, description="Most training rows.")


class BayesianOptions(_Options):
    max_rows: int = Field(default=200_000, ge=10, le=_MOST_ROWS, description="Most rows behind the posterior.")


class BootstrapOptions(_Options):
    members: int = Field(default=20, ge=2, le=1_000, description="Networks, each fitted to its own resample.")
    units: int = Field(default=24, ge=1, le=128, description="Width of each member's tanh layer.")
    iterations: int = Field(default=200, ge=1, le=100_000, description="Most L-BFGS iterations for a member.")
    max_rows: int = Field(default=50_000, ge=10, le=_MOST_ROWS, description="Most rows to resample.")
    log_target: bool = Field(default=True, description=_LOG_TARGET)


class ModelOptions(_Options):
    """`network` serves the plain, dropout and Gaussian networks, and the one under `bayesian`."""

    forest: ForestOptions = ForestOptions()
    boosting: BoostingOptions = BoostingOptions()
    network: NetworkOptions = NetworkOptions()
    linear: LinearOptions = LinearOptions()
    delta: DeltaOptions = DeltaOptions()
    bayesian: BayesianOptions = BayesianOptions()
    bootstrap: BootstrapOptions = BootstrapOptions()
