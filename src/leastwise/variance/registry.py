"""Every variance, and how the user's words pick one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from leastwise.design.inputs import Sampling
from leastwise.errors import LeastwiseError, choice, listed
from leastwise.variance.classical import CLASSICAL
from leastwise.variance.covariance import Variance, Vcov
from leastwise.variance.leverage.cluster_jackknife import CR3
from leastwise.variance.leverage.variances import CORRECTED, CR2, HC2, HC3, JACKKNIFE
from leastwise.variance.liang_zeger import CR0, CR1
from leastwise.variance.robust import HC0, HC1
from leastwise.variance.series.driscoll_kraay import DK
from leastwise.variance.series.hac import HAC
from leastwise.variance.series.har import HAR

VARIANCES = {
    variance.name: variance
    for variance in (CLASSICAL, HC0, HC1, HC2, HC3, CR0, CR1, CR2, CR3, JACKKNIFE, CORRECTED, HAC, HAR, DK)
}
_ELSEWHERE = {"robust": "Stata's robust is HC1.", "cluster": "Name the column with cluster=.", "iid": "Use classical."}


class Defaults(NamedTuple):
    """A variance for each kind of sample. The first three go by the number of cluster columns."""

    rows: Variance
    clusters: Variance
    two_way: Variance
    series: Variance

    def suiting(self, cluster: Sequence[str], time: str | None) -> Variance:
        return self.series if time and not cluster else self[len(cluster)]


SMALL_SAMPLE = Defaults(HC2, CR2, CR3, HAR)
REMEDIES = Defaults(CORRECTED, CORRECTED, CR3, HAR)
STATA = Defaults(HC1, CR1, CR1, HC1)


def _taking(ways: int) -> str:
    return listed((name for name, variance in VARIANCES.items() if ways in variance.ways), last="or")


def choose(
    sampling: Sampling,
    defaults: Defaults,
    vcov: str | None = None,
    lags: int | None = None,
    df: str | None = None,
    method: str | None = None,
) -> Vcov:
    cluster = sampling.cluster
    if isinstance(vcov, str) and vcov.casefold() in _ELSEWHERE:
        raise LeastwiseError(f"vcov cannot be '{vcov}'. {_ELSEWHERE[vcov.casefold()]}")
    if len(cluster) > 2 or len(set(cluster)) < len(cluster):
        raise LeastwiseError("cluster takes one column, or two different ones.")
    if vcov is None:
        variance = defaults.suiting(sampling.clusters, sampling.time)
        if lags is not None and not cluster:
            variance = DK if sampling.panel else HAC
    else:
        variance = VARIANCES.get(choice("vcov", vcov, (*VARIANCES, "stata"))) or STATA.suiting(sampling.clusters, None)
    if max(variance.ways):
        cluster = sampling.clusters
    name = variance.name
    if len(cluster) not in variance.ways:
        if not cluster:
            raise LeastwiseError(f"{name} needs clusters. Name their column with cluster=.")
        if 1 in variance.ways:
            raise LeastwiseError(f"{name} is defined for one cluster column. With two, use {_taking(2)}.")
        raise LeastwiseError(f"{name} would ignore the clusters. Use {_taking(len(cluster))}, or leave out cluster=.")
    if lags is not None and not variance.takes_lags:
        raise LeastwiseError(f"lags belongs to vcov='HAC' and 'DK', and {name} would ignore it.")
    if sampling.sampling_weights and not variance.robust:
        raise LeastwiseError(f"The {name} variance does not hold under sampling weights. Leave out vcov=.")
    return Vcov(variance, cluster, sampling.time, lags, df, sampled=bool(sampling.sampling_weights), method=method)


def alternatives(sampling: Sampling, defaults: Defaults, own: Vcov) -> dict[str, Vcov]:
    """Every variance that suits a sample, under a label that says which clusters it takes."""
    found, cluster = {}, sampling.clusters
    series = own.variance.serial or (sampling.time and not sampling.cluster)
    panel = bool(sampling.panel) or own.variance.repeats
    for columns in ((), *((column,) for column in cluster), *([cluster] if len(cluster) > 1 else [])):
        for name, variance in VARIANCES.items():
            suits = (not variance.serial or (series and variance.repeats == panel)) and (
                variance.robust or not own.sampled
            )
            # The remedies' correction is more than least squares needs.
            suits = suits and (variance is not CORRECTED or variance in (*defaults, own.variance))
            if suits and len(columns) in variance.ways:
                if len(columns) > 1:
                    name += " two-way"
                elif columns and (len(cluster) > 1 or 0 in variance.ways):
                    name += f" by {columns[0]}"
                found[name] = replace(
                    own, variance=variance, cluster=columns, lags=own.lags if variance.takes_lags else None
                )
    return found
