"""The learner classes behind each value of `training.method`."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol, runtime_checkable

from irl_planner.config.training import MethodName
from irl_planner.learners.base import Learner
from irl_planner.learners.imitation.base import PolicyLearner
from irl_planner.learners.imitation.bc import BehaviourCloning
from irl_planner.learners.imitation.dagger import Dagger
from irl_planner.learners.imitation.fdiv import FDiv
from irl_planner.learners.imitation.gail import Gail
from irl_planner.learners.imitation.r2p2 import R2p2
from irl_planner.learners.irl.airl import Airl
from irl_planner.learners.irl.eil import Eil
from irl_planner.learners.irl.firl import FIrl
from irl_planner.learners.irl.gcl import Gcl
from irl_planner.learners.irl.learch import Learch
from irl_planner.learners.irl.leo import Leo
from irl_planner.learners.irl.local import LocalSampling
from irl_planner.learners.irl.maxent import MaxEnt
from irl_planner.learners.irl.relent import RelEnt
from irl_planner.learners.irl.sampled import SampledMaxEnt


class Method(NamedTuple):
    """The class that learns each component of a model; None for a component that it lacks."""

    cost: type[Learner] | None = None
    policy: type[PolicyLearner] | None = None
    smoother: type[Leo] | None = None
    auxiliary: type[Learner] | None = None
    """Computes the validation loss and learns the site residuals, if `cost` cannot."""
    supports_distributed: bool = True
    """Whether several processes can train together."""
    supports_gpu: bool = False

    @property
    def has_lateral_correction(self) -> bool:
        """Whether plans get the lateral correction. A policy or a smoother replaces it."""
        return not (self.policy or self.smoother)


METHODS: dict[str, Method] = {
    MethodName.MAXENT: Method(MaxEnt, supports_gpu=True),
    MethodName.LEARCH: Method(Learch, supports_gpu=True),
    MethodName.SAMPLED: Method(SampledMaxEnt),
    MethodName.RELENT: Method(RelEnt),
    MethodName.LOCAL: Method(LocalSampling),
    MethodName.FIRL: Method(FIrl),
    MethodName.EIL: Method(Eil),
    MethodName.LEO: Method(MaxEnt, smoother=Leo, supports_distributed=False),
    MethodName.GCL: Method(Gcl, auxiliary=MaxEnt, supports_distributed=False),
    MethodName.AIRL: Method(Airl, auxiliary=MaxEnt, supports_distributed=False),
    MethodName.R2P2: Method(MaxEnt, R2p2, supports_distributed=False),
    MethodName.GAIL: Method(policy=Gail, supports_distributed=False),
    MethodName.FDIV: Method(policy=FDiv, supports_distributed=False),
    MethodName.BC: Method(policy=BehaviourCloning, supports_distributed=False),
    MethodName.DAGGER: Method(policy=Dagger, supports_distributed=False),
}


@runtime_checkable
class MetricsReporter(Protocol):
    """A learner that adds method-specific metrics to the training curve."""

    def pop_metrics(self) -> Mapping[str, float]:
        """Return the mean of each metric since the previous call."""
