"""The list of every variance, and how the user's options pick one. A new variance is added to `VARIANCES`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from leastwise.design.inputs import Sampling
from leastwise.errors import LeastwiseError, choice, listed
from leastwise.options import user_defaults
from leastwise.variance.classical import CLASSICAL
from leastwise.variance.covariance import Variance, Vcov
from leastwise.variance.leverage.cluster_jackknife import CR3
from leastwise.variance.leverage.variances import CORRECTED, CR2, HC2, HC3, JACKKNIFE
from leastwise.variance.liang_zeger import CR0, CR1
from leastwise.variance.robust import HC0, HC1
from leastwise.variance.series.driscoll_kraay import DK
from leastwise.variance.series.hac import HAC
from leastwise.variance.series.har import HAR
from leastwise.variance.stata_likelihood import STATA_LIKELIHOOD

VARIANCES = {
    variance.name: variance
    for variance in (CLASSICAL, HC0, HC1, HC2, HC3, CR0, CR1, CR2, CR3, JACKKNIFE, CORRECTED, HAC, HAR, DK)
}
# The advice for names that other programs use.
_FOREIGN_NAMES = {
    "robust": "Stata's robust is HC1.",
    "cluster": "Name the column with cluster=.",
    "iid": "Use classical.",
}


class Defaults(NamedTuple):
    """The variance that an estimator takes for each kind of sample, unless the user names one."""

    rows: Variance  # for independent rows
    clusters: Variance  # for one cluster column
    two_way: Variance  # for two
    series: Variance  # for a time column and no clusters
    stata: Variance | None = None  # what vcov="stata" means, if it is not what it means for least squares

    def suiting(self, cluster: Sequence[str], time: str | None) -> Variance:
        """Return the variance for a sample with these cluster columns and this time column."""
        if len(cluster) > 1:
            return self.two_way
        if cluster:
            return self.clusters
        return self.series if time else self.rows


SMALL_SAMPLE = Defaults(rows=HC2, clusters=CR2, two_way=CR3, series=HAR)
REMEDIES = Defaults(rows=CORRECTED, clusters=CORRECTED, two_way=CR3, series=HAR)  # for fgls, eiv and truncated
FOR_CHANCES = SMALL_SAMPLE._replace(stata=STATA_LIKELIHOOD)  # for logit and probit
# The variance of a count is seldom its mean, so the scaled rows differ in noise. The jackknife withstands that best.
FOR_COUNTS = FOR_CHANCES._replace(rows=JACKKNIFE, clusters=JACKKNIFE)
STATA = Defaults(rows=HC1, clusters=CR1, two_way=CR1, series=HC1)  # under vcov="stata"


def choose(
    sampling: Sampling,
    defaults: Defaults,
    vcov: str | None = None,
    lags: int | None = None,
    df: str | None = None,
    method: str | None = None,
) -> Vcov:
    """Return the variance that the user's options ask for, and refuse options that contradict one another.

    `sampling.cluster` is what the user wrote. `sampling.clusters` falls back on a panel's units, which serve only a
    variance that can take clusters.
    """
    if isinstance(vcov, str) and vcov.casefold() in _FOREIGN_NAMES:
        raise LeastwiseError(f"vcov cannot be '{vcov}'. {_FOREIGN_NAMES[vcov.casefold()]}")
    if len(sampling.cluster) > 2 or len(set(sampling.cluster)) < len(sampling.cluster):
        raise LeastwiseError("cluster takes one column, or two different ones.")

    variance = _named_or_default(sampling, defaults, vcov, lags)
    cluster = sampling.clusters if max(variance.ways) > 0 else sampling.cluster
    _check_clusters(variance, cluster)
    if lags is not None and not variance.takes_lags:
        raise LeastwiseError(f"lags belongs to vcov='HAC' and 'DK', and {variance.name} would ignore it.")
    if sampling.sampling_weights and not variance.robust:
        raise LeastwiseError(f"The {variance.name} variance does not hold under sampling weights. Leave out vcov=.")
    return Vcov(variance, cluster, sampling.time, lags, df, sampled=bool(sampling.sampling_weights), method=method)


def _named_or_default(sampling: Sampling, defaults: Defaults, vcov: str | None, lags: int | None) -> Variance:
    """Return the variance that the user named, or else their default if it suits the sample, or else ours."""
    if vcov is not None:
        return _named(choice("vcov", vcov, (*VARIANCES, "stata")), sampling, defaults)
    built_in = built_in_variance(sampling, defaults, lags)
    preferred = user_defaults().vcov
    # The corrected variance allows for more than the user's would, and lags ask for a variance of their own.
    if preferred is None or built_in is CORRECTED or lags is not None:
        return built_in
    variance = _named(preferred, sampling, defaults)
    takes_clusters = len(sampling.clusters) in variance.ways
    takes_weights = variance.robust or not sampling.sampling_weights
    return variance if takes_clusters and takes_weights else built_in


def _named(name: str, sampling: Sampling, defaults: Defaults) -> Variance:
    if name == "stata":
        return defaults.stata or STATA.suiting(sampling.clusters, None)
    return VARIANCES[name]


def variance_of_fit(name: str) -> Variance:
    """Return the variance that a fit reports under this name."""
    return STATA_LIKELIHOOD if name == STATA_LIKELIHOOD.name else VARIANCES[name]


def built_in_variance(sampling: Sampling, defaults: Defaults, lags: int | None) -> Variance:
    """Return the variance that suits the sample and the lags, when the user has expressed no wish."""
    if lags is not None and not sampling.cluster:
        return DK if sampling.panel else HAC
    return defaults.suiting(sampling.clusters, sampling.time)


def _check_clusters(variance: Variance, cluster: Sequence[str]) -> None:
    """Refuse a number of cluster columns that the variance cannot take."""
    if len(cluster) in variance.ways:
        return
    name = variance.name
    if not cluster:
        raise LeastwiseError(f"{name} needs clusters. Name their column with cluster=.")
    others = listed((other.name for other in VARIANCES.values() if len(cluster) in other.ways), last="or")
    if 1 in variance.ways:
        raise LeastwiseError(f"{name} is defined for one cluster column. With two, use {others}.")
    raise LeastwiseError(f"{name} would ignore the clusters. Use {others}, or leave out cluster=.")


def alternatives(sampling: Sampling, defaults: Defaults, current: Vcov) -> dict[str, Vcov]:
    """Return every variance that suits a fit's sample, under a label that says which clusters it takes."""
    cluster = sampling.clusters
    clusterings: list[tuple[str, ...]] = [(), *((column,) for column in cluster)]
    if len(cluster) > 1:
        clusterings.append(cluster)
    suitable = [variance for variance in VARIANCES.values() if _suits(variance, sampling, defaults, current)]

    by_label = {}
    for columns in clusterings:
        for variance in suitable:
            if len(columns) not in variance.ways:
                continue
            label = variance.name
            if len(columns) > 1:
                label += " two-way"
            elif columns and (len(cluster) > 1 or 0 in variance.ways):
                label += f" by {columns[0]}"
            lags = current.lags if variance.takes_lags else None
            by_label[label] = replace(current, variance=variance, cluster=columns, lags=lags)
    return by_label


def _suits(variance: Variance, sampling: Sampling, defaults: Defaults, current: Vcov) -> bool:
    """Say whether a variance is worth comparing with a fit's current one, whatever the clusters."""
    if variance.serial:
        is_series = current.variance.serial or (sampling.time and not sampling.cluster)
        is_panel = bool(sampling.panel) or current.variance.repeats
        if not is_series or variance.repeats != is_panel:
            return False
    if current.sampled and not variance.robust:
        return False
    # The correction for fgls, eiv and truncated is more than least squares needs.
    return variance is not CORRECTED or variance in (*defaults, current.variance)
