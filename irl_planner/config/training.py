"""Settings for training a cost model or a policy."""

from dataclasses import dataclass
from enum import Enum

from irl_planner.config.schema import Section, declare_setting


class MethodName(str, Enum):
    """The values of `training.method`. `learners.methods` maps each to its learner classes."""

    MAXENT = "maxent"
    LEARCH = "learch"
    SAMPLED = "sampled"
    RELENT = "relent"
    LOCAL = "local"
    GCL = "gcl"
    AIRL = "airl"
    FIRL = "firl"
    LEO = "leo"
    EIL = "eil"
    BC = "bc"
    DAGGER = "dagger"
    GAIL = "gail"
    FDIV = "fdiv"
    R2P2 = "r2p2"


METHOD_NAMES = tuple(name.value for name in MethodName)
DIVERGENCES = ("kl", "reverse-kl", "pearson", "hellinger", "js", "gan")
MODEL_TYPES = ("linear", "trees", "net")


@dataclass(frozen=True)
class TrainingSettings(Section):
    """The `training` section."""

    SECTION_NAME = "training"

    method: str = declare_setting("maxent", "Learning method", choices=METHOD_NAMES)
    model: str = declare_setting("net", "Type of cost model", choices=MODEL_TYPES)
    divergence: str = declare_setting(
        "js",
        "f-divergence that fdiv and firl minimise (firl supports only kl, reverse-kl and js)",
        choices=DIVERGENCES,
    )
    seed: int = declare_setting(0, "Random seed of training", minimum=0, maximum=2**31 - 1)
    resolution: float = declare_setting(
        0.0, "Lattice cell size [m]; 0 derives it from the maps and demonstrations", minimum=0
    )
    steps: int = declare_setting(
        400, "Maximum number of optimiser steps for the feature cost", minimum=0
    )
    epochs: int = declare_setting(
        60,
        "Maximum number of passes over the demonstrations; it limits the steps on small data sets",
        minimum=1,
    )
    batch_size: int = declare_setting(12, "Number of demonstrations per optimiser step", minimum=1)
    learning_rate: float = declare_setting(
        1.0, "Multiplier of each model type's base learning rate", above=0
    )
    regularisation: float = declare_setting(
        1.0,
        "Weight of the L2 prior toward the default clearance cost and of the prior that lowers "
        "the cost of visited cells; both weaken with more demonstrations",
        minimum=0,
    )
    path_noise: float = declare_setting(
        2.5,
        "Expected deviation of a track from the intended path [cells]; 0 treats tracks as exact",
        minimum=0,
    )
    samples: int = declare_setting(
        64,
        "Number of paths sampled per demonstration by the methods sampled, relent, local and firl",
        minimum=2,
        maximum=100_000,
    )
    validation_share: float = declare_setting(
        0.33,
        "Fraction of the demonstrations in each of three validation folds; "
        "0 disables cross-validation",
        minimum=0,
        maximum=0.5,
    )
    patience: int = declare_setting(
        5,
        "Number of consecutive validations with a loss well above the best "
        "that stops a fold's training early",
        minimum=1,
    )
    site_epochs: int = declare_setting(
        6, "Number of epochs for training the site residual; 0 disables it", minimum=0
    )
